// Works around a crash in LLVM's MLInlineAdvisor.
//
// After an inlining, LLVM 22 updates the caller's dominator tree edge by edge. If the site was an
// invoke and the callee resumes, the landing pad is split, and that new edge is not among them. The
// tree goes wrong, and now and then an update follows a null pointer.

#ifndef RLOPT_LLVM_DOMINATORS_H
#define RLOPT_LLVM_DOMINATORS_H

#include "llvm/ADT/SetVector.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Support/GenericDomTreeConstruction.h"

namespace rlopt {

class DominatorRepair {
public:
  // Before the site is inlined.
  explicit DominatorRepair(llvm::CallBase &Site) {
    // LLVM 19 computes the tree anew.
    auto *Invoke = llvm::dyn_cast<llvm::InvokeInst>(&Site);
    if (!Invoke || LLVM_VERSION_MAJOR < 22)
      return;
    Pad = Invoke->getUnwindDest();
    PadEnd = Pad->getTerminator();
    for (llvm::BasicBlock *From : {Site.getParent(), Pad})
      for (llvm::BasicBlock *To : llvm::successors(From))
        Edges.insert({From, To});
  }

  // After it is inlined, and before LLVM's update. That will delete the edges that are gone, so the
  // tree must be right for a graph that still has them.
  void apply(llvm::FunctionAnalysisManager &FAM) const {
    if (!Pad || Pad->getTerminator() == PadEnd)
      return;
    llvm::SmallVector<llvm::DominatorTree::UpdateType> Gone;
    for (auto [From, To] : Edges)
      if (!llvm::is_contained(llvm::successors(From), To))
        Gone.emplace_back(llvm::DominatorTree::Insert, From, To);
    using Builder = llvm::DomTreeBuilder::SemiNCAInfo<llvm::DomTreeBuilder::BBDomTree>;
    llvm::GraphDiff<llvm::BasicBlock *> Unused, Graph(Gone);
    Builder::BatchUpdateInfo View(Unused, &Graph);
    Builder::CalculateFromScratch(FAM.getResult<llvm::DominatorTreeAnalysis>(*Pad->getParent()),
                                  &View);
  }

private:
  llvm::BasicBlock *Pad = nullptr;
  const llvm::Instruction *PadEnd = nullptr;
  llvm::SmallSetVector<std::pair<llvm::BasicBlock *, llvm::BasicBlock *>, 4> Edges;
};

} // namespace rlopt

#endif
