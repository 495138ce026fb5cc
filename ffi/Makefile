# Builds the C library and the plugin from the runtime's one object file. scripts/build.sh runs
# this in the output folder, where `src` is a link to the checkout: make cannot take spaces in paths.

LLVM_MAJOR ?= 22
LLVM_CONFIG ?= llvm-config-$(LLVM_MAJOR)
CLANG ?= clang++-$(LLVM_MAJOR)
SONAME = librlopt_runtime.so.1
PLUGIN = rlopt-llvm$(LLVM_MAJOR).so

POLICY = src/models/inline-size.rlopt
SOURCES = $(wildcard src/ffi/llvm/*.cpp)
HEADERS = $(wildcard src/ffi/llvm/*.h) src/ffi/include/rlopt.h
OBJECTS = $(patsubst src/ffi/llvm/%.cpp,plugin/%.o,$(SOURCES))
FLAGS = -std=c++17 -O2 -fPIC -fno-exceptions -fno-rtti -fvisibility=hidden -DNDEBUG \
	-Wall -Wextra -Werror -Isrc/ffi/include -isystem "$$($(LLVM_CONFIG) --includedir)" \
	-DRLOPT_SHIPPED_POLICY='"$(POLICY)"'

.DELETE_ON_ERROR:
all: librlopt_runtime.a librlopt_runtime.so $(PLUGIN)

# Only the API stays global, so that the library can sit beside other Rust code in one program.
rlopt_runtime.o: rlopt_runtime.rust.o
	objcopy --wildcard --keep-global-symbol='rlopt_*' $< $@

librlopt_runtime.a: rlopt_runtime.o
	rm -f $@ && ar crsD $@ $<

librlopt_runtime.so: rlopt_runtime.o
	$(CC) -shared -Wl,-soname,$(SONAME),--gc-sections,--no-undefined $< -o $(SONAME)
	ln -sf $(SONAME) $@

plugin/Policy.o: $(POLICY)
plugin/%.o: src/ffi/llvm/%.cpp $(HEADERS)
	@mkdir -p plugin && echo '   Compiling $(<:src/%=%)' >&2
	$(CLANG) $(FLAGS) -c $< -o $@

# LLVM's symbols are left for the compiler that loads the plugin to provide.
$(PLUGIN): $(OBJECTS) librlopt_runtime.a
	$(CLANG) -shared -Wl,--exclude-libs,ALL,--gc-sections $^ -o $@.new && mv $@.new $@
