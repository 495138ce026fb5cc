// Puts policies into the register allocator.

#ifndef RLOPT_LLVM_ALLOCATION_H
#define RLOPT_LLVM_ALLOCATION_H

#include "llvm/IR/LLVMContext.h"

namespace rlopt::allocation {

// Makes all later code generation in this process use the plugin's advisors, if the options ask
// for any.
void install();

// Reports a policy that cannot be used, also in a module that would never ask it.
void check(llvm::LLVMContext &Context);

} // namespace rlopt::allocation

#endif
