// The inliner of full LTO.
//
// LLVM's own runs through the whole program without a pause, so it judges each callee by code that
// has not been cleaned up since the calls in it were inlined. This one merges twins first, and
// simplifies each function before its callers are visited, as a compilation does.

#ifndef RLOPT_LLVM_INLINING_LINKINLINER_H
#define RLOPT_LLVM_INLINING_LINKINLINER_H

#include "llvm/Passes/PassBuilder.h"

namespace rlopt::inlining {

class LinkInlinerPass : public llvm::PassInfoMixin<LinkInlinerPass> {
public:
  // `Stock` holds LLVM's own pass, which runs for the targets that are left to LLVM.
  LinkInlinerPass(llvm::OptimizationLevel Level, llvm::ModulePassManager Stock)
      : Level(Level), Stock(std::move(Stock)) {}

  llvm::PreservedAnalyses run(llvm::Module &M, llvm::ModuleAnalysisManager &MAM);

private:
  llvm::OptimizationLevel Level;
  llvm::ModulePassManager Stock;
};

// Puts that pass in the place of LLVM's, in each pipeline of full LTO that `PB` builds.
void replaceInlinerOfFullLTO(llvm::PassBuilder &PB);

} // namespace rlopt::inlining

#endif
