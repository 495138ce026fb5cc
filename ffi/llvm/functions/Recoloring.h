// Gives values other registers than the allocator has, so that the code takes fewer bytes.
//
// Nothing is split or spilled here. The allocator's result is a coloring of the live ranges, and
// this only looks for another one.

#ifndef RLOPT_LLVM_FUNCTIONS_RECOLORING_H
#define RLOPT_LLVM_FUNCTIONS_RECOLORING_H

#include "llvm/Pass.h"

namespace rlopt::functions {

// Returns the pass, which must run between the allocator and the rewriting of virtual registers.
llvm::Pass *createRecoloringPass();

} // namespace rlopt::functions

#endif
