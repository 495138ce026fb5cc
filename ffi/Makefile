# Makes the C library from the runtime's one object file. scripts/build.sh runs this in the folder
# into which build-plugin has written that object.

SONAME = librlopt_runtime.so.1

.DELETE_ON_ERROR:
all: librlopt_runtime.a librlopt_runtime.so

# Only the API stays global, so that the library can sit beside other Rust code in one program.
rlopt_runtime.o: rlopt_runtime.rust.o
	objcopy --wildcard --keep-global-symbol='rlopt_*' $< $@

librlopt_runtime.a: rlopt_runtime.o
	rm -f $@ && ar crsD $@ $<

librlopt_runtime.so: rlopt_runtime.o
	$(CC) -shared -Wl,-soname,$(SONAME),--gc-sections,--no-undefined $< -o $(SONAME)
	ln -sf $(SONAME) $@
