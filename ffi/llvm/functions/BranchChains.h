// Sends a far branch to a near one that leads to the same block, so that it can be short.
//
// Error handling has many such branches. The price is one more jump when the branch is taken.

#ifndef RLOPT_LLVM_FUNCTIONS_BRANCHCHAINS_H
#define RLOPT_LLVM_FUNCTIONS_BRANCHCHAINS_H

#include "llvm/CodeGen/MachineFunction.h"

namespace rlopt::functions {

void chainBranches(llvm::MachineFunction &MF);

} // namespace rlopt::functions

#endif
