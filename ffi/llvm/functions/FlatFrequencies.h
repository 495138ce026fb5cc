// Makes the register allocator count a spill or a copy the same wherever it is.
//
// The allocator weighs each instruction by how often its block runs, so it will add ten
// instructions to a cold path to keep one out of a loop. In bytes, all blocks are alike.

#ifndef RLOPT_LLVM_FUNCTIONS_FLATFREQUENCIES_H
#define RLOPT_LLVM_FUNCTIONS_FLATFREQUENCIES_H

#include "llvm/Pass.h"

namespace rlopt::functions {

// Returns the pass, which must run just before the allocator.
llvm::Pass *createFlatFrequenciesPass();

} // namespace rlopt::functions

#endif
