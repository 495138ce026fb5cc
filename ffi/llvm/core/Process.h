// Forks the compiler, and shares memory between its processes.
//
// Only the trainer's options make the plugin fork, and they need a compiler with one thread and one
// module. A parent always waits for its child, so only one process runs at a time and shared memory
// needs no locks.

#ifndef RLOPT_LLVM_CORE_PROCESS_H
#define RLOPT_LLVM_CORE_PROCESS_H

#include "llvm/ADT/Twine.h"

namespace rlopt {

// Ends the process unless a system call has succeeded. The message is `What` and the text of errno.
void checkSystemCall(bool Succeeded, const llvm::Twine &What);

// Returns zeroed memory that is shared with all children that are forked later. It is never freed.
void *allocateSharedBytes(size_t Size);

template <typename T> T *allocateShared(size_t Count = 1) {
  return static_cast<T *>(allocateSharedBytes(Count * sizeof(T)));
}

enum class ForkSide { Child, Parent };

// Forks the process. This returns first in the child, and then in the parent once the child has
// exited. If the child fails, the parent ends with the same status or signal.
ForkSide forkAndWait();

// Ends the process successfully and at once. No destructor runs and no buffer is flushed, because
// a child's copies of those belong to its parent's work.
[[noreturn]] void exitWithoutCleanup();

} // namespace rlopt

#endif
