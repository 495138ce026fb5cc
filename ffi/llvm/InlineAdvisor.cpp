#include "InlineAdvisor.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/Module.h"

using namespace llvm;
using namespace rlopt;

PolicyAdvisor::PolicyAdvisor(Module &M, ModuleAnalysisManager &MAM, InlineParams Params,
                             const AdvisorOptions &Options)
    : MLInlineAdvisor(
          M, MAM,
          [&](const std::vector<TensorSpec> &) {
            return std::make_unique<PolicyRunner>(M.getContext(), Options.Model, Options.Seed);
          },
          [this](CallBase &Site) { return heuristicInlines(Site); }),
      Params(Params), Profile(MAM.getResult<ProfileSummaryAnalysis>(M)), HasPolicy(Options.Model) {
  if (!Options.RecordPath.empty())
    Episode.emplace(M, Options.RecordPath);
}

std::unique_ptr<MLInlineAdvice> PolicyAdvisor::getAdviceFromModel(CallBase &Site,
                                                                  OptimizationRemarkEmitter &ORE) {
  const bool Default = heuristicInlines(Site);
  Features.extract(Site, Default, getIRSize(*Site.getCaller()), *ModelRunner);
  const bool Inline = HasPolicy ? ModelRunner->evaluate<int64_t>() : Default;
  Features.noteDecision(*Site.getCalledFunction(), Inline);
  if (Episode)
    Episode->record(Site, *ModelRunner, Inline);
  return std::make_unique<MLInlineAdvice>(this, Site, ORE, Inline);
}

// Asks the cost model, not DefaultInlineAdvisor, whose remarks would report decisions never taken.
bool PolicyAdvisor::heuristicInlines(CallBase &Site) {
  auto Assumptions = [&](Function &F) -> AssumptionCache & {
    return FAM.getResult<AssumptionAnalysis>(F);
  };
  auto Libraries = [&](Function &F) -> const TargetLibraryInfo & {
    return FAM.getResult<TargetLibraryAnalysis>(F);
  };
  auto Frequencies = [&](Function &F) -> BlockFrequencyInfo & {
    return FAM.getResult<BlockFrequencyAnalysis>(F);
  };
  TargetTransformInfo &Target = FAM.getResult<TargetIRAnalysis>(*Site.getCalledFunction());
  return bool(getInlineCost(Site, Params, Target, Assumptions, Libraries, Frequencies, &Profile));
}
