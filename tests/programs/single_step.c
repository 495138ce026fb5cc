// Unwinds the stack at every instruction of `work`, as a profiler or a crash handler might. Each
// time it must reach the caller, and find the registers that the caller has left there.

#include <signal.h>
#include <stdio.h>
#include <unwind.h>

long work(long);

// Calls `work` with the trap flag set, and with each callee-saved register holding its DWARF
// number.
long stepped(long);
extern char after_call[];
__asm__(".text\nstepped: .cfi_startproc\n"
        ".irp r,rbx,rbp,r12,r13,r14,r15,rax\n push %\\r; .cfi_adjust_cfa_offset 8\n.endr\n"
        "mov $3,%ebx; mov $6,%ebp; mov $12,%r12d; mov $13,%r13d; mov $14,%r14d; mov $15,%r15d\n"
        "pushf; orl $0x100,(%rsp); popf; call work\n"
        "after_call: pushf; andl $~0x100,(%rsp); popf\n"
        ".irp r,rcx,r15,r14,r13,r12,rbp,rbx\n pop %\\r; .cfi_adjust_cfa_offset -8\n.endr\n"
        "ret; .cfi_endproc");

static int steps, failures, has_returned;

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *is_right) {
  if (_Unwind_GetIP(frame) != (_Unwind_Ptr)after_call)
    return _URC_NO_REASON;
  static const int saved[] = {3, 6, 12, 13, 14, 15};
  *(int *)is_right = 1;
  for (int index = 0; index < 6; ++index)
    *(int *)is_right &= _Unwind_GetGR(frame, saved[index]) == (_Unwind_Word)saved[index];
  return _URC_END_OF_STACK;
}

static void on_step(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)context;
  has_returned |= info->si_addr == after_call;
  if (has_returned)
    return;
  int is_right = 0;
  _Unwind_Backtrace(visit, &is_right);
  ++steps;
  failures += !is_right;
}

int main(int count, char **arguments) {
  (void)arguments;
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, 0);
  const long result = stepped(count);
  printf("%ld %d %d\n", result, steps, failures);
}
