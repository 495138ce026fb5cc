// Lets a policy move a live range in the allocator's queue.

#ifndef RLOPT_LLVM_PRIORITYADVISOR_H
#define RLOPT_LLVM_PRIORITYADVISOR_H

#include "Scorer.h"

// Models bind these by name, so a name keeps its meaning for ever. docs/features.md defines them.
// clang-format off
#define RLOPT_PRIORITY_FEATURES(M) \
  M(stage) M(size) M(instructions) M(segments) M(weight) M(has_hint) M(is_local) \
  M(is_rematerializable) M(crosses_call) M(is_split_product) M(read_share) M(copy_share) \
  M(idle_heat) M(heat_share) M(cost_share)
// clang-format on

namespace rlopt {

class Study;

struct PriorityFeatures {
  static constexpr const char *Names[] = {RLOPT_PRIORITY_FEATURES(RLOPT_FEATURE_NAME)};
  RLOPT_PRIORITY_FEATURES(RLOPT_FEATURE_FIELD)
};

class PriorityAdvisor final : public llvm::RegAllocPriorityAdvisor {
public:
  PriorityAdvisor(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
                  std::shared_ptr<LiveRanges> Ranges);

  // The one that the options name, if any.
  static const Scorer *policy(llvm::LLVMContext &Context);

  unsigned getPriority(const llvm::LiveInterval &Range) const override;

private:
  PriorityFeatures features(const llvm::LiveInterval &Range) const;

  const llvm::DefaultPriorityAdvisor Heuristic;
  const std::shared_ptr<LiveRanges> Ranges;
  mutable const Scorer *Policy;
  Study *const Studying;
};

} // namespace rlopt

#endif
