// Where each switch may be set.

#ifndef RLOPT_LLVM_FUNCTIONS_SCOPE_H
#define RLOPT_LLVM_FUNCTIONS_SCOPE_H

#include "functions/Features.h"
#include "functions/Switches.h"

namespace rlopt::functions {

// Whether the function is optimized for size, and nothing counts on how LLVM compiles it.
bool takesSwitches(const llvm::Function &F);

// Whether the function's code may go into other functions.
bool mayShareCode(const llvm::Function &F);

// Whether it is a local symbol that the linker may discard with its group. Code outside of that
// group must not name it.
inline bool mayBeDiscarded(const llvm::GlobalValue &Symbol) {
  return Symbol.hasLocalLinkage() && Symbol.hasComdat() &&
         Symbol.getComdat()->getSelectionKind() != llvm::Comdat::NoDeduplicate;
}

// Returns the switches that are safe in such a function, and that could change its code.
SwitchSet applicableSwitches(const llvm::Function &F, const FunctionFeatures &Features);

} // namespace rlopt::functions

#endif
