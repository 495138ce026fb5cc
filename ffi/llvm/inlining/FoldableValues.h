// Finds the values that may turn into constants if enough is inlined.
//
// An argument is such a value if every call passes one, and so is what is computed from such values
// alone. The answer is a guess that is made before any inlining, and it may be wrong either way.

#ifndef RLOPT_LLVM_INLINING_FOLDABLEVALUES_H
#define RLOPT_LLVM_INLINING_FOLDABLEVALUES_H

#include "llvm/ADT/DenseSet.h"
#include "llvm/IR/Module.h"

namespace rlopt::inlining {

class FoldableValues {
public:
  explicit FoldableValues(const llvm::Module &M);

  // Whether the value is a constant, or may become one. The address of a variable does not count,
  // so that whatever is loaded through a foldable pointer is foldable too.
  bool contains(const llvm::Value *V) const;

private:
  void countUnknownArguments(const llvm::Function &F);
  void add(const llvm::Value &V);
  void visitUse(const llvm::Use &U);
  bool folds(const llvm::Instruction &I);
  bool callFolds(const llvm::CallBase &Call);
  // Whether a function's result depends on nothing but its arguments and what they point to.
  bool isPure(const llvm::Function &F, unsigned Depth = 0);

  llvm::DenseSet<const llvm::Value *> Found;
  llvm::SmallVector<const llvm::Value *> Worklist;
  // For each argument that could fold: how many calls are not yet known to pass a foldable value.
  llvm::DenseMap<const llvm::Argument *, unsigned> UnknownCalls;
  llvm::DenseMap<const llvm::Function *, bool> Purity;
};

} // namespace rlopt::inlining

#endif
