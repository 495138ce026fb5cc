// Compresses generated text at three levels, inflates it again, and prints the checksums.

#include "zlib.h"

#include <stdio.h>
#include <string.h>

enum { SIZE = 1 << 20 };
static unsigned char text[SIZE + 32], packed[2 * SIZE], unpacked[SIZE];

int main(void) {
  unsigned state = 1;
  for (size_t at = 0; at < SIZE;) {
    state = state * 1103515245 + 12345;
    at += sprintf((char *)text + at, "word%x ", (state >> 8) % (2u << (state >> 28)));
  }
  for (int level = 1; level <= 9; level += 4) {
    uLongf size = sizeof packed, restored = SIZE;
    if (compress2(packed, &size, text, SIZE, level) != Z_OK ||
        uncompress(unpacked, &restored, packed, size) != Z_OK || memcmp(text, unpacked, SIZE))
      return 1;
    printf("level %d: %lu bytes, checksum %lx\n", level, size, crc32(0, packed, size));
  }
  return 0;
}
