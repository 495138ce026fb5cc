// The entry point: the plugin's options, and its place in the pass pipeline.

#include "InlineAdvisor.h"

#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Support/CommandLine.h"

using namespace llvm;
using namespace rlopt;

namespace {

cl::opt<std::string> ModelPath("rlopt-model", cl::value_desc("file"),
                               cl::desc("The inlining policy (default: the shipped one)"));
cl::opt<std::string> RecordPath("rlopt-record", cl::value_desc("path"),
                                cl::desc("Record the episode in this file, or under this folder"));
cl::opt<uint64_t> Seed("rlopt-sample", cl::value_desc("seed"),
                       cl::desc("Draw decisions from the policy instead of taking the likeliest"));
cl::opt<bool> Heuristic("rlopt-heuristic", cl::desc("Make LLVM's own decisions, to record them"));

// The advisor's factory is a plain function that gets no ModuleAnalysisManager. A pipeline is
// built and run on one thread, so the one that was last registered there is the right one.
thread_local ModuleAnalysisManager *Analyses = nullptr;

// Loaded once for all threads. Null after an error, which fails the compilation.
const Policy *policyFor(Module &M) {
  static const Policy Loaded(ModelPath.getNumOccurrences() ? std::optional(ModelPath.getValue())
                                                           : std::nullopt);
  if (Loaded.error().empty())
    return &Loaded;
  M.getContext().emitError(Loaded.error());
  return nullptr;
}

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
                             InlineContext IC) {
  AdvisorOptions Options{Heuristic ? nullptr : policyFor(M), RecordPath, std::nullopt};
  if (Seed.getNumOccurrences())
    Options.Seed = Seed;
  // The pipeline cannot be stopped from here; after an error its result is thrown away.
  if (!Heuristic && !Options.Model)
    return new DefaultInlineAdvisor(M, FAM, Params, IC);
  return new PolicyAdvisor(M, *Analyses, Params, Options);
}

// -O0 has no inliner, but a bad model should not wait for the first optimized build to be found.
struct CheckPolicyPass : PassInfoMixin<CheckPolicyPass> {
  PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    policyFor(M);
    return PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
};

void registerCallbacks(PassBuilder &PB) {
  PB.registerAnalysisRegistrationCallback([](ModuleAnalysisManager &MAM) {
    Analyses = &MAM;
    MAM.registerPass([] { return PluginInlineAdvisorAnalysis(createAdvisor); });
  });
  PB.registerPipelineStartEPCallback([](ModulePassManager &MPM, OptimizationLevel Level) {
    if (Level == OptimizationLevel::O0 && !Heuristic)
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
  return Info;
}
