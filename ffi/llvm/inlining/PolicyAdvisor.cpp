#include "inlining/PolicyAdvisor.h"
#include "core/Deduplication.h"
#include "inlining/Advice.h"
#include "inlining/PolicyRunner.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace rlopt::inlining {

PolicyAdvisor::PolicyAdvisor(Module &M, ModuleAnalysisManager &MAM, InlineParams Params,
                             std::unique_ptr<MLModelRunner> Runner)
    : MLInlineAdvisor(M, MAM, compat::runnerArgument(Runner),
                      [this](CallBase &Site) { return heuristicInlines(Site); }),
      Params(Params), Profile(MAM.getResult<ProfileSummaryAnalysis>(M)),
      TunedRules(findRules(M, Params.DefaultThreshold)),
      GrowthGuard(guardKind(), moduleSize(), options::Growth) {
  if (!options::Record.empty())
    Recording.emplace(M);
}

PolicyAdvisor::~PolicyAdvisor() {
  // A rollout that ends early still needs its own episode, so that is saved first.
  Recording.reset();
  exitIfRepeatedRollout(AppliedDecisions);
}

protocol::GuardKind PolicyAdvisor::guardKind() const {
  // The effect of tuned decisions has been measured, so they need no guard.
  if (TunedRules && !options::GuardTuned)
    return protocol::GuardKind::None;
  return options::Guard;
}

int64_t PolicyAdvisor::moduleSize() const {
  int64_t Instructions = 0;
  for (Function &F : M)
    if (!F.isDeclarationForLinker())
      Instructions += getIRSize(F);
  return Instructions;
}

std::unique_ptr<MLInlineAdvice> PolicyAdvisor::getAdviceFromModel(CallBase &Site,
                                                                  OptimizationRemarkEmitter &ORE) {
  const SiteFeatures Features =
      Extractor.extract(Site, heuristicInlines(Site), getIRSize(*Site.getCaller()));
  Features.store(*ModelRunner);

  const Decision Made = decide(Site, Features);
  if (Made.Source != DecidedBy::ObviousSite)
    AppliedDecisions += Made.Inline ? '1' : '0';
  Extractor.noteDecision(*Site.getCalledFunction(), Made.Inline);
  if (Recording)
    Recording->add(Site, *ModelRunner, Made);
  return std::make_unique<Advice>(this, FAM, Site, ORE, Made);
}

std::unique_ptr<MLInlineAdvice> PolicyAdvisor::getMandatoryAdviceImpl(CallBase &Site) {
  return std::make_unique<Advice>(this, FAM, Site, getCallerORE(Site),
                                  Decision{true, DecidedBy::Attribute});
}

Decision PolicyAdvisor::decide(CallBase &Site, const SiteFeatures &Features) {
  // The rules count the sites as they come, so they must see the obvious ones too.
  const std::optional<bool> Rule = TunedRules ? TunedRules->next(Site) : std::nullopt;
  if (GrowthGuard.isObvious(Features))
    return {true, DecidedBy::ObviousSite};

  const Decision Proposal = propose(Site, Features, Rule);
  const bool OverrulesLLVM = Proposal.Inline && !Features.inlining_default;
  if (OverrulesLLVM && !GrowthGuard.tryCharge(Features))
    return {false, DecidedBy::GuardRefusal};
  return Proposal;
}

Decision PolicyAdvisor::propose(CallBase &Site, const SiteFeatures &Features,
                                std::optional<bool> Rule) {
  if (const std::optional<bool> Replayed = Replay.next())
    return {*Replayed, DecidedBy::Replay};

  // In a tuned module the policy is never asked, and the sites without a rule are left to LLVM.
  const bool IsLeftToLLVM = TunedRules ? !Rule : bool(options::Heuristic);
  if (IsLeftToLLVM || (options::KeepHot && isHot(*Site.getCaller())))
    return {bool(Features.inlining_default), DecidedBy::Heuristic};
  if (Rule)
    return {*Rule, DecidedBy::Rule};
  return {policyInlines(), DecidedBy::Policy};
}

bool PolicyAdvisor::policyInlines() {
  Expected<size_t> Action = Sampler.choose(ModelRunner->evaluate<Logits>());
  if (!Action) {
    M.getContext().emitError("rlopt: the policy made no decision: " + toString(Action.takeError()));
    return false;
  }
  return *Action == 1;
}

// A function is hot if the profile says so of its entry count, its calls or any of its blocks.
// Inlining changes those, so the first answer for each caller is kept.
bool PolicyAdvisor::isHot(Function &Caller) {
  if (!Profile.hasProfileSummary())
    return false;
  auto [Entry, IsNew] = HotCallers.try_emplace(Caller.getName());
  if (IsNew)
    Entry->second =
        Profile.isFunctionHotInCallGraph(&Caller, FAM.getResult<BlockFrequencyAnalysis>(Caller));
  return Entry->second;
}

// This asks LLVM's cost model directly. DefaultInlineAdvisor would give the same answer, but it
// would also emit remarks about decisions that are never applied.
bool PolicyAdvisor::heuristicInlines(CallBase &Site) {
  auto GetAssumptions = [&](Function &F) -> AssumptionCache & {
    return FAM.getResult<AssumptionAnalysis>(F);
  };
  auto GetTLI = [&](Function &F) -> const TargetLibraryInfo & {
    return FAM.getResult<TargetLibraryAnalysis>(F);
  };
  auto GetBFI = [&](Function &F) -> BlockFrequencyInfo & {
    return FAM.getResult<BlockFrequencyAnalysis>(F);
  };
  TargetTransformInfo &TTI = FAM.getResult<TargetIRAnalysis>(*Site.getCalledFunction());
  return bool(getInlineCost(Site, Params, TTI, GetAssumptions, GetTLI, GetBFI, &Profile));
}

} // namespace rlopt::inlining
