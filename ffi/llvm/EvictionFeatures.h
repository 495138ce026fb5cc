// What an eviction policy sees of each candidate: a register whose ranges could be evicted, or the
// range that is being allocated, which would then be split or spilled instead.

#ifndef RLOPT_LLVM_EVICTIONFEATURES_H
#define RLOPT_LLVM_EVICTIONFEATURES_H

#include "Candidate.h"

// Models bind these by name, so a name keeps its meaning for ever. docs/features.md defines them.
// clang-format off
#define RLOPT_EVICTION_FEATURES(M) \
  M(is_own) M(is_hint) M(is_callee_saved) M(ranges) M(broken_hints) M(can_reassign) M(min_stage) \
  M(max_stage) M(weight_to_own) M(cost_to_own) M(size_to_own) M(heat_to_own) M(writes_to_own) \
  M(inside_to_own) M(inside_share) M(conflict_share) M(own_stage) M(own_rivals)
// Each of these comes again as own_NAME, which is zero but for the range itself. So even a single
// layer can weigh it differently there.
#define RLOPT_TWIN_FEATURES(M) \
  M(is_default) M(evictions) M(is_local) M(is_rematerializable) M(crosses_call) \
  M(is_split_product) M(size) M(instructions) M(read_share) M(copy_share) M(idle_heat) \
  M(cost_share) M(weight_to_default) M(cost_to_default) M(inside_to_default) M(cost_rank)
// clang-format on
#define RLOPT_OWN_NAME(Name) RLOPT_FEATURE_NAME(own_##Name)
#define RLOPT_OWN_FIELD(Name) RLOPT_FEATURE_FIELD(own_##Name)

namespace rlopt {

struct EvictionFeatures {
  static constexpr const char *Names[] = {RLOPT_EVICTION_FEATURES(RLOPT_FEATURE_NAME)
                                              RLOPT_TWIN_FEATURES(RLOPT_FEATURE_NAME)
                                                  RLOPT_TWIN_FEATURES(RLOPT_OWN_NAME)};
  RLOPT_EVICTION_FEATURES(RLOPT_FEATURE_FIELD)
  RLOPT_TWIN_FEATURES(RLOPT_FEATURE_FIELD)
  RLOPT_TWIN_FEATURES(RLOPT_OWN_FIELD)
};

struct Eviction {
  // None for the range that is being allocated.
  llvm::MCRegister Register;
  llvm::SmallVector<const llvm::LiveInterval *, 2> Ranges;
  // Those that only the allocator knows are filled in first.
  EvictionFeatures Features;
};

// Fills in the rest of the features. The last eviction is that of the range itself. The candidates
// point into the evictions.
llvm::SmallVector<Candidate, 16> describe(llvm::MutableArrayRef<Eviction> Evictions, size_t Default,
                                          LiveRanges &Ranges);

} // namespace rlopt

#endif
