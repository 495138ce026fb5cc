#include "core/Process.h"
#include "core/Errors.h"

#include <cerrno>
#include <csignal>
#include <cstring>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;

namespace rlopt {

void checkSystemCall(bool Succeeded, const Twine &What) {
  if (!Succeeded)
    exitWithError(What + ": " + std::strerror(errno));
}

void *allocateSharedBytes(size_t Size) {
  void *Memory = mmap(nullptr, Size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  checkSystemCall(Memory != MAP_FAILED, "cannot share memory");
  return Memory;
}

ForkSide forkAndWait() {
  const pid_t Child = fork();
  checkSystemCall(Child >= 0, "cannot fork");
  if (Child == 0)
    return ForkSide::Child;

  int Status;
  while (waitpid(Child, &Status, 0) < 0)
    checkSystemCall(errno == EINTR, "cannot wait for a rollout");
  if (WIFSIGNALED(Status)) {
    std::signal(WTERMSIG(Status), SIG_DFL);
    std::raise(WTERMSIG(Status));
  }
  if (Status != 0)
    _exit(WIFEXITED(Status) ? WEXITSTATUS(Status) : 1);
  return ForkSide::Parent;
}

void exitWithoutCleanup() { _exit(0); }

} // namespace rlopt
