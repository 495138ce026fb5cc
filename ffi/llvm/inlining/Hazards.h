// Finds the places at which other inlining than LLVM's could fail a build, or change what the
// program does. docs/plugin.md lists the kinds.

#ifndef RLOPT_LLVM_INLINING_HAZARDS_H
#define RLOPT_LLVM_INLINING_HAZARDS_H

#include "llvm/IR/Module.h"
#include "llvm/IR/PassManager.h"

namespace rlopt::inlining {

struct Hazards {
  // The functions that hold a hazard, and the symbols that may be defined nowhere.
  llvm::SmallVector<const llvm::GlobalValue *> Symbols;
  // The declarations with the attribute `error` or `warning`. A call of one that is harmless in its
  // own function may come to life in any caller, if it is guarded by __builtin_constant_p.
  llvm::SmallVector<const llvm::GlobalValue *> ForbiddenCallees;
  // The templates that are not compiled here. A valid program has them elsewhere, and many
  // modules use one. So their own calls are left to LLVM, but not all that their callers do.
  llvm::SmallVector<const llvm::GlobalValue *> ExternTemplates;
};

// `HasImports` tells that ThinLTO has copied functions of other modules into this one.
Hazards findHazards(llvm::Module &M, llvm::FunctionAnalysisManager &FAM, bool HasImports);

} // namespace rlopt::inlining

#endif
