// Facts about the release of LLVM that the plugin is built for.
//
// Only the files in this folder test LLVM's version or declare LLVM's private classes.

#ifndef RLOPT_LLVM_COMPAT_VERSION_H
#define RLOPT_LLVM_COMPAT_VERSION_H

#include "llvm/Config/llvm-config.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace rlopt::compat {

// Whether the values of a switch's cases are among its operands. LLVM 22 stores them apart.
inline constexpr bool SwitchCasesAreOperands = LLVM_VERSION_MAJOR < 22;

// Makes the debug information forget where the variables of a function are. Since LLVM 19 it does
// not say so in instructions.
inline void dropVariableLocations(llvm::Function &F) {
  for (llvm::Instruction &I : llvm::make_early_inc_range(llvm::instructions(F))) {
#if LLVM_VERSION_MAJOR >= 19
    I.dropDbgRecords();
#endif
    if (llvm::isa<llvm::DbgInfoIntrinsic>(I))
      I.eraseFromParent();
    else
      I.setMetadata(llvm::LLVMContext::MD_DIAssignID, nullptr);
  }
}

} // namespace rlopt::compat

#endif
