// Runs a Lua script.

#include "lauxlib.h"
#include "lualib.h"

#include <stdio.h>

int main(int argc, char **argv) {
  lua_State *lua = luaL_newstate();
  if (argc != 2 || !lua) {
    fputs("usage: lua SCRIPT\n", stderr);
    return 2;
  }
  luaL_openlibs(lua);
  const int failed = luaL_dofile(lua, argv[1]);
  if (failed)
    fprintf(stderr, "%s\n", lua_tostring(lua, -1));
  lua_close(lua);
  return failed;
}
