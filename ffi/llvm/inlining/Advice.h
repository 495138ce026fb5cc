// Hands a decision to the inliner, and reports what came of it as an optimization remark.

#ifndef RLOPT_LLVM_INLINING_ADVICE_H
#define RLOPT_LLVM_INLINING_ADVICE_H

#include "inlining/CallGraphState.h"
#include "inlining/Decision.h"

#include "llvm/Analysis/InlineAdvisor.h"

namespace rlopt::inlining {

// The remarks are worded as those of LLVM's own inliner are, and add who made the decision.
class Advice final : public llvm::InlineAdvice {
public:
  Advice(llvm::InlineAdvisor *Advisor, CallGraphState &State, llvm::CallBase &Site,
         llvm::OptimizationRemarkEmitter &ORE, Decision Made);

private:
  void recordInliningImpl() override { onInlined(/*CalleeWasDeleted=*/false); }
  void recordInliningWithCalleeDeletedImpl() override { onInlined(/*CalleeWasDeleted=*/true); }
  void recordUnsuccessfulInliningImpl(const llvm::InlineResult &Result) override;
  void recordUnattemptedInliningImpl() override;
  void onInlined(bool CalleeWasDeleted);

  CallGraphState &State;
  // The callee may be gone by the time that the inliner reports back.
  const FunctionCounts CalleeCounts;
  const DecidedBy Source;
};

} // namespace rlopt::inlining

#endif
