// What the workloads share: a repeatable source of numbers, and a digest of their results.

#ifndef RLOPT_WORKLOADS_DIGEST_H
#define RLOPT_WORKLOADS_DIGEST_H

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

static unsigned digest;

static inline void add_number(unsigned number) { digest = digest * 131 + number; }

static inline void add_bytes(const void *bytes, size_t count) {
  for (size_t index = 0; index < count; ++index)
    add_number(((const unsigned char *)bytes)[index]);
}

static inline void add_text(const char *text) {
  for (; *text; ++text)
    add_number((unsigned char)*text);
}

static inline unsigned random_below(unsigned limit) {
  static unsigned state = 1;
  state = state * 1103515245 + 12345;
  return (state >> 8) % limit;
}

static inline void require(int condition, const char *what) {
  if (!condition) {
    fprintf(stderr, "failed: %s\n", what);
    exit(1);
  }
}

#endif
