// Loads the inlining policy, and presents it as the model runner that MLInlineAdvisor expects.

#ifndef RLOPT_LLVM_INLINING_POLICYRUNNER_H
#define RLOPT_LLVM_INLINING_POLICYRUNNER_H

#include "core/Policy.h"

#include "llvm/Analysis/MLModelRunner.h"

#include <array>

namespace rlopt::inlining {

// The policy's scores for keeping a call, and for inlining it.
using Logits = std::array<float, 2>;

// Returns the policy that -rlopt-model names, or the shipped one. The first call loads it, and also
// selects the guard that it was trained under unless -rlopt-guard names one.
const Policy &inliningPolicy();

// The runner has the tensors of featureTensors(), and evaluates to Logits. The features that the
// model uses are written straight into its scratch memory, so nothing is copied for a decision.
class PolicyRunner final : public llvm::MLModelRunner {
public:
  // The policy must be usable.
  PolicyRunner(llvm::LLVMContext &Context, const Policy &Model);

private:
  void *evaluateUntyped() override { return Model.run(Memory, Ctx); }

  const Policy &Model;
  Scratch Memory;
};

} // namespace rlopt::inlining

#endif
