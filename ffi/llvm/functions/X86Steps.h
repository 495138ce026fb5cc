// Cuts x86-64 code into the steps that the outliner compares.

#ifndef RLOPT_LLVM_FUNCTIONS_X86STEPS_H
#define RLOPT_LLVM_FUNCTIONS_X86STEPS_H

#include "functions/OutliningTarget.h"

namespace rlopt::functions {

// Appends the steps of each block, and a fixed one after each block.
void appendX86Steps(llvm::MachineFunction &MF, std::vector<Step> &All);

} // namespace rlopt::functions

#endif
