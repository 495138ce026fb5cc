// Edits a pipeline at the places for which LLVM has no extension point.

#ifndef RLOPT_LLVM_CORE_PASSLIST_H
#define RLOPT_LLVM_CORE_PASSLIST_H

#include "llvm/IR/PassManager.h"

namespace rlopt {

// Returns the list of a pipeline's passes, which LLVM shows only to derived classes.
inline auto &passesOf(llvm::ModulePassManager &Pipeline) {
  struct Derived : llvm::ModulePassManager {
    using llvm::ModulePassManager::Passes;
  };
  return Pipeline.*&Derived::Passes;
}

// Returns the position of the first pass of this class, or the list's end.
template <typename Pass> auto findPass(llvm::ModulePassManager &Pipeline) {
  return llvm::find_if(passesOf(Pipeline),
                       [](const auto &Entry) { return Entry->name() == Pass::name(); });
}

} // namespace rlopt

#endif
