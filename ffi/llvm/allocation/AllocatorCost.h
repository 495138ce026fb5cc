// Measures what register allocation adds to one run of a function: spills, reloads, copies,
// recomputed values, and the saving and restoring of callee-saved registers.
//
// That is the function's cost once it has its prologue, less its cost before allocation.

#ifndef RLOPT_LLVM_ALLOCATION_ALLOCATORCOST_H
#define RLOPT_LLVM_ALLOCATION_ALLOCATORCOST_H

#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"

namespace rlopt::allocation {

// Returns the cost of all instructions, each weighted by the frequency of its block.
double costOfCode(const llvm::MachineFunction &MF,
                  const llvm::MachineBlockFrequencyInfo &Frequencies);

// Returns how often the function ran, if its module was compiled with a profile.
std::optional<uint64_t> profiledCalls(const llvm::Function &F);

} // namespace rlopt::allocation

#endif
