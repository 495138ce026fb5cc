// The plugin's entry point, which gives each problem of the registry its place in the compiler.

#include "compat/PassPlugin.h"
#include "core/Deduplication.h"
#include "core/Options.h"
#include "core/Problem.h"

#include "rlopt.h"

#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

namespace rlopt {
namespace {

// No policy is asked anything at -O0, but a bad model should be reported there too, and not wait
// for the first optimized build.
struct CheckConfigurationPass : PassInfoMixin<CheckConfigurationPass> {
  PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    checkConfiguration(M.getContext());
    return PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
};

void registerCallbacks(PassBuilder &PB) {
  // A wrong option is reported later, when there is a module to report it on.
  applyCarriedOptions();
  for (const Problem *P : registeredProblems())
    P->registerCallbacks(PB);
  PB.registerPipelineStartEPCallback([](ModulePassManager &MPM, OptimizationLevel Level) {
    if (Level == OptimizationLevel::O0)
      MPM.addPass(CheckConfigurationPass());
  });
}

} // namespace
} // namespace rlopt

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT PassPluginLibraryInfo llvmGetPassPluginInfo() {
  PassPluginLibraryInfo Info{};
  Info.APIVersion = LLVM_PLUGIN_API_VERSION;
  Info.PluginName = "rlopt";
  Info.PluginVersion = rlopt_version();
  Info.RegisterPassBuilderCallbacks = rlopt::registerCallbacks;
  rlopt::compat::callBeforeCodeGen<rlopt::dropRepeatedFunctions>(Info);
  return Info;
}
