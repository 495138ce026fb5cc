#include "inlining/ResumedLink.h"
#include "core/PassList.h"
#include "inlining/LinkInliner.h"
#include "inlining/LinkModules.h"
#include "inlining/OutsideUsers.h"

#include "llvm/Transforms/IPO/ElimAvailExtern.h"
#include "llvm/Transforms/IPO/Inliner.h"

using namespace llvm;

namespace rlopt::inlining {
namespace {

OptimizationLevel levelWithThreshold(int Threshold) {
  for (const OptimizationLevel Level :
       {OptimizationLevel::O3, OptimizationLevel::Os, OptimizationLevel::Oz})
    if (getInlineParams(Level.getSpeedupLevel(), Level.getSizeLevel()).DefaultThreshold ==
        Threshold)
      return Level;
  return OptimizationLevel::O2;
}

// The linker collects a function once no call of it is left, whichever module defines it. If only
// this module uses it, its bytes depend on this module's decisions. So this module's object gets
// the function if it still calls it, and only then.
struct AdoptCalleesPass : PassInfoMixin<AdoptCalleesPass> {
  PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    const OutsideUsers Outside(M, Stage::ThinLink);
    for (Function &F : M)
      if (!F.isDeclaration() && !F.hasLocalLinkage() && Outside.of(F) == 0)
        F.setLinkage(GlobalValue::LinkOnceODRLinkage);
    return PreservedAnalyses::none();
  }
};

// Returns the passes of the link, from its inliner on.
ModulePassManager restOfLink(PassBuilder &PB, const LinkModule &Saved) {
  const OptimizationLevel Level = levelWithThreshold(Saved.Threshold);
  ModulePassManager Pipeline;
  if (Saved.Where == Stage::FullLink)
    Pipeline = PB.buildLTODefaultPipeline(Level, nullptr);
  else if (Saved.Where == Stage::ThinLink)
    Pipeline = PB.buildThinLTODefaultPipeline(Level, nullptr);
  else
    Pipeline = PB.buildPerModuleDefaultPipeline(Level);
  auto &Passes = passesOf(Pipeline);
  Passes.erase(Passes.begin(), std::min(findPass<LinkInlinerPass>(Pipeline),
                                        findPass<ModuleInlinerWrapperPass>(Pipeline)));
  if (Saved.Where == Stage::ThinLink) {
    ModulePassManager Adoption;
    Adoption.addPass(AdoptCalleesPass());
    Passes.insert(findPass<EliminateAvailableExternallyPass>(Pipeline),
                  std::move(passesOf(Adoption).front()));
  }
  return Pipeline;
}

// This runs first in clang's pipeline, and then has all of clang's passes skipped.
struct ResumeLinkPass : PassInfoMixin<ResumeLinkPass> {
  explicit ResumeLinkPass(PassBuilder &PB) : PB(PB) {}

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &MAM) {
    const std::optional<LinkModule> Saved = readLinkModule(M);
    if (!Saved)
      return PreservedAnalyses::all();
    restOfLink(PB, *Saved).run(M, MAM);
    PB.getPassInstrumentationCallbacks()->registerShouldRunOptionalPassCallback(
        [](StringRef, Any) { return false; });
    return PreservedAnalyses::none();
  }

  PassBuilder &PB;
};

} // namespace

void resumeLinkModules(PassBuilder &PB) {
  PB.registerPipelineStartEPCallback(
      [&PB](ModulePassManager &MPM, OptimizationLevel) { MPM.addPass(ResumeLinkPass(PB)); });
}

} // namespace rlopt::inlining
