// The identity of a function, as the trainer also computes it from an object's symbols.

#ifndef RLOPT_LLVM_SYMBOLID_H
#define RLOPT_LLVM_SYMBOLID_H

#include "llvm/IR/Function.h"

namespace rlopt {

// FNV-1a.
inline uint64_t hashName(llvm::StringRef Name) {
  uint64_t Hash = 0xcbf29ce484222325;
  for (unsigned char Byte : Name)
    Hash = (Hash ^ Byte) * 0x100000001b3;
  return Hash;
}

inline uint64_t symbolId(const llvm::Function &F) {
  return hashName(llvm::GlobalValue::dropLLVMManglingEscape(F.getName()));
}

} // namespace rlopt

#endif
