// What every kind of merging needs: to compare two functions, and to make one call the other.

#ifndef RLOPT_LLVM_CORE_THUNKS_H
#define RLOPT_LLVM_CORE_THUNKS_H

#include "llvm/IR/Function.h"
#include "llvm/IR/InstIterator.h"

namespace rlopt {

inline auto withoutDebugInstructions(llvm::Function &F) {
  return llvm::make_filter_range(llvm::instructions(F),
                                 [](llvm::Instruction &I) { return !I.isDebugOrPseudoInst(); });
}

// Whether nothing but its instructions belongs to the function's body, and the source allows it to
// be merged.
bool hasMergeableBody(const llvm::Function &F);

// Makes `From` a thunk, which passes its own arguments and then the others on to `To`. It loses its
// debug information.
void replaceBodyWithCall(llvm::Function &From, llvm::Function &To,
                         llvm::ArrayRef<llvm::Value *> OtherArguments = {});

} // namespace rlopt

#endif
