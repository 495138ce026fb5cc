#include "text.h"

static int digit(char c, int base) {
  const int value = c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'z' ? c - 'a' + 10 : base;
  return value < base ? value : -1;
}

int parse_number(const char *text, int base) {
  int number = 0;
  for (; digit(*text, base) >= 0; ++text)
    number = number * base + digit(*text, base);
  return number;
}

int sum_numbers(const char *text) {
  int sum = 0;
  for (int next; (next = find(text, ' ')) >= 0; text += next + 1)
    sum += text[0] == '0' && text[1] == 'x' ? parse_number(text + 2, 16) : parse_number(text, 10);
  return sum + parse_number(text, 10);
}

static void sort(int *values, int count) {
  for (int next = 1; next < count; ++next) {
    const int value = values[next];
    int place = next;
    for (; place > 0 && values[place - 1] > value; --place)
      values[place] = values[place - 1];
    values[place] = value;
  }
}

int median(const char *text) {
  int values[16], count = 0;
  for (; *text && count < 16; ++text)
    if (digit(text[1], 10) >= 0 && *text == ' ')
      values[count++] = parse_number(text + 1, 10);
  sort(values, count);
  return count ? values[count / 2] : 0;
}

static char *put_digits(char *out, unsigned number, unsigned base) {
  if (number >= base)
    out = put_digits(out, number / base, base);
  *out = "0123456789abcdef"[number % base];
  return out + 1;
}

char *format(char *out, const char *pattern, int number, const char *word) {
  for (; *pattern; ++pattern) {
    if (*pattern != '%') {
      *out++ = *pattern;
    } else if (*++pattern == 's') {
      for (int index = 0; word[index]; ++index)
        *out++ = word[index];
    } else if (*pattern == 'x') {
      out = put_digits(out, number, 16);
    } else {
      if (number < 0)
        *out++ = '-';
      out = put_digits(out, number < 0 ? -number : number, 10);
    }
  }
  *out = 0;
  return out;
}

int summarize(const char *text) {
  const int comma = find(text, ',');
  if (comma < 0)
    return sum_numbers(text) * count_words(text) + hash(text) % 7;
  return summarize(text + comma + 1) + count_words(text) + hash(text + comma) % 5;
}
