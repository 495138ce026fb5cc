// Makes a link's keys and ids independent of the numbers that LLVM appends to names.
//
// LLVM makes a name unique with a counter that the whole module shares, as in `str.7`. That counter
// starts again when a module is read from a corpus. So what the optimizer adds, such as a switch's
// table, is numbered otherwise than in the real build. Under full LTO that also shifts the numbers
// that the linker gives to static functions of the same name.

#ifndef RLOPT_LLVM_CORE_NUMBEREDNAMES_H
#define RLOPT_LLVM_CORE_NUMBEREDNAMES_H

#include "llvm/IR/Module.h"

namespace rlopt {

// Turns `str.7.12` into `str`.
llvm::StringRef withoutNumbers(llvm::StringRef Name);

// Numbers the local functions and aliases that have a number anew: from 1 for each name, in the
// module's order.
void renumberLocalFunctions(llvm::Module &M);

} // namespace rlopt

#endif
