// Reads a pack, which holds the rules of many tuned modules. core/protocol.toml has its layout.

#ifndef RLOPT_LLVM_CORE_PACK_H
#define RLOPT_LLVM_CORE_PACK_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <optional>

namespace rlopt {

// Returns the bytes of the rules for the module with this key, or nothing if the pack lacks it.
// Only the index and those rules are read and verified, so a large pack costs a module little.
llvm::Expected<std::optional<llvm::StringRef>> searchPack(llvm::StringRef Pack, uint64_t Key);

} // namespace rlopt

#endif
