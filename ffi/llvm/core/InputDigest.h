// Makes a module's bitcode depend on the models and the pack that the plugin has read.
//
// lld's ThinLTO cache is keyed by each module's bitcode and by the link's flags. If a model is
// replaced after the flags were printed, only the bitcode can tell the cache so.

#ifndef RLOPT_LLVM_CORE_INPUTDIGEST_H
#define RLOPT_LLVM_CORE_INPUTDIGEST_H

#include "llvm/IR/Module.h"

namespace rlopt {

// Notes the bytes of a model, or bytes that identify a pack.
void noteInput(llvm::StringRef Bytes);

// Adds a digest of all that was noted to the module's metadata.
void addInputDigest(llvm::Module &M);

} // namespace rlopt

#endif
