// The vector table, and what runs from reset until the console.

extern char data_start[], data_end[], data_in_flash[], bss_start[], bss_end[], stack_top[];

_Noreturn void run_console(void);

_Noreturn void reset(void) {
  const char *from = data_in_flash;
  for (char *to = data_start; to != data_end; ++to)
    *to = *from++;
  for (char *to = bss_start; to != bss_end; ++to)
    *to = 0;
  run_console();
}

__attribute__((used, section(".vectors"))) static const void *const vectors[] = {stack_top, reset};
