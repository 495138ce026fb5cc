// The id by which records and rules refer to a function. The trainer computes the same id from the
// symbols of an object file.

#ifndef RLOPT_LLVM_CORE_SYMBOLID_H
#define RLOPT_LLVM_CORE_SYMBOLID_H

#include "core/Protocol.gen.h"

#include "llvm/IR/Function.h"

namespace rlopt {

inline uint64_t fnv1aHash(llvm::StringRef Bytes) {
  uint64_t Hash = protocol::FnvOffsetBasis;
  for (unsigned char Byte : Bytes)
    Hash = (Hash ^ Byte) * protocol::FnvPrime;
  return Hash;
}

// ThinLTO adds a hash of its module to a local name that other modules come to use. That hash
// changes with the source's folder and with the plugin's options.
inline llvm::StringRef withoutModuleHash(llvm::StringRef Name) {
  return Name.split(".llvm.").first;
}

inline uint64_t symbolId(const llvm::Function &F) {
  return fnv1aHash(withoutModuleHash(llvm::GlobalValue::dropLLVMManglingEscape(F.getName())));
}

inline uint64_t siteId(uint64_t Caller, uint64_t Callee, uint64_t Occurrence) {
  protocol::SiteKey Key;
  Key.Caller = Caller;
  Key.Callee = Callee;
  Key.Occurrence = Occurrence;
  return fnv1aHash({reinterpret_cast<const char *>(&Key), sizeof Key});
}

} // namespace rlopt

#endif
