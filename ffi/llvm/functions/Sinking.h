// Runs LLVM's GVNSink so that its result is the same in every run of the compiler.

#ifndef RLOPT_LLVM_FUNCTIONS_SINKING_H
#define RLOPT_LLVM_FUNCTIONS_SINKING_H

#include "llvm/IR/PassManager.h"

namespace rlopt::functions {

// GVNSink compares instructions by their users, which it sorts by their addresses in memory. So it
// is a matter of chance whether it sinks one that has several users. While it runs, each of those
// gets a `freeze` as its only user, which GVNSink takes to be unlike all else.
struct SinkingPass : llvm::PassInfoMixin<SinkingPass> {
  llvm::PreservedAnalyses run(llvm::Function &F, llvm::FunctionAnalysisManager &FAM);
};

} // namespace rlopt::functions

#endif
