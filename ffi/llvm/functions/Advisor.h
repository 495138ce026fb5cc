// Decides the switches of one module's functions.

#ifndef RLOPT_LLVM_FUNCTIONS_ADVISOR_H
#define RLOPT_LLVM_FUNCTIONS_ADVISOR_H

#include "core/Actions.h"
#include "core/Policy.h"
#include "core/Rules.h"
#include "core/TrainingLog.h"
#include "functions/Features.h"
#include "functions/Switches.h"

namespace rlopt::functions {

// Whether a module with these rules could get any switch, or must be recorded.
bool areSwitchesRequested(const std::optional<Rules> &TunedRules);

// Reports a policy that cannot be used and a switch that does not exist, and then returns false.
bool checkOptions(llvm::LLVMContext &Context);

class SwitchAdvisor {
public:
  // The options must have been checked.
  SwitchAdvisor(const llvm::Module &M, std::optional<Rules> TunedRules);

  // Also records the decisions, and tells them in a remark.
  SwitchSet decide(const llvm::Function &F, const FunctionFeatures &Features);

private:
  enum class DecidedBy { Scope, Option, Policy, Replay, Rule };

  std::pair<bool, DecidedBy> decide(Switch Id, uint64_t Symbol, uint64_t Site,
                                    llvm::ArrayRef<int64_t> Inputs);
  bool askPolicy(llvm::ArrayRef<int64_t> Inputs);

  llvm::LLVMContext &Context;
  const std::optional<Rules> TunedRules;
  const bool UsesPolicy;
  const SwitchSet Always, Never;
  const std::unordered_set<uint64_t> Reversed = decisionsToReverse();
  ActionReplay Replay;
  ActionSampler Sampler;
  Scratch Memory;
  std::optional<TrainingLog> Log;
};

} // namespace rlopt::functions

#endif
