// Orders a function's blocks so that its branches take few bytes.
//
// LLVM orders them so that likely paths fall through. This starts from that order, and moves runs
// of blocks for as long as a move saves a jump or brings a branch within reach of its short form.

#ifndef RLOPT_LLVM_FUNCTIONS_LAYOUT_H
#define RLOPT_LLVM_FUNCTIONS_LAYOUT_H

#include "llvm/CodeGen/MachineFunction.h"

namespace rlopt::functions {

void layOutForSize(llvm::MachineFunction &MF);

} // namespace rlopt::functions

#endif
