// Runs the passes over a function's IR that its switches ask for.

#ifndef RLOPT_LLVM_FUNCTIONS_EXTRAPASSES_H
#define RLOPT_LLVM_FUNCTIONS_EXTRAPASSES_H

#include "llvm/IR/PassManager.h"

namespace rlopt::functions {

void runExtraPasses(llvm::Function &F, llvm::FunctionAnalysisManager &FAM);

} // namespace rlopt::functions

#endif
