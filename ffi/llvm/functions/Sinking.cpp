#include "functions/Sinking.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Scalar/GVN.h"

using namespace llvm;

namespace rlopt::functions {

// Returns the instruction in front of which a `freeze` of I comes before all uses of I, or null if
// there is none.
static Instruction *placeForFreeze(Instruction &I) {
  if (I.getType()->isTokenTy())
    return nullptr;
  const auto *Invoke = dyn_cast<InvokeInst>(&I);
  if (!Invoke)
    return I.getNextNode();
  BasicBlock *Next = Invoke->getNormalDest();
  return Next->getSinglePredecessor() && Next->phis().empty() ? &Next->front() : nullptr;
}

PreservedAnalyses SinkingPass::run(Function &F, FunctionAnalysisManager &FAM) {
  std::vector<Instruction *> Shared;
  // GVNSink does not look at the users of the kinds that are left out here.
  for (Instruction &I : instructions(F))
    if (I.hasNUsesOrMore(2) && !isa<PHINode, AllocaInst, LandingPadInst>(I))
      Shared.push_back(&I);
  if (!all_of(Shared, [](Instruction *I) { return placeForFreeze(*I); }))
    return PreservedAnalyses::all();

  std::vector<Instruction *> Freezes;
  for (Instruction *I : Shared) {
    auto *Freeze = cast<Instruction>(IRBuilder<>(placeForFreeze(*I)).CreateFreeze(I));
    I->replaceUsesWithIf(Freeze, [&](Use &Each) { return Each.getUser() != Freeze; });
    Freezes.push_back(Freeze);
  }
  const PreservedAnalyses Preserved = GVNSinkPass().run(F, FAM);
  for (Instruction *Freeze : Freezes) {
    Freeze->replaceAllUsesWith(Freeze->getOperand(0));
    Freeze->eraseFromParent();
  }
  return Preserved;
}

} // namespace rlopt::functions
