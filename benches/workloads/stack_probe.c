// Linked into a program, this prints how many bytes of its main stack the program has used.

#include <stdio.h>
#include <stdlib.h>

enum { PROBED_BYTES = 1 << 20, PAINT = 0xa5 };

static volatile unsigned char *bottom;

static void report(void) {
  long untouched = 0;
  while (untouched < PROBED_BYTES && bottom[untouched] == PAINT)
    ++untouched;
  printf("\n%ld\n", PROBED_BYTES - untouched);
}

// The array ends about where the frames of `main` will start.
__attribute__((constructor)) static void paint(void) {
  volatile unsigned char stack[PROBED_BYTES];
  for (long index = 0; index < PROBED_BYTES; ++index)
    stack[index] = PAINT;
  bottom = stack;
  atexit(report);
}
