// Saves the work that a rollout would repeat from an earlier rollout of its batch.
//
// This applies to the rollouts of Batch::forkCompilations, each of which generates code for the
// whole module. In any other compilation these functions do nothing.

#ifndef RLOPT_LLVM_CORE_DEDUPLICATION_H
#define RLOPT_LLVM_CORE_DEDUPLICATION_H

#include "llvm/IR/Module.h"

namespace rlopt {

// The batch calls the first of these before it forks, and the second in each rollout.
void startDeduplication();
void setCurrentRollout(size_t Rollout);

// Says that this rollout's functions may come to share code, so that none can be left out.
void noteSharedCode();

// Ends this rollout, leaving its object file empty, if an earlier rollout applied the same
// decisions. The caller must have saved its record first.
void exitIfRepeatedRollout(llvm::StringRef Decisions);

// Deletes the body of each function for which an earlier rollout has generated the same code. The
// functions are listed in a file beside the object, as entries of protocol::ReusedFunction.
void dropRepeatedFunctions(llvm::Module &M);

} // namespace rlopt

#endif
