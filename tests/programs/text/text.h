// A small program in three modules, which needs no C library. Its tests build it in many ways.

unsigned hash(const char *text);
int count_words(const char *text);
int find(const char *text, char wanted);
int parse_number(const char *text, int base);
int sum_numbers(const char *text);
int median(const char *text);
char *format(char *out, const char *pattern, int number, const char *word);
int summarize(const char *text);
