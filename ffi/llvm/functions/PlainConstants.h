// Loads small constants with a move, on x86-64.
//
// At -Oz LLVM loads them with a push and a pop, which saves two bytes of code. But without a frame
// pointer the unwind table must describe both changes of the stack pointer, which costs six.

#ifndef RLOPT_LLVM_FUNCTIONS_PLAINCONSTANTS_H
#define RLOPT_LLVM_FUNCTIONS_PLAINCONSTANTS_H

#include "llvm/CodeGen/MachineFunction.h"

namespace rlopt::functions {

// The function must have its frame, and still have the pseudo-instructions for those constants.
void usePlainConstants(llvm::MachineFunction &MF);

} // namespace rlopt::functions

#endif
