// Hands a decision to the inliner, and reports what came of it as an optimization remark.

#ifndef RLOPT_LLVM_INLINING_ADVICE_H
#define RLOPT_LLVM_INLINING_ADVICE_H

#include "compat/DominatorRepair.h"
#include "compat/MLInlineAdvisor.h"
#include "inlining/Decision.h"

namespace rlopt::inlining {

// The base class's remarks list the value of every feature. This class words its remarks as LLVM's
// own inliner does, and adds who made the decision.
class Advice final : public llvm::MLInlineAdvice {
public:
  Advice(llvm::MLInlineAdvisor *Advisor, llvm::FunctionAnalysisManager &FAM, llvm::CallBase &Site,
         llvm::OptimizationRemarkEmitter &ORE, Decision Made)
      : MLInlineAdvice(Advisor, Site, ORE, Made.Inline), FAM(FAM), Repair(Site),
        Source(Made.Source) {}

private:
  void recordInliningImpl() override { onInlined(/*CalleeWasDeleted=*/false); }
  void recordInliningWithCalleeDeletedImpl() override { onInlined(/*CalleeWasDeleted=*/true); }
  void recordUnattemptedInliningImpl() override;
  void onInlined(bool CalleeWasDeleted);

  llvm::FunctionAnalysisManager &FAM;
  const compat::DominatorRepair Repair;
  const DecidedBy Source;
};

} // namespace rlopt::inlining

#endif
