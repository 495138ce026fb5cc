// Makes the functions that hold outlined code, and the symbols by which it is called.

#ifndef RLOPT_LLVM_FUNCTIONS_OUTLINEDBODIES_H
#define RLOPT_LLVM_FUNCTIONS_OUTLINEDBODIES_H

#include "functions/OutliningTarget.h"

#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/IR/Module.h"

namespace rlopt::functions {

class OutlinedBodies {
public:
  OutlinedBodies(llvm::Module &M, llvm::MachineModuleInfo &MMI, const OutliningTarget &Target)
      : M(M), MMI(MMI), Target(Target),
        MayCatch(llvm::any_of(M, [](const llvm::Function &F) { return F.hasPersonalityFn(); })) {}

  // Puts a sequence into a new function, whose one block `Block` is set to. If it `IsCommon`, the
  // linker keeps one copy of it for all modules.
  llvm::GlobalValue &define(Steps Sequence, bool IsCommon, llvm::MachineBasicBlock *&Block);

  // Puts a sequence at the end of such a block, under a label of its own.
  llvm::GlobalValue &append(Steps Sequence, llvm::MachineBasicBlock &Block);

private:
  std::string nextName();
  llvm::Function &declare(Steps Sequence);
  void shareAmongModules(llvm::Function &Body, Steps Sequence);

  llvm::Module &M;
  llvm::MachineModuleInfo &MMI;
  const OutliningTarget &Target;
  // Whether any function of the module could have an exception table.
  const bool MayCatch;
  unsigned Names = 0;
};

} // namespace rlopt::functions

#endif
