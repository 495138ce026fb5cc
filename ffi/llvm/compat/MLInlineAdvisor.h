// The parts of LLVM's MLInlineAdvisor that differ between releases.

#ifndef RLOPT_LLVM_COMPAT_MLINLINEADVISOR_H
#define RLOPT_LLVM_COMPAT_MLINLINEADVISOR_H

#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Config/llvm-config.h"

namespace rlopt::compat {

// Returns the features that MLInlineAdvisor writes into its runner, in order.
inline const std::vector<llvm::TensorSpec> &llvmInlineFeatures() {
#if LLVM_VERSION_MAJOR >= 22
  return llvm::MLInlineAdvisor::getInitialFeatureMap();
#else
  return llvm::FeatureMap;
#endif
}

// Returns the argument that hands `Runner` over to MLInlineAdvisor's constructor. LLVM 22 takes a
// function that creates the runner, and earlier releases take the runner itself.
inline auto runnerArgument(std::unique_ptr<llvm::MLModelRunner> &Runner) {
#if LLVM_VERSION_MAJOR >= 22
  return [&Runner](const std::vector<llvm::TensorSpec> &) { return std::move(Runner); };
#else
  return std::move(Runner);
#endif
}

} // namespace rlopt::compat

#endif
