# Builds a Lua interpreter from the sources in LUA. It knows nothing of rlopt.

LUA ?= .
CFLAGS ?= -Oz
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
VPATH = $(LUA) $(HERE)
CPPFLAGS += -DLUA_USE_LINUX -I$(LUA)
LDLIBS += -lm -ldl

lua: main.o $(notdir $(patsubst %.c,%.o,$(wildcard $(LUA)/l*.c)))
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@
