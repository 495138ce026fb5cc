// Replaces a pass of the code generator, which has no extension points for plugins.

#ifndef RLOPT_LLVM_CORE_PASSREPLACEMENT_H
#define RLOPT_LLVM_CORE_PASSREPLACEMENT_H

#include "llvm/InitializePasses.h"
#include "llvm/Pass.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"

namespace rlopt {

// Makes every later pipeline of this process construct a `Replacement` where it asks for the pass
// with this id. Returns the constructor that the pass had before.
template <typename Replacement> llvm::PassInfo::NormalCtor_t replaceCodeGenPass(const char &Id) {
  llvm::PassRegistry &Registry = *llvm::PassRegistry::getPassRegistry();
  llvm::initializeCodeGen(Registry);
  auto *Info = const_cast<llvm::PassInfo *>(Registry.getPassInfo(&Id));
  const llvm::PassInfo::NormalCtor_t Original = Info->getNormalCtor();
  Info->setNormalCtor([]() -> llvm::Pass * { return new Replacement; });
  return Original;
}

} // namespace rlopt

#endif
