// Several rollouts of a module from one start of the compiler, for the trainer.
//
// Up to the first decision all rollouts do the same: load LLVM, parse the bitcode, and run the
// passes before it. So that is done once, and the process forks for each.

#ifndef RLOPT_LLVM_BATCH_H
#define RLOPT_LLVM_BATCH_H

#include "llvm/IR/Module.h"

#include <vector>

namespace rlopt::batch {

// The lines of a batch's file, and the object of one of them.
std::vector<std::string> readLines(llvm::StringRef File);
void sendOutputTo(llvm::StringRef File, size_t Rollout);

// The file has a line of options for each rollout. Returns once for each line, in turn, with its
// options applied and with standard output, where the object must go, sent to `FILE.INDEX`.
// If a rollout fails, the process ends as that one did.
void forkRollouts(llvm::StringRef File);

// Ends this rollout, with an empty object, if an earlier one of the batch had the same trace.
void exitIfSeen(llvm::StringRef Trace);

// Drops each function that an earlier rollout has generated the same code for. `FILE.INDEX.reused`
// gets two 64-bit numbers for each: its symbolId, and that rollout's index.
void dropSeenFunctions(llvm::Module &M);

} // namespace rlopt::batch

#endif
