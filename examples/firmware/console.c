// A serial console that reads and writes words of memory: `r ADDRESS`, `w ADDRESS VALUE`, and
// `s ADDRESS COUNT` for a checksum. The UART is that of Arm's MPS2 boards.

#include <stdint.h>

struct uart {
  uint32_t data, state, control;
};
#define UART ((volatile struct uart *)0x40004000)
enum { SEND_FULL = 1, RECEIVE_FULL = 2, SEND_AND_RECEIVE = 3 };

static const char *prompt = "> ";
static char line[64];

static void put(char c) {
  while (UART->state & SEND_FULL)
    continue;
  UART->data = c;
}

static char get(void) {
  while (!(UART->state & RECEIVE_FULL))
    continue;
  return UART->data;
}

static void put_text(const char *text) {
  while (*text)
    put(*text++);
}

static void put_word(uint32_t word) {
  for (int shift = 28; shift >= 0; shift -= 4)
    put("0123456789abcdef"[word >> shift & 15]);
}

static void report(const char *name, uint32_t address, uint32_t value) {
  put_text(name);
  put_word(address);
  put_text(" = ");
  put_word(value);
  put('\n');
}

static const char *read_word(const char *text, uint32_t *word) {
  while (*text == ' ')
    ++text;
  for (*word = 0; *text > ' '; ++text)
    *word = *word << 4 | (*text <= '9' ? *text - '0' : (*text | 32) - 'a' + 10);
  return text;
}

static uint32_t checksum(const volatile uint32_t *words, uint32_t count) {
  uint32_t sum = 0;
  while (count--)
    sum = (sum << 5 | sum >> 27) ^ *words++;
  return sum;
}

static void run(const char *command) {
  uint32_t address, argument;
  read_word(read_word(command + 1, &address), &argument);
  volatile uint32_t *word = (volatile uint32_t *)address;
  if (*command == 'w')
    *word = argument;
  if (*command == 'r' || *command == 'w')
    report("word at ", address, *word);
  else if (*command == 's')
    report("sum from ", address, checksum(word, argument));
  else
    put_text("expected r, w or s\n");
}

_Noreturn void run_console(void) {
  UART->control = SEND_AND_RECEIVE;
  for (;;) {
    put_text(prompt);
    unsigned length = 0;
    for (char c; (c = get()) != '\n' && length + 1 < sizeof line;)
      line[length++] = c;
    line[length] = 0;
    if (length > 0)
      run(line);
  }
}
