# Builds the plugin. It needs GCC's headers for plugins, which Debian has in gcc-12-plugin-dev.

GCC_HEADERS ?= $(shell gcc -print-file-name=plugin)/include
RLOPT ?= $(shell pkg-config --cflags rlopt) $(shell pkg-config --libs-only-L rlopt)

passes.so: passes.cpp
	g++ -std=c++17 -O2 -Wall -Wextra -Werror -fno-rtti -fPIC -shared -isystem "$(GCC_HEADERS)" \
	  $< $(RLOPT) -l:librlopt_runtime.a -o $@
