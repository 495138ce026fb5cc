// What a tuned module is known by.

#ifndef RLOPT_LLVM_MODULEKEY_H
#define RLOPT_LLVM_MODULEKEY_H

#include "llvm/Analysis/InlineCost.h"
#include "llvm/IR/Module.h"

namespace rlopt {

// A hash of the compiler's version, the target, the inliner's threshold, and the module as the
// inliner is given it. Flags count through what they do to the IR. Paths do not count: debug
// information is left out, and so are the folders in strings such as `__FILE__`.
//
// Libraries and packs store it, so it must never change for a released compiler.
uint64_t moduleKey(const llvm::Module &M, const llvm::InlineParams &Params);

} // namespace rlopt

#endif
