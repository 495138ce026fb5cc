// An inlining policy's file.

#ifndef RLOPT_LLVM_POLICY_H
#define RLOPT_LLVM_POLICY_H

#include "rlopt_llvm.hpp"

namespace rlopt {

// A runner for the policy that the options name, which is loaded once for all threads. `evaluate`
// gives its Logits. Null after an error, which has been reported and fails the compilation.
std::unique_ptr<llvm::MLModelRunner> createPolicyRunner(llvm::LLVMContext &Context);

// The scores for keeping a call, and for inlining it.
using Logits = std::array<float, 2>;

} // namespace rlopt

#endif
