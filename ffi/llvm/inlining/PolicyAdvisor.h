// Answers the inliner's questions. docs/plugin.md lists who decides what.

#ifndef RLOPT_LLVM_INLINING_POLICYADVISOR_H
#define RLOPT_LLVM_INLINING_POLICYADVISOR_H

#include "core/Actions.h"
#include "core/Rules.h"
#include "inlining/CallGraphState.h"
#include "inlining/Episode.h"
#include "inlining/FragileCode.h"
#include "inlining/Guard.h"
#include "inlining/PolicyRunner.h"
#include "inlining/Precedents.h"
#include "inlining/SiteIds.h"

#include "llvm/Analysis/InlineAdvisor.h"

namespace rlopt::inlining {

class PolicyAdvisor final : public llvm::InlineAdvisor {
public:
  // Without a policy, LLVM's heuristic takes its place.
  PolicyAdvisor(llvm::Module &M, llvm::ModuleAnalysisManager &MAM,
                llvm::FunctionAnalysisManager &FAM, llvm::InlineParams Params, Stage Where,
                const Policy *Model);
  ~PolicyAdvisor() override;

  void onPassEntry(llvm::LazyCallGraph::SCC *Component) override { State.enter(Component); }
  void onPassExit(llvm::LazyCallGraph::SCC *Component) override { State.leave(Component); }

private:
  std::unique_ptr<llvm::InlineAdvice> getAdviceImpl(llvm::CallBase &Site) override;
  std::unique_ptr<llvm::InlineAdvice> getMandatoryAdvice(llvm::CallBase &Site,
                                                         bool Inline) override;

  // Returns the decision for a site at which no policy, replay or rule has a say.
  std::optional<Decision> forcedDecision(const llvm::CallBase &Site, const SiteFeatures &Features,
                                         bool IsFragile) const;
  // Returns the final decision for a site, after the guard.
  Decision decide(llvm::CallBase &Site, const SiteFeatures &Features,
                  std::optional<Decision> Forced);
  // Returns what the replay, a rule, the policy or LLVM wants for a site that is open. The policy
  // follows the precedent of the caller's twins.
  Decision propose(llvm::CallBase &Site, const SiteFeatures &Features, uint64_t SiteId,
                   std::optional<bool> Precedent);

  std::optional<bool> ruleFor(const llvm::CallBase &Site, uint64_t SiteId) const;
  bool policyInlines(const SiteFeatures &Features);
  bool heuristicInlines(llvm::CallBase &Site);
  bool isHot(llvm::Function &Caller);
  bool isTuned(const llvm::CallBase &Site) const;
  bool isGuarded(const llvm::CallBase &Site) const;
  int64_t moduleSize();

  const llvm::InlineParams Params;
  llvm::ProfileSummaryInfo &Profile;
  CallGraphState State;
  const Twins Folding;
  Precedents OfTwins;
  const OutsideUsers Outside;
  FeatureExtractor Extractor;
  const FragileCode Fragile;
  // This has a value if the module is tuned, or is an edit of one that is.
  const std::optional<Rules> TunedRules;
  const std::unordered_set<uint64_t> Reversed = decisionsToReverse();
  SiteIds Sites;
  Guard GrowthGuard;
  std::optional<PolicyRunner> Runner;
  ActionSampler Sampler;
  ActionReplay Replay;
  llvm::StringMap<bool> HotCallers;
  // A '0' or a '1' for each decision so far that was not forced.
  std::string AppliedDecisions;
  std::optional<Episode> Recording;
};

} // namespace rlopt::inlining

#endif
