// Answers the inliner's questions from a policy.

#ifndef RLOPT_LLVM_INLINEADVISOR_H
#define RLOPT_LLVM_INLINEADVISOR_H

#include "InlineFeatures.h"
#include "Policy.h"
#include "Recorder.h"

#include "llvm/Analysis/MLInlineAdvisor.h"

namespace rlopt {

struct AdvisorOptions {
  // Null for LLVM's own decisions.
  const Policy *Model;
  // Empty to record nothing.
  std::string RecordPath;
  std::optional<uint64_t> Seed;
};

// The base class keeps what is mandatory or impossible to itself, and computes LLVM's features.
class PolicyAdvisor final : public llvm::MLInlineAdvisor {
public:
  PolicyAdvisor(llvm::Module &M, llvm::ModuleAnalysisManager &MAM, llvm::InlineParams Params,
                const AdvisorOptions &Options);

private:
  std::unique_ptr<llvm::MLInlineAdvice>
  getAdviceFromModel(llvm::CallBase &Site, llvm::OptimizationRemarkEmitter &ORE) override;
  bool heuristicInlines(llvm::CallBase &Site);

  const llvm::InlineParams Params;
  llvm::ProfileSummaryInfo &Profile;
  const bool HasPolicy;
  FeatureExtractor Features;
  std::optional<Recorder> Episode;
};

} // namespace rlopt

#endif
