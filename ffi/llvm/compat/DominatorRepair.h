// Works around a crash in LLVM 22's MLInlineAdvisor.
//
// After a call is inlined, LLVM 22 updates the caller's dominator tree edge by edge. If the call
// was an invoke and the callee resumes an exception, the inliner splits the landing pad, and the
// update misses that new edge. The tree is then wrong, and a later update may follow a null
// pointer. LLVM 19 computes the tree anew and needs no repair.

#ifndef RLOPT_LLVM_COMPAT_DOMINATORREPAIR_H
#define RLOPT_LLVM_COMPAT_DOMINATORREPAIR_H

#include "llvm/ADT/SetVector.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Support/GenericDomTreeConstruction.h"

namespace rlopt::compat {

class DominatorRepair {
public:
  // Notes the edges around the call site. This must happen before the site is inlined.
  explicit DominatorRepair(llvm::CallBase &Site) {
    auto *Invoke = llvm::dyn_cast<llvm::InvokeInst>(&Site);
    if (!Invoke || LLVM_VERSION_MAJOR < 22)
      return;
    LandingPad = Invoke->getUnwindDest();
    OldTerminator = LandingPad->getTerminator();
    for (llvm::BasicBlock *From : {Site.getParent(), LandingPad})
      for (llvm::BasicBlock *To : llvm::successors(From))
        OldEdges.insert({From, To});
  }

  // Recomputes the caller's tree if the landing pad was split. This must happen after the site is
  // inlined and before LLVM's own update. That update deletes the edges that are gone, so the tree
  // is computed for a graph that still has them.
  void apply(llvm::FunctionAnalysisManager &FAM) const {
    if (!LandingPad || LandingPad->getTerminator() == OldTerminator)
      return;
    llvm::SmallVector<llvm::DominatorTree::UpdateType> RestoredEdges;
    for (auto [From, To] : OldEdges)
      if (!llvm::is_contained(llvm::successors(From), To))
        RestoredEdges.emplace_back(llvm::DominatorTree::Insert, From, To);

    using Builder = llvm::DomTreeBuilder::SemiNCAInfo<llvm::DomTreeBuilder::BBDomTree>;
    llvm::GraphDiff<llvm::BasicBlock *> Unused, Graph(RestoredEdges);
    Builder::BatchUpdateInfo View(Unused, &Graph);
    auto &Tree = FAM.getResult<llvm::DominatorTreeAnalysis>(*LandingPad->getParent());
    Builder::CalculateFromScratch(Tree, &View);
  }

private:
  llvm::BasicBlock *LandingPad = nullptr;
  const llvm::Instruction *OldTerminator = nullptr;
  llvm::SmallSetVector<std::pair<llvm::BasicBlock *, llvm::BasicBlock *>, 4> OldEdges;
};

} // namespace rlopt::compat

#endif
