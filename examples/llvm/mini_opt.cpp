// A small `opt` that has a policy linked in: mini_opt MODEL INPUT.ll > OUTPUT.ll
// docs/embedding.md explains it, and how to build it.

#include "rlopt.hpp"
#include "rlopt_llvm.hpp"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/SourceMgr.h"

using namespace llvm;

namespace {

// The advisor's factory is a plain function, so what it needs is global.
rlopt::Model Policy;
ModuleAnalysisManager *Analyses;
ExitOnError OrExit("error: ");

// LLVM's advisor under the simple guard: the policy is asked only where the heuristic says no.
struct Advisor final : MLInlineAdvisor {
  using MLInlineAdvisor::MLInlineAdvisor;

  std::unique_ptr<MLInlineAdvice> getAdviceFromModel(CallBase &Site,
                                                     OptimizationRemarkEmitter &ORE) override {
    if (GetDefaultAdvice(Site))
      return std::make_unique<MLInlineAdvice>(this, Site, ORE, true);
    return MLInlineAdvisor::getAdviceFromModel(Site, ORE);
  }
};

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
                             InlineContext) {
  auto CreateRunner = [&](const std::vector<TensorSpec> &Features) {
    return OrExit(
        rlopt::ModelRunner::create(M.getContext(), Policy.get(), Features, InlineDecisionSpec));
  };
  auto Heuristic = [&FAM, Params](CallBase &Site) {
    auto Assumptions = [&](Function &F) -> auto & { return FAM.getResult<AssumptionAnalysis>(F); };
    auto Libraries = [&](Function &F) -> auto & { return FAM.getResult<TargetLibraryAnalysis>(F); };
    auto &Target = FAM.getResult<TargetIRAnalysis>(*Site.getCalledFunction());
    return bool(getInlineCost(Site, Params, Target, Assumptions, Libraries));
  };
#if LLVM_VERSION_MAJOR >= 22
  return new Advisor(M, *Analyses, CreateRunner, Heuristic);
#else
  return new Advisor(M, *Analyses, CreateRunner(FeatureMap), Heuristic);
#endif
}

} // namespace

int main(int Argc, char **Argv) {
  if (Argc != 3) {
    errs() << "usage: mini_opt MODEL INPUT\n";
    return 2;
  }
  if (const rlopt::Status Status = Policy.open(Argv[1]); !Status.ok()) {
    errs() << "error: " << Argv[1] << ": " << Status.message() << "\n";
    return 1;
  }
  LLVMContext Context;
  SMDiagnostic Failure;
  const std::unique_ptr<Module> M = parseIRFile(Argv[2], Failure, Context);
  if (!M) {
    Failure.print("mini_opt", errs());
    return 1;
  }

  LoopAnalysisManager LAM;
  FunctionAnalysisManager FAM;
  CGSCCAnalysisManager CGAM;
  ModuleAnalysisManager MAM;
  Analyses = &MAM;
  MAM.registerPass([] { return PluginInlineAdvisorAnalysis(createAdvisor); });
  PassBuilder Builder;
  Builder.registerModuleAnalyses(MAM);
  Builder.registerCGSCCAnalyses(CGAM);
  Builder.registerFunctionAnalyses(FAM);
  Builder.registerLoopAnalyses(LAM);
  Builder.crossRegisterProxies(LAM, FAM, CGAM, MAM);
  Builder.buildPerModuleDefaultPipeline(OptimizationLevel::Oz).run(*M, MAM);
  outs() << *M;
}
