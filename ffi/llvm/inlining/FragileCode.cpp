#include "inlining/FragileCode.h"
#include "inlining/References.h"

#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace rlopt::inlining {
namespace {

enum class Reach { FirstEmittedCallers, AllCallers };

// Returns the functions among the symbols, and those into which they may be inlined.
SmallVector<const Function *> findCarriers(ArrayRef<const GlobalValue *> Symbols, Reach Upwards) {
  SmallVector<const Function *> Carriers;
  ConstantWorklist Worklist;
  for (const GlobalValue *Symbol : Symbols)
    Worklist.add(*Symbol);
  while (const Constant *C = Worklist.next()) {
    const auto *G = dyn_cast<GlobalValue>(C);
    if (G && !G->isDeclaration()) {
      const auto *F = dyn_cast<Function>(G);
      if (F)
        Carriers.push_back(F);
      const bool IsAlwaysEmitted = F && !F->isDiscardableIfUnused();
      if (isMutableVariable(*G) || (F && F->hasFnAttribute(Attribute::NoInline)) ||
          (IsAlwaysEmitted && Upwards == Reach::FirstEmittedCallers))
        continue;
    }
    Worklist.addUsers(*C);
  }
  return Carriers;
}

} // namespace

FragileCode::FragileCode(const Hazards &Found) {
  SmallVector<const Function *> Roots = findCarriers(Found.Symbols, Reach::FirstEmittedCallers);
  Roots.append(findCarriers(Found.ForbiddenCallees, Reach::AllCallers));
  for (const GlobalValue *Template : Found.ExternTemplates)
    Roots.push_back(cast<Function>(Template));

  ConstantWorklist Worklist;
  for (const Function *F : Roots) {
    Carriers.insert(F->getName());
    Worklist.add(*F);
  }
  while (const Constant *C = Worklist.next()) {
    if (const auto *F = dyn_cast<Function>(C)) {
      Region.insert(F->getName());
      for (const Instruction &I : instructions(F))
        Worklist.addOperands(I);
    } else if (!isMutableVariable(*C)) {
      Worklist.addOperands(*C);
    }
  }
}

bool FragileCode::contains(const CallBase &Site) const {
  const Function &Callee = *Site.getCalledFunction();
  // LLVM inlines the last call of a local function even if that is large. So the calls that remain
  // outside the region can change its decisions inside.
  const StringSet<> &Callees = Callee.hasLocalLinkage() ? Region : Carriers;
  return Region.contains(Site.getCaller()->getName()) || Callees.contains(Callee.getName());
}

} // namespace rlopt::inlining
