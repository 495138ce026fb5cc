// Moves machine code that repeats into functions of its own, where the image gains by it.

#ifndef RLOPT_LLVM_FUNCTIONS_OUTLINER_H
#define RLOPT_LLVM_FUNCTIONS_OUTLINER_H

#include "llvm/IR/Module.h"
#include "llvm/Pass.h"

namespace rlopt::functions {

// Returns the pass, for x86-64 or for Arm. It must run after all passes that choose instructions.
llvm::Pass *createOutlinerPass();

// Tells the outliner that the linker will drop no function of this module.
void markAsWholeProgram(llvm::Module &M);

} // namespace rlopt::functions

#endif
