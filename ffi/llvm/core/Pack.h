// Reads a pack, which holds the rules of many tuned modules. core/protocol.toml has its layout.

#ifndef RLOPT_LLVM_CORE_PACK_H
#define RLOPT_LLVM_CORE_PACK_H

#include "core/Protocol.gen.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <optional>

namespace rlopt {

// Only the index and the parts that are asked for are read and verified, so a large pack costs a
// module little.
class Pack {
public:
  // The bytes must outlive the pack.
  static llvm::Expected<Pack> open(llvm::StringRef Bytes);

  // Returns the bytes of the rules for the module with this key, or nothing if the pack lacks it.
  llvm::Expected<std::optional<llvm::StringRef>> find(uint64_t Key) const;

  // Returns the key of the module at a position in the index.
  llvm::Expected<uint64_t> keyAt(uint32_t Position) const;

  // Returns the functions of all modules, sorted by symbol. A pack of rlopt 0.1 lists none.
  llvm::Expected<llvm::ArrayRef<protocol::PackFunction>> functions() const;

private:
  Pack(llvm::StringRef Bytes, llvm::ArrayRef<protocol::PackEntry> Index)
      : Bytes(Bytes), Index(Index) {}

  llvm::StringRef Bytes;
  llvm::ArrayRef<protocol::PackEntry> Index;
};

} // namespace rlopt

#endif
