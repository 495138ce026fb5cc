// Starts firmware, and gives newlib a heap and a console. The console is Linux's system call, which
// qemu's user mode provides.

#include <stddef.h>
#include <stdlib.h>

enum { EXIT = 1, WRITE = 4 };

static int system_call(int number, int first, const void *second, size_t third) {
  register int r0 __asm__("r0") = first;
  register const void *r1 __asm__("r1") = second;
  register size_t r2 __asm__("r2") = third;
  // The number goes in r7, which Thumb code may be using as its frame pointer.
  __asm__ volatile("push {r7}; mov r7, %3; svc 0; pop {r7}"
                   : "+r"(r0)
                   : "r"(r1), "r"(r2), "r"(number)
                   : "memory");
  return r0;
}

int _write(int file, const void *bytes, size_t count) {
  return system_call(WRITE, file, bytes, count);
}

void _exit(int status) {
  for (;;)
    system_call(EXIT, status, NULL, 0);
}

void *_sbrk(ptrdiff_t bytes) {
  static _Alignas(8) char heap[256 << 10];
  static size_t used;
  if (used + bytes > sizeof heap)
    return (void *)-1;
  used += bytes;
  return heap + used - bytes;
}

// newlib calls these around the lists of constructors and destructors.
void _init(void) {}
void _fini(void) {}

void __libc_init_array(void);
int main(void);

void _start(void) {
  __libc_init_array();
  exit(main());
}
