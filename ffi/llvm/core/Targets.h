// The targets on which no policy decides anything.

#ifndef RLOPT_LLVM_CORE_TARGETS_H
#define RLOPT_LLVM_CORE_TARGETS_H

#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

namespace rlopt {

// On GPUs and in BPF, many a call is slow or illegal, and LLVM's heuristics know that.
inline bool isTargetLeftToLLVM(const llvm::Module &M) {
  const llvm::Triple Target(M.getTargetTriple());
  return Target.isNVPTX() || Target.isAMDGPU() || Target.isSPIR() || Target.isSPIRV() ||
         Target.isDXIL() || Target.isBPF();
}

} // namespace rlopt

#endif
