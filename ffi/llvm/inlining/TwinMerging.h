// Merges equal functions before the inliner of a link sees them.
//
// LLVM inlines a function into its only caller. Ten instances of a template with one caller each
// thus become ten copies, where the linker would have folded them into one.

#ifndef RLOPT_LLVM_INLINING_TWINMERGING_H
#define RLOPT_LLVM_INLINING_TWINMERGING_H

#include "inlining/FragileCode.h"

#include "llvm/Passes/PassBuilder.h"

namespace rlopt::inlining {

// Makes the callers of each function call the first one that is equal to it. A function whose
// address the program can compare keeps that address. Nothing is deleted here.
void mergeTwins(llvm::Module &M, const FragileCode &Fragile);

// Does that for each module of ThinLTO, in the pipelines that `PB` builds.
void mergeTwinsInThinLTO(llvm::PassBuilder &PB);

} // namespace rlopt::inlining

#endif
