// Counts the users that a function has in the program's other modules.
//
// A function without any vanishes once this module has inlined all its calls, even if another
// module defines it: the linker collects it as garbage.

#ifndef RLOPT_LLVM_INLINING_OUTSIDEUSERS_H
#define RLOPT_LLVM_INLINING_OUTSIDEUSERS_H

#include "inlining/Stage.h"

#include "llvm/ADT/StringMap.h"

namespace rlopt::inlining {

class OutsideUsers {
public:
  // The most that are counted, which is also the answer if they are not known.
  static constexpr int64_t Many = 64;

  OutsideUsers(llvm::Module &M, Stage Where);

  int64_t of(const llvm::Function &F) const;

  // These keep the counts in a module that is saved, where the constructor finds them again.
  void attachTo(llvm::Module &M) const;
  static void detachFrom(llvm::Module &M);

private:
  llvm::StringMap<int64_t> Counts;
};

} // namespace rlopt::inlining

#endif
