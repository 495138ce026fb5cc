#include "inlining/PolicyAdvisor.h"
#include "core/Deduplication.h"
#include "core/Errors.h"
#include "core/Pipeline.h"
#include "inlining/Advice.h"
#include "inlining/LinkModules.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace rlopt::inlining {

// A ThinLTO corpus holds the modules as the linker sees them, but clang compiles those.
static bool hasImports(Stage Where) {
  const cl::Option *IsImported = cl::getRegisteredOptions().lookup("thinlto-assume-merged");
  return Where == Stage::ThinLink || (IsImported && IsImported->getNumOccurrences());
}

PolicyAdvisor::PolicyAdvisor(Module &M, ModuleAnalysisManager &MAM, FunctionAnalysisManager &FAM,
                             InlineParams Params, Stage Where, const Policy *Model)
    : InlineAdvisor(M, FAM), Params(Params), Profile(MAM.getResult<ProfileSummaryAnalysis>(M)),
      State(M, FAM, MAM.getResult<LazyCallGraphAnalysis>(M)), Folding(M), OfTwins(Folding),
      Outside(M, Where), Extractor(FAM, State, Where, Folding, Outside),
      Fragile(findHazards(M, FAM, hasImports(Where))),
      TunedRules(findRules(M, [&] { return keyAtInliner(M, Where, Params); })),
      GrowthGuard(options::Guard, moduleSize(), options::Growth) {
  CurrentPipeline.TunedRules = TunedRules;
  if (Model)
    Runner.emplace(*Model);
  if (!options::Record.empty())
    Recording.emplace(M, Folding);
}

PolicyAdvisor::~PolicyAdvisor() {
  // A rollout that ends early still needs its own episode, so that is saved first.
  Recording.reset();
  exitIfRepeatedRollout(AppliedDecisions);
}

bool PolicyAdvisor::isTuned(const CallBase &Site) const {
  return TunedRules && TunedRules->holdForCallsOf(symbolId(*Site.getCalledFunction()));
}

// The effect of tuned decisions has been measured, so they need no guard.
bool PolicyAdvisor::isGuarded(const CallBase &Site) const {
  return options::GuardTuned || !isTuned(Site);
}

int64_t PolicyAdvisor::moduleSize() {
  int64_t Instructions = 0;
  for (Function &F : M)
    if (!F.isDeclarationForLinker())
      Instructions += State.counts(F).Instructions;
  return Instructions;
}

std::unique_ptr<InlineAdvice> PolicyAdvisor::getAdviceImpl(CallBase &Site) {
  OptimizationRemarkEmitter &ORE = getCallerORE(Site);
  const MandatoryInliningKind Kind = getMandatoryKind(Site, FAM, ORE);
  if (Kind == MandatoryInliningKind::Never || Site.getCaller() == Site.getCalledFunction() ||
      !State.isReachable(*Site.getParent()))
    return getMandatoryAdvice(Site, /*Inline=*/false);
  if (Kind == MandatoryInliningKind::Always)
    return getMandatoryAdvice(Site, /*Inline=*/true);

  // This bounds the harm that a policy without a guard can do.
  const bool IsFragile = Fragile.contains(Site);
  if (State.hasDoubled() && !IsFragile)
    return getMandatoryAdvice(Site, /*Inline=*/false);

  SiteFeatures Features = Extractor.extract(Site);
  Features.inlining_default = heuristicInlines(Site);
  // Most sites are settled without a policy, and a build need not wait for their costs. Ids count
  // only the sites that can be inlined, which the costs tell.
  const std::optional<Decision> Forced = forcedDecision(Site, Features, IsFragile);
  if ((!Forced || Recording || TunedRules) && !Extractor.addCosts(Site, Features)) {
    // This counts as kept, as it does when the costs are skipped.
    Extractor.noteDecision(Site, Features, /*Inline=*/false);
    return getMandatoryAdvice(Site, /*Inline=*/false);
  }

  const Decision Made = decide(Site, Features, Forced);
  if (!Made.isForced())
    AppliedDecisions += Made.Inline ? '1' : '0';
  Extractor.noteDecision(Site, Features, Made.Inline);
  if (Recording)
    Recording->add(Site, Features, Made);
  return std::make_unique<Advice>(this, State, Site, ORE, Made);
}

std::unique_ptr<InlineAdvice> PolicyAdvisor::getMandatoryAdvice(CallBase &Site, bool Inline) {
  OptimizationRemarkEmitter &ORE = getCallerORE(Site);
  if (!Inline || !State.isReachable(*Site.getParent()))
    return std::make_unique<InlineAdvice>(this, Site, ORE, /*IsInliningRecommended=*/false);
  return std::make_unique<Advice>(this, State, Site, ORE, Decision{true, DecidedBy::Attribute});
}

std::optional<Decision> PolicyAdvisor::forcedDecision(const CallBase &Site,
                                                      const SiteFeatures &Features,
                                                      bool IsFragile) const {
  if (IsFragile)
    return Decision{bool(Features.inlining_default), DecidedBy::FragileCode};
  if (!isGuarded(Site))
    return std::nullopt;
  if (GrowthGuard.isObvious(Features) || GrowthGuard.isUnpredictable(Features))
    return Decision{bool(Features.inlining_default), DecidedBy::GuardedSite};
  if (GrowthGuard.isOversized(Features))
    return Decision{false, DecidedBy::OversizedSite};
  return std::nullopt;
}

Decision PolicyAdvisor::decide(CallBase &Site, const SiteFeatures &Features,
                               std::optional<Decision> Forced) {
  // These two count the sites as they come, so they must see the forced ones too.
  const uint64_t SiteId = TunedRules || !Reversed.empty() ? Sites.next(Site) : 0;
  std::optional<bool> *const Shared = OfTwins.next(Site);
  if (Forced && Forced->Source == DecidedBy::FragileCode)
    return *Forced;

  const std::optional<bool> Precedent = Shared ? *Shared : std::nullopt;
  Decision Made = Forced ? *Forced : propose(Site, Features, SiteId, Precedent);
  // The first of several twins has been charged for all. A trial's many reversals would leave
  // nothing for the decisions that it is meant to keep.
  const bool MustBeCharged = Made.Inline && !Features.inlining_default && Precedent != true &&
                             Made.Source != DecidedBy::Reversal && isGuarded(Site);
  if (MustBeCharged && !GrowthGuard.tryCharge(Features))
    Made = {false, DecidedBy::GuardRefusal};
  if (Shared && !Precedent)
    *Shared = Made.Inline;
  return Made;
}

Decision PolicyAdvisor::propose(CallBase &Site, const SiteFeatures &Features, uint64_t SiteId,
                                std::optional<bool> Precedent) {
  if (const std::optional<bool> Replayed = Replay.next())
    return {*Replayed, DecidedBy::Replay};

  // At a tuned site the policy is never asked, and having no rule means that LLVM is right.
  const bool IsTuned = isTuned(Site);
  const std::optional<bool> Rule = IsTuned ? ruleFor(Site, SiteId) : std::nullopt;
  const bool IsLeftToLLVM = IsTuned ? !Rule : !Runner;
  if (IsLeftToLLVM || (options::KeepHot && isHot(*Site.getCaller())))
    return {bool(Features.inlining_default), DecidedBy::Heuristic};
  if (Rule)
    return {*Rule, DecidedBy::Rule};
  if (Precedent)
    return {*Precedent, DecidedBy::Policy};
  if (Reversed.count(SiteId))
    return {!policyInlines(Features), DecidedBy::Reversal};
  return {policyInlines(Features), DecidedBy::Policy};
}

// A rule is either for one site, or for all other sites of a callee.
std::optional<bool> PolicyAdvisor::ruleFor(const CallBase &Site, uint64_t SiteId) const {
  const std::optional<bool> Own = TunedRules->lookup(SiteId);
  return Own ? Own : TunedRules->lookup(symbolId(*Site.getCalledFunction()));
}

bool PolicyAdvisor::policyInlines(const SiteFeatures &Features) {
  Expected<size_t> Action = Sampler.choose(Runner->run(Features, M.getContext()));
  if (!Action) {
    reportError(M.getContext(), "the policy made no decision: " + toString(Action.takeError()));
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
