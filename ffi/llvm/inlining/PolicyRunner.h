// Loads the inlining policy, and runs it on a site's features.

#ifndef RLOPT_LLVM_INLINING_POLICYRUNNER_H
#define RLOPT_LLVM_INLINING_POLICYRUNNER_H

#include "core/Policy.h"
#include "inlining/Features.h"

#include <array>

namespace rlopt::inlining {

// The policy's scores for keeping a call, and for inlining it.
using Logits = std::array<float, 2>;

// Returns the policy that -rlopt-model names, or the shipped one. The first call loads it, and also
// selects the guard that it was trained under unless -rlopt-guard names one.
const Policy &inliningPolicy();

// Each thread needs a runner of its own.
class PolicyRunner {
public:
  // The policy must be usable.
  explicit PolicyRunner(const Policy &Model) : Model(Model) { Memory.reserve(Model.scratchSize()); }

  Logits run(const SiteFeatures &Features, llvm::LLVMContext &Context);

private:
  const Policy &Model;
  Scratch Memory;
};

} // namespace rlopt::inlining

#endif
