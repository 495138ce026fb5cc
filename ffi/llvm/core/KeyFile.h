// Writes the file of -rlopt-key, which tells rlopt's commands how a pack fits a module.

#ifndef RLOPT_LLVM_CORE_KEYFILE_H
#define RLOPT_LLVM_CORE_KEYFILE_H

#include "core/Rules.h"

namespace rlopt {

// `Found` has the rules for the module, if any, which were tuned on the module with `TunedKey`.
// An error fails the compilation.
void writeKeyFile(const llvm::Module &M, uint64_t Key, const std::optional<Rules> &Found,
                  uint64_t TunedKey);

} // namespace rlopt

#endif
