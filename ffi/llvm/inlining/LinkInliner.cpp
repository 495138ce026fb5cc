#include "inlining/LinkInliner.h"
#include "core/NumberedNames.h"
#include "core/PassList.h"
#include "core/Targets.h"
#include "inlining/LinkModules.h"
#include "inlining/Protocol.gen.h"
#include "inlining/TwinMerging.h"

#include "llvm/Transforms/IPO/FunctionAttrs.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"
#include "llvm/Transforms/IPO/Inliner.h"
#include "llvm/Transforms/InstCombine/InstCombine.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/GVN.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"

using namespace llvm;

namespace rlopt::inlining {
namespace {

// Cleans up a function after calls were inlined into it. Fragile code stays as LLVM has it.
class CleanUpPass : public PassInfoMixin<CleanUpPass> {
public:
  explicit CleanUpPass(const FragileCode &Fragile) : Fragile(Fragile) {
    Passes.addPass(SROAPass(SROAOptions::ModifyCFG));
    Passes.addPass(EarlyCSEPass(/*UseMemorySSA=*/true));
    Passes.addPass(InstCombinePass());
    Passes.addPass(GVNPass());
    Passes.addPass(
        SimplifyCFGPass(SimplifyCFGOptions().hoistCommonInsts(true).sinkCommonInsts(true)));
  }

  PreservedAnalyses run(Function &F, FunctionAnalysisManager &FAM) {
    return Fragile.contains(F) ? PreservedAnalyses::all() : Passes.run(F, FAM);
  }

private:
  const FragileCode &Fragile;
  FunctionPassManager Passes;
};

ModuleInlinerWrapperPass buildInliner(OptimizationLevel Level, const FragileCode &Fragile) {
  ModuleInlinerWrapperPass Inliner(getInlineParams(Level.getSpeedupLevel(), Level.getSizeLevel()),
                                   /*MandatoryFirst=*/true,
                                   {ThinOrFullLTOPhase::FullLTOPostLink, InlinePass::CGSCCInliner});
  // Every function starts with this mark, and loses it when it changes. Only those are cleaned up.
  using Unchanged = ShouldNotRunFunctionPassesAnalysis;
  Inliner.addModulePass(
      createModuleToFunctionPassAdaptor(RequireAnalysisPass<Unchanged, Function>()));
  Inliner.getPM().addPass(createCGSCCToFunctionPassAdaptor(
      CleanUpPass(Fragile), /*EagerlyInvalidate=*/false, /*NoRerun=*/true));
  Inliner.getPM().addPass(PostOrderFunctionAttrsPass());
  Inliner.addLateModulePass(createModuleToFunctionPassAdaptor(InvalidateAnalysisPass<Unchanged>()));
  return Inliner;
}

} // namespace

PreservedAnalyses LinkInlinerPass::run(Module &M, ModuleAnalysisManager &MAM) {
  if (isTargetLeftToLLVM(M))
    return Stock.run(M, MAM);
  auto &FAM = MAM.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager();
  const FragileCode Fragile(findHazards(M, FAM, /*HasImports=*/false));

  ModulePassManager Passes;
  // A link module was saved after this step.
  if (!readLinkModule(M)) {
    renumberLocalFunctions(M);
    mergeTwins(M, Fragile);
    MAM.invalidate(M, PreservedAnalyses::none());
    Passes.addPass(GlobalDCEPass());
  }
  Passes.addPass(buildInliner(Level, Fragile));
  Passes.run(M, MAM);
  return PreservedAnalyses::none();
}

void replaceInlinerOfFullLTO(PassBuilder &PB) {
  // This extension point is given the whole pipeline, shortly before it is complete.
  PB.registerFullLinkTimeOptimizationLastEPCallback(
      [](ModulePassManager &MPM, OptimizationLevel Level) {
        const auto Inliner = findPass<ModuleInlinerWrapperPass>(MPM);
        if (options::KeepInliner || Inliner == passesOf(MPM).end())
          return;
        ModulePassManager Stock, Replacement;
        passesOf(Stock).push_back(std::move(*Inliner));
        Replacement.addPass(LinkInlinerPass(Level, std::move(Stock)));
        *Inliner = std::move(passesOf(Replacement).front());
      });
}

} // namespace rlopt::inlining
