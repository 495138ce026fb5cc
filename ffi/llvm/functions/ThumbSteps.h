// Cuts Thumb-2 code into the steps that the outliner compares.

#ifndef RLOPT_LLVM_FUNCTIONS_THUMBSTEPS_H
#define RLOPT_LLVM_FUNCTIONS_THUMBSTEPS_H

#include "functions/OutliningTarget.h"

namespace rlopt::functions {

// Appends the steps of each block, and a fixed one after each block.
void appendThumbSteps(llvm::MachineFunction &MF, std::vector<Step> &All);

} // namespace rlopt::functions

#endif
