// Runs a script that is built into the firmware, with the libraries that need no operating system.

#include "lauxlib.h"
#include "lualib.h"

#include <stdio.h>

static const char script[] =
    "local counts, words = {}, {}\n"
    "for word in ('the quick brown fox and the lazy dog '):rep(20):gmatch('%a+') do\n"
    "  if not counts[word] then words[#words + 1] = word end\n"
    "  counts[word] = (counts[word] or 0) + 1\n"
    "end\n"
    "table.sort(words)\n"
    "local report = coroutine.wrap(function()\n"
    "  for _, word in ipairs(words) do coroutine.yield(word:upper() .. '=' .. counts[word]) end\n"
    "end)\n"
    "for line in report do print(line) end\n"
    "print(pcall(error, 'caught'))\n";

int main(void) {
  static const luaL_Reg libraries[] = {{"_G", luaopen_base},
                                       {"coroutine", luaopen_coroutine},
                                       {"string", luaopen_string},
                                       {"table", luaopen_table}};
  lua_State *lua = luaL_newstate();
  if (!lua)
    return 2;
  for (size_t index = 0; index < sizeof libraries / sizeof *libraries; ++index)
    luaL_requiref(lua, libraries[index].name, libraries[index].func, 1);
  const int failed = luaL_dostring(lua, script);
  if (failed)
    puts(lua_tostring(lua, -1));
  lua_close(lua);
  return failed;
}
