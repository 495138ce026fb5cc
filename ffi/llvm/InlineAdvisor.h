// Answers the inliner's questions from a policy.

#ifndef RLOPT_LLVM_INLINEADVISOR_H
#define RLOPT_LLVM_INLINEADVISOR_H

#include "Guard.h"
#include "InlineFeatures.h"
#include "Recorder.h"
#include "Tuning.h"

#include "llvm/Analysis/MLInlineAdvisor.h"

namespace rlopt {

// The base class keeps what is mandatory or impossible to itself, and computes LLVM's features.
class PolicyAdvisor final : public llvm::MLInlineAdvisor {
public:
  // The runner has the tensors of featureSpecs().
  PolicyAdvisor(llvm::Module &M, llvm::ModuleAnalysisManager &MAM, llvm::InlineParams Params,
                std::unique_ptr<llvm::MLModelRunner> Runner);
  ~PolicyAdvisor() override;

private:
  struct Decision {
    bool Inline;
    // Who made it, for remarks.
    const char *Source;
  };

  std::unique_ptr<llvm::MLInlineAdvice>
  getAdviceFromModel(llvm::CallBase &Site, llvm::OptimizationRemarkEmitter &ORE) override;
  std::unique_ptr<llvm::MLInlineAdvice> getMandatoryAdviceImpl(llvm::CallBase &Site) override;
  Decision decide(llvm::CallBase &Site, const SiteFeatures &Values, std::optional<bool> Rule);
  bool policyInlines();
  bool heuristicInlines(llvm::CallBase &Site);
  bool isHot(llvm::Function &Caller);
  int64_t moduleInstructions() const;

  const llvm::InlineParams Params;
  llvm::ProfileSummaryInfo &Profile;
  FeatureExtractor Features;
  std::optional<Rules> Tuned;
  Guard Limits;
  uint64_t RandomState;
  llvm::StringMap<bool> HotCallers;
  // A '0' or a '1' for each decision so far that was not obvious.
  std::string Trace;
  std::optional<Recorder> Episode;
};

} // namespace rlopt

#endif
