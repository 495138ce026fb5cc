# Builds the C library and the plugin from the runtime's one object file. scripts/build.sh runs
# this in the output folder, where `src` is a link to the checkout: make cannot take spaces in paths.

# The LLVM releases to build the plugin for.
LLVM_MAJORS ?= 22
SONAME = librlopt_runtime.so.1

POLICIES = src/models/inline-size.rlopt src/models/regalloc-evict.rlopt
SOURCES = $(wildcard src/ffi/llvm/*.cpp)
HEADERS = $(wildcard src/ffi/llvm/*.h src/ffi/include/*)

.DELETE_ON_ERROR:
.SECONDARY:
all: librlopt_runtime.a librlopt_runtime.so $(LLVM_MAJORS:%=rlopt-llvm%.so)

# Only the API stays global, so that the library can sit beside other Rust code in one program.
rlopt_runtime.o: rlopt_runtime.rust.o
	objcopy --wildcard --keep-global-symbol='rlopt_*' $< $@

librlopt_runtime.a: rlopt_runtime.o
	rm -f $@ && ar crsD $@ $<

librlopt_runtime.so: rlopt_runtime.o
	$(CC) -shared -Wl,-soname,$(SONAME),--gc-sections,--no-undefined $< -o $(SONAME)
	ln -sf $(SONAME) $@

# The sources are compiled as one, because LLVM's headers take nearly all of the time. LLVM's
# symbols are left for the compiler that loads the plugin to provide.
rlopt-llvm%.so: $(SOURCES) $(HEADERS) $(POLICIES) src/ffi/llvm/flags.txt rlopt_runtime.o
	@echo '   Compiling the plugin for LLVM $*' >&2
	printf '#include "%s"\n' $(SOURCES) | clang++-$* @src/ffi/llvm/flags.txt -Wall -Wextra -Werror \
		-Isrc/ffi/include -isystem "$$(llvm-config-$* --includedir)" -DRLOPT_MODELS='"src/models"' \
		-Wl,--version-script=src/ffi/llvm/exports.map rlopt_runtime.o -x c++ - -o $@.new
	mv $@.new $@
