// The interface between the plugin's core and the folder of a problem.

#ifndef RLOPT_LLVM_CORE_PROBLEM_H
#define RLOPT_LLVM_CORE_PROBLEM_H

#include "llvm/ADT/ArrayRef.h"

namespace llvm {
class LLVMContext;
class PassBuilder;
} // namespace llvm

namespace rlopt {

// A part of the compiler whose decisions a policy can take over. There is one object for each
// folder, and all threads share it.
class Problem {
public:
  virtual ~Problem() = default;

  // Hooks the problem's advisors into the compiler. This is called once for each pass pipeline,
  // after the options have been parsed.
  virtual void registerCallbacks(llvm::PassBuilder &PB) const = 0;

  // Loads the policies that the options ask for. If one cannot be used, this reports an error and
  // returns false.
  virtual bool checkPolicies(llvm::LLVMContext &Context) const = 0;

  // Whether the options say that the rollouts of a batch explore this problem. The problem then
  // forks the batch itself, and no other problem does.
  virtual bool claimsBatch() const { return false; }
};

// Returns the problems that Registry.def lists, in that order.
llvm::ArrayRef<const Problem *> registeredProblems();

// Reports a wrong option and every policy that cannot be used, even one that this module would
// never ask. Returns false if there was an error, which fails the compilation.
bool checkConfiguration(llvm::LLVMContext &Context);

// Whether any problem claims the batch.
bool isBatchClaimed();

} // namespace rlopt

#endif
