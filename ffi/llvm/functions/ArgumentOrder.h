// Puts the instructions before each call into an order in which they repeat more often.
//
// Two calls may differ in one argument alone. If that one is set up first, the rest of both is the
// same sequence, which can be outlined with the call.

#ifndef RLOPT_LLVM_FUNCTIONS_ARGUMENTORDER_H
#define RLOPT_LLVM_FUNCTIONS_ARGUMENTORDER_H

#include "llvm/CodeGen/MachineFunction.h"

namespace rlopt::functions {

void orderArguments(llvm::ArrayRef<llvm::MachineFunction *> Functions);

// Hashes an instruction's opcode and explicit operands, but not which block it names. The hash
// includes addresses, so it is only good for telling whether two are alike.
uint64_t hashInstruction(const llvm::MachineInstr &MI);

} // namespace rlopt::functions

#endif
