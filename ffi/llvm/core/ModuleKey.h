// The key under which a library or a pack stores a tuned module.

#ifndef RLOPT_LLVM_CORE_MODULEKEY_H
#define RLOPT_LLVM_CORE_MODULEKEY_H

#include "llvm/IR/Module.h"

namespace rlopt {

// Returns a hash of the compiler's version, the target, `Settings`, and the module as it is now.
// Most flags count through their effect on the IR. `Settings` is for those that affect the tuned
// decisions but leave no trace there.
//
// The key does not depend on where the sources are. It leaves out debug information, and the
// folders in strings such as `__FILE__`. For the reason in NumberedNames.h, it also leaves out the
// numbers in the names of the strings that the optimizer adds, and in a link those of all
// variables.
//
// Libraries and packs store keys, so the key must never change for a released compiler.
uint64_t moduleKey(const llvm::Module &M, uint64_t Settings, bool IsInLink);

} // namespace rlopt

#endif
