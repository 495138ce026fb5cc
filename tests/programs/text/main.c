#include "text.h"

const char *volatile input = "first part, 12 0x1f 7";

int main(void) {
  char line[64];
  format(format(line, "%s: %d", median(input), input + 6), " 0x%x ", 255, line);
  if (sum_numbers(line) != 50 + 7 + 255)
    return 2;
  return sum_numbers(input) != 50 || count_words(input) != 5 || summarize(input) < 150 ||
         hash(input) == 0;
}
