#include "text.h"

static int is_space(char c) { return c == ' ' || c == '\t' || c == '\n'; }

static unsigned mix(unsigned state, unsigned value) {
  state ^= value;
  state *= 16777619;
  return state ^ state >> 13;
}

unsigned hash(const char *text) {
  unsigned state = 2166136261;
  for (; *text; ++text)
    state = is_space(*text) ? mix(state, 0) : mix(state, *text);
  return state;
}

int count_words(const char *text) {
  int words = 0;
  for (int in_word = 0; *text; ++text) {
    words += !in_word && !is_space(*text);
    in_word = !is_space(*text);
  }
  return words;
}

int find(const char *text, char wanted) {
  for (int index = 0; text[index]; ++index)
    if (text[index] == wanted)
      return index;
  return -1;
}

// Nothing calls this one.
int count_lines(const char *text) {
  int lines = 1;
  for (; *text; ++text)
    lines += *text == '\n';
  return lines;
}
