// What a priority policy sees of the live range that is being queued.

#ifndef RLOPT_LLVM_ALLOCATION_PRIORITYFEATURES_H
#define RLOPT_LLVM_ALLOCATION_PRIORITYFEATURES_H

#include "allocation/Candidate.h"

// Models bind features by name, so the meaning of a name must never change. docs/features.md
// defines them.
// clang-format off
#define RLOPT_PRIORITY_FEATURES(M) \
  M(stage) M(size) M(instructions) M(segments) M(weight) M(has_hint) M(is_local) \
  M(is_rematerializable) M(crosses_call) M(is_split_product) M(read_share) M(copy_share) \
  M(idle_heat) M(heat_share) M(cost_share)
// clang-format on

namespace rlopt::allocation {

struct PriorityFeatures {
  static constexpr const char *Names[] = {RLOPT_PRIORITY_FEATURES(RLOPT_FEATURE_NAME)};
  RLOPT_PRIORITY_FEATURES(RLOPT_FEATURE_FIELD)
};

PriorityFeatures priorityFeatures(const llvm::LiveInterval &Range, LiveRanges &Ranges);

} // namespace rlopt::allocation

#endif
