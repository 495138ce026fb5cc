// The pass at the end of the optimizer that sets the switches, and obeys those that change the IR.

#ifndef RLOPT_LLVM_FUNCTIONS_SWITCHPASS_H
#define RLOPT_LLVM_FUNCTIONS_SWITCHPASS_H

#include "llvm/IR/PassManager.h"

namespace rlopt::functions {

struct SwitchPass : llvm::PassInfoMixin<SwitchPass> {
  SwitchPass(bool IsWholeProgram, bool HasFunctionSections)
      : IsWholeProgram(IsWholeProgram), HasFunctionSections(HasFunctionSections) {}

  llvm::PreservedAnalyses run(llvm::Module &M, llvm::ModuleAnalysisManager &MAM);

  bool IsWholeProgram, HasFunctionSections;
};

} // namespace rlopt::functions

#endif
