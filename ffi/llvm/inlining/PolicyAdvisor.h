// Answers the inliner's questions. docs/plugin.md lists who decides what.

#ifndef RLOPT_LLVM_INLINING_POLICYADVISOR_H
#define RLOPT_LLVM_INLINING_POLICYADVISOR_H

#include "compat/MLInlineAdvisor.h"
#include "core/Actions.h"
#include "inlining/Episode.h"
#include "inlining/Guard.h"
#include "inlining/SiteRules.h"

namespace rlopt::inlining {

// The base class decides the sites that must or cannot be inlined. For each other site it computes
// LLVM's features, and then calls getAdviceFromModel.
class PolicyAdvisor final : public llvm::MLInlineAdvisor {
public:
  // The runner must have the tensors of featureTensors().
  PolicyAdvisor(llvm::Module &M, llvm::ModuleAnalysisManager &MAM, llvm::InlineParams Params,
                std::unique_ptr<llvm::MLModelRunner> Runner);
  ~PolicyAdvisor() override;

private:
  std::unique_ptr<llvm::MLInlineAdvice>
  getAdviceFromModel(llvm::CallBase &Site, llvm::OptimizationRemarkEmitter &ORE) override;
  std::unique_ptr<llvm::MLInlineAdvice> getMandatoryAdviceImpl(llvm::CallBase &Site) override;

  // Returns the final decision for a site, after the guard.
  Decision decide(llvm::CallBase &Site, const SiteFeatures &Features);
  // Returns what the replay, a rule, the policy or LLVM wants for a site that is not obvious.
  Decision propose(llvm::CallBase &Site, const SiteFeatures &Features, std::optional<bool> Rule);

  bool policyInlines();
  bool heuristicInlines(llvm::CallBase &Site);
  bool isHot(llvm::Function &Caller);
  protocol::GuardKind guardKind() const;
  int64_t moduleSize() const;

  const llvm::InlineParams Params;
  llvm::ProfileSummaryInfo &Profile;
  FeatureExtractor Extractor;
  // This has a value if the module is tuned.
  std::optional<SiteRules> TunedRules;
  Guard GrowthGuard;
  ActionSampler Sampler;
  ActionReplay Replay;
  llvm::StringMap<bool> HotCallers;
  // A '0' or a '1' for each decision so far that was not obvious.
  std::string AppliedDecisions;
  std::optional<Episode> Recording;
};

} // namespace rlopt::inlining

#endif
