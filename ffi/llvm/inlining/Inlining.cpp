// Puts the inlining advisor into the optimizer's pipeline.

#include "core/Batch.h"
#include "core/Errors.h"
#include "core/InputDigest.h"
#include "core/Options.h"
#include "core/Pipeline.h"
#include "core/Problem.h"
#include "core/Targets.h"
#include "inlining/LinkInliner.h"
#include "inlining/LinkModules.h"
#include "inlining/PolicyAdvisor.h"
#include "inlining/PolicyRunner.h"
#include "inlining/ResumedLink.h"
#include "inlining/TwinMerging.h"

#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

#include <mutex>

using namespace llvm;

namespace rlopt::inlining {
namespace {

// LLVM creates the advisor through a plain function, which is not given the ModuleAnalysisManager.
// A pipeline is built and run on one thread, so the manager that was last registered on this thread
// is the right one.
thread_local ModuleAnalysisManager *CurrentAnalyses = nullptr;

bool usesPolicy() { return !options::KeepInliner && !options::Heuristic; }

void warnIfNothingIsHot(const Module &M) {
  static std::once_flag Once;
  if (options::KeepHot && !M.getProfileSummary(/*IsCS=*/false))
    std::call_once(Once, printWarning,
                   "--keep-hot has no effect without a profile: compile with -fprofile-use");
}

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
                             InlineContext IC) {
  // The early inliner runs before a profile's instrumentation. With other decisions there, the
  // code would no longer match its profile.
  if (IC.Pass == InlinePass::EarlyInliner)
    return new DefaultInlineAdvisor(M, FAM, Params, IC);

  // The first inlining decision comes next, so this is the last point that all rollouts share.
  if (applyCarriedOptions().empty() && Batch::isRequested() && !isBatchClaimed())
    Batch().forkCompilations();

  // Every optimizing pipeline has an inliner, including those of the linker, so this is where the
  // configuration of all problems is checked. An error cannot stop the pipeline from here, but the
  // compiler throws away its result.
  const bool IsUsable = checkConfiguration(M.getContext());
  InlineAdvisor *Advisor;
  // Before a link that optimizes, a callee's other callers are still unknown. So the policy waits
  // for that link, and a build whose link lacks the plugin gets LLVM's own code.
  const Stage Where = stageOf(IC);
  CurrentPipeline = {Where == Stage::BeforeLink, std::nullopt};
  const bool MayDecide = IsUsable && !isTargetLeftToLLVM(M) && Where != Stage::BeforeLink;
  if (MayDecide && !options::SaveLinkModules.empty())
    saveLinkModules(M, Where, Params);
  if (!MayDecide || options::KeepInliner) {
    Advisor = new DefaultInlineAdvisor(M, FAM, Params, IC);
  } else {
    warnIfNothingIsHot(M);
    const Policy *Model = usesPolicy() ? &inliningPolicy() : nullptr;
    Advisor = new PolicyAdvisor(M, *CurrentAnalyses, FAM, Params, Where, Model);
  }
  // By now every model is loaded.
  if (IC.LTOPhase == ThinOrFullLTOPhase::ThinLTOPreLink) {
    openPack(M.getContext());
    addInputDigest(M);
  }
  return Advisor;
}

struct InliningProblem final : Problem {
  void registerCallbacks(PassBuilder &PB) const override {
    PB.registerAnalysisRegistrationCallback([](ModuleAnalysisManager &MAM) {
      CurrentAnalyses = &MAM;
      MAM.registerPass([] { return PluginInlineAdvisorAnalysis(createAdvisor); });
    });
    mergeTwinsInThinLTO(PB);
    replaceInlinerOfFullLTO(PB);
    resumeLinkModules(PB);
  }

  bool checkPolicies(LLVMContext &Context) const override {
    return !usesPolicy() || inliningPolicy().check(Context);
  }
};

} // namespace

const Problem &problem() {
  static const InliningProblem Instance;
  return Instance;
}

} // namespace rlopt::inlining
