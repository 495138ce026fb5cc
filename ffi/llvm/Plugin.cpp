// The entry point: the plugin's place in the pass pipeline.

#include "Allocation.h"
#include "Batch.h"
#include "InlineAdvisor.h"
#include "Options.h"
#include "Policy.h"
#include "Study.h"

#include "llvm/Analysis/NoInferenceModelRunner.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#if LLVM_VERSION_MAJOR >= 22
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

using namespace llvm;
using namespace rlopt;

namespace {

// The advisor's factory is a plain function that gets no ModuleAnalysisManager. A pipeline is
// built and run on one thread, so the one that was last registered there is the right one.
thread_local ModuleAnalysisManager *Analyses = nullptr;

// Null if LLVM is to inline; or after an error, which fails the compilation.
std::unique_ptr<MLModelRunner> createRunner(LLVMContext &Context) {
  if (const std::string &Failure = options::applySelector(); !Failure.empty()) {
    Context.emitError(Failure);
    return nullptr;
  }
  // The rollouts of a study get their policies later.
  if (options::Batch.empty())
    allocation::check(Context);
  if (options::KeepInliner)
    return nullptr;
  if (options::Heuristic)
    return std::make_unique<NoInferenceModelRunner>(Context, featureSpecs());
  return createPolicyRunner(Context);
}

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
                             InlineContext IC) {
  // This one runs before instrumentation. Other decisions there would not match the profile.
  if (IC.Pass == InlinePass::EarlyInliner)
    return new DefaultInlineAdvisor(M, FAM, Params, IC);
  if (options::applySelector().empty() && !options::Batch.empty() && !options::isStudy())
    batch::forkRollouts(options::Batch);
  if (auto Runner = createRunner(M.getContext()))
    return new PolicyAdvisor(M, *Analyses, Params, std::move(Runner));
  // The pipeline cannot be stopped from here; after an error its result is thrown away.
  return new DefaultInlineAdvisor(M, FAM, Params, IC);
}

// -O0 has no inliner, but a bad model should not wait for the first optimized build to be found.
struct CheckPolicyPass : PassInfoMixin<CheckPolicyPass> {
  PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    createRunner(M.getContext());
    return PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
};

// A module with no function to allocate has a record too.
struct StartStudyPass : PassInfoMixin<StartStudyPass> {
  PreservedAnalyses run(Module &, ModuleAnalysisManager &) {
    Study::get();
    return PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
};

void registerCallbacks(PassBuilder &PB) {
  // A wrong option is reported later, when there is a module to report it on.
  if (options::applySelector().empty())
    allocation::install();
  if (options::isStudy())
    PB.registerOptimizerLastEPCallback(
        [](ModulePassManager &MPM, auto...) { MPM.addPass(StartStudyPass()); });
  PB.registerAnalysisRegistrationCallback([](ModuleAnalysisManager &MAM) {
    Analyses = &MAM;
    MAM.registerPass([] { return PluginInlineAdvisorAnalysis(createAdvisor); });
  });
  PB.registerPipelineStartEPCallback([](ModulePassManager &MPM, OptimizationLevel Level) {
    if (Level == OptimizationLevel::O0)
      MPM.addPass(CheckPolicyPass());
  });
}

} // namespace

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT PassPluginLibraryInfo llvmGetPassPluginInfo() {
  PassPluginLibraryInfo Info{};
  Info.APIVersion = LLVM_PLUGIN_API_VERSION;
  Info.PluginName = "rlopt";
  Info.PluginVersion = rlopt_version();
  Info.RegisterPassBuilderCallbacks = registerCallbacks;
#if LLVM_VERSION_MAJOR >= 22
  Info.PreCodeGenCallback = [](Module &M, TargetMachine &, CodeGenFileType, raw_pwrite_stream &) {
    batch::dropSeenFunctions(M);
    return false;
  };
#endif
  return Info;
}
