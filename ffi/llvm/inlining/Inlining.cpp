// Puts the inlining advisor into the optimizer's pipeline.

#include "core/Batch.h"
#include "core/Options.h"
#include "core/Problem.h"
#include "inlining/PolicyAdvisor.h"
#include "inlining/PolicyRunner.h"

#include "llvm/Analysis/NoInferenceModelRunner.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

namespace rlopt::inlining {
namespace {

// LLVM creates the advisor through a plain function, which is not given the ModuleAnalysisManager.
// A pipeline is built and run on one thread, so the manager that was last registered on this thread
// is the right one.
thread_local ModuleAnalysisManager *CurrentAnalyses = nullptr;

bool usesPolicy() { return !options::KeepInliner && !options::Heuristic; }

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
                             InlineContext IC) {
  // The early inliner runs before a profile's instrumentation. With other decisions there, the
  // code would no longer match its profile.
  if (IC.Pass == InlinePass::EarlyInliner)
    return new DefaultInlineAdvisor(M, FAM, Params, IC);

  // The first inlining decision comes next, so this is the last point that all rollouts share.
  if (applySelectorOptions().empty() && Batch::isRequested() && !isBatchClaimed())
    Batch().forkCompilations();

  // Every optimizing pipeline has an inliner, including those of the linker, so this is where the
  // configuration of all problems is checked. An error cannot stop the pipeline from here, but the
  // compiler throws away its result.
  if (!checkConfiguration(M.getContext()) || options::KeepInliner)
    return new DefaultInlineAdvisor(M, FAM, Params, IC);

  std::unique_ptr<MLModelRunner> Runner;
  if (usesPolicy())
    Runner = std::make_unique<PolicyRunner>(M.getContext(), inliningPolicy());
  else
    Runner = std::make_unique<NoInferenceModelRunner>(M.getContext(), featureTensors());
  return new PolicyAdvisor(M, *CurrentAnalyses, Params, std::move(Runner));
}

struct InliningProblem final : Problem {
  void registerCallbacks(PassBuilder &PB) const override {
    PB.registerAnalysisRegistrationCallback([](ModuleAnalysisManager &MAM) {
      CurrentAnalyses = &MAM;
      MAM.registerPass([] { return PluginInlineAdvisorAnalysis(createAdvisor); });
    });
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
