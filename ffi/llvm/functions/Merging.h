// Replaces similar functions by one that takes their differences as parameters.
//
// Each of them stays, with its own address, as a thunk that passes its constants on.

#ifndef RLOPT_LLVM_FUNCTIONS_MERGING_H
#define RLOPT_LLVM_FUNCTIONS_MERGING_H

#include "functions/MergePlan.h"

namespace rlopt::functions {

// Whether a thunk could pass on all that the function is called with, and nothing else needs its
// body.
bool canBecomeThunk(const llvm::Function &F);

// The merged function gets the switches of the plan's first member.
void merge(const MergePlan &Plan);

// Has the callers of a thunk call the merged function themselves, and deletes it, if that is
// smaller.
void dissolveThunk(llvm::Function &Thunk);

} // namespace rlopt::functions

#endif
