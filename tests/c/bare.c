// Runs an embedded model on a spread of inputs, and writes its raw outputs. On 32-bit Arm it needs
// no C library: it talks to the emulator by Linux's system calls.

#include "model.h"
#include <rlopt.h>

#ifdef __arm__
static long system_call(long number, long first, const void *second, long third) {
  register long r0 __asm__("r0") = first;
  register const void *r1 __asm__("r1") = second;
  register long r2 __asm__("r2") = third;
  __asm__ volatile("push {r7}; mov r7, %3; svc 0; pop {r7}"
                   : "+r"(r0)
                   : "r"(r1), "r"(r2), "r"(number)
                   : "memory");
  return r0;
}

static long write(int file, const void *bytes, size_t size) {
  return system_call(4, file, bytes, size);
}

int main(void);
void _start(void) { system_call(1, main(), NULL, 0); }
void abort(void) { system_call(1, 99, NULL, 0); }
#else
#include <unistd.h>
#endif

int main(void) {
  static alignas(64) unsigned char scratch[model_scratch_size];
  rlopt_model loaded;
  rlopt_tensor x, count, all;
  if (rlopt_model_load(&loaded, model, sizeof model) || rlopt_model_input(&loaded, "x", &x) ||
      rlopt_model_input(&loaded, "count", &count) || rlopt_model_output(&loaded, "all", &all))
    return 1;
  for (int run = 0; run < 50; run++) {
    for (size_t i = 0; i < x.elements; i++)
      ((float *)(scratch + x.offset))[i] = (float)((run * 37 + (int)i * 11) % 64 - 32) / 8;
    *(int64_t *)(scratch + count.offset) = run * 7;
    if (rlopt_model_run(&loaded, scratch, sizeof scratch) ||
        write(1, scratch + all.offset, all.elements * sizeof(float)) <= 0)
      return 1;
  }
  return 0;
}
