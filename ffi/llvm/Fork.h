// Copies of the compiler's process, which run one at a time. Only the trainer's options make any.

#ifndef RLOPT_LLVM_FORK_H
#define RLOPT_LLVM_FORK_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/ErrorHandling.h"

#include <cerrno>
#include <csignal>
#include <cstring>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace rlopt {

// Ends the process unless a system call has succeeded.
inline void require(bool Succeeded, const llvm::Twine &What) {
  if (!Succeeded)
    llvm::report_fatal_error("rlopt: " + What + ": " + std::strerror(errno),
                             /*gen_crash_diag=*/false);
}

// Zeroed memory that all later copies share.
template <typename T> T *shareMemory() {
  void *Shared =
      mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(Shared != MAP_FAILED, "cannot share memory");
  return static_cast<T *>(Shared);
}

// Returns false in a new copy, and then true in the original. If the copy fails, the original ends
// in the same way.
inline bool forkAndAwait() {
  const pid_t Child = fork();
  require(Child >= 0, "cannot fork");
  if (Child == 0)
    return false;
  int Status;
  while (waitpid(Child, &Status, 0) < 0)
    require(errno == EINTR, "cannot wait for a rollout");
  if (WIFSIGNALED(Status)) {
    std::signal(WTERMSIG(Status), SIG_DFL);
    std::raise(WTERMSIG(Status));
  }
  if (Status != 0)
    _exit(WIFEXITED(Status) ? WEXITSTATUS(Status) : 1);
  return true;
}

} // namespace rlopt

#endif
