// Finds the functions that have the same code, such as a template's instances over pointers.
//
// A linker folds twins into one copy, so they cost little until they are inlined into different
// callers. Two functions are twins if their instructions are alike and their callees are twins.

#ifndef RLOPT_LLVM_INLINING_TWINS_H
#define RLOPT_LLVM_INLINING_TWINS_H

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/Module.h"

namespace rlopt::inlining {

// The twins of a module, as it is before any inlining. They are told by a hash, which leaves out
// details such as attributes.
class Twins {
public:
  struct Entry {
    // This is the same for all twins, in any module.
    uint64_t Id = 0;
    // The number of functions in this module that have this id, itself included.
    int64_t Count = 1;
    // Whether it uses nothing but the libraries of C and C++, at any depth. Such a function may
    // well have twins in other modules.
    bool IsGeneric = false;
  };

  explicit Twins(llvm::Module &M);

  // A function that was made later has no id.
  Entry of(const llvm::Function &F) const { return Entries.lookup(F.getName()); }

private:
  // The key is the name, because a pass may replace a function by a new one of the same name.
  llvm::StringMap<Entry> Entries;
};

// Returns the functions that the module defines, callees before their callers.
std::vector<llvm::Function *> bottomUpOrder(llvm::Module &M);

} // namespace rlopt::inlining

#endif
