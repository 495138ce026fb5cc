// A hash that is the same in every process, which LLVM does not promise of hash_combine.

#ifndef RLOPT_LLVM_CORE_STABLEHASH_H
#define RLOPT_LLVM_CORE_STABLEHASH_H

#include "llvm/ADT/APInt.h"
#include "llvm/Support/xxhash.h"

namespace rlopt {

struct StableHash {
  uint64_t Value = 0;

  StableHash &operator<<(uint64_t Number) {
    Value = (Value ^ Number) * 0x9e3779b97f4a7c15 + 1;
    Value ^= Value >> 29;
    return *this;
  }
  StableHash &operator<<(llvm::StringRef Text) { return *this << llvm::xxh3_64bits(Text); }
  StableHash &operator<<(const llvm::APInt &Number) {
    for (unsigned Word = 0; Word < Number.getNumWords(); ++Word)
      *this << Number.getRawData()[Word];
    return *this;
  }
};

} // namespace rlopt

#endif
