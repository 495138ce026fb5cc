// What an eviction policy sees of each candidate.
//
// A candidate is a physical register, together with the live ranges that would have to leave it.
// The last candidate is the range that is being allocated, which would be split or spilled instead.
// The features call that range the "own" one. A candidate without ranges is a "save": a
// callee-saved register that the function would use for the first time.

#ifndef RLOPT_LLVM_ALLOCATION_EVICTIONFEATURES_H
#define RLOPT_LLVM_ALLOCATION_EVICTIONFEATURES_H

#include "allocation/Candidate.h"

// Models bind features by name, so the meaning of a name must never change. docs/features.md
// defines them.
// clang-format off
#define RLOPT_EVICTION_FEATURES(M) \
  M(is_own) M(is_hint) M(is_callee_saved) M(ranges) M(broken_hints) M(can_reassign) M(min_stage) \
  M(max_stage) M(weight_to_own) M(cost_to_own) M(size_to_own) M(heat_to_own) M(writes_to_own) \
  M(inside_to_own) M(inside_share) M(conflict_share) M(own_stage) M(own_rivals) \
  M(split_to_own) M(is_save) M(save_stage) M(save_count) M(save_split_cost) M(save_reads) \
  M(save_writes) M(save_calls) M(save_call_share) M(save_all_calls) M(save_function_work) \
  M(save_shared_cost) M(save_rival_cost) M(save_is_rematerializable)

// Each of these features has a copy named own_NAME, which is zero for every candidate but the own
// range. With the copy, even a model of a single layer can weigh the feature differently there.
#define RLOPT_COPIED_EVICTION_FEATURES(M) \
  M(is_default) M(evictions) M(is_local) M(is_rematerializable) M(crosses_call) \
  M(is_split_product) M(size) M(instructions) M(read_share) M(copy_share) M(idle_heat) \
  M(cost_share) M(weight_to_default) M(cost_to_default) M(inside_to_default) M(cost_rank) \
  M(split_to_default)
// clang-format on

#define RLOPT_OWN_NAME(Name) RLOPT_FEATURE_NAME(own_##Name)
#define RLOPT_OWN_FIELD(Name) RLOPT_FEATURE_FIELD(own_##Name)

namespace rlopt::allocation {

struct EvictionFeatures {
  static constexpr const char *Names[] = {RLOPT_EVICTION_FEATURES(RLOPT_FEATURE_NAME)
                                              RLOPT_COPIED_EVICTION_FEATURES(RLOPT_FEATURE_NAME)
                                                  RLOPT_COPIED_EVICTION_FEATURES(RLOPT_OWN_NAME)};
  RLOPT_EVICTION_FEATURES(RLOPT_FEATURE_FIELD)
  RLOPT_COPIED_EVICTION_FEATURES(RLOPT_FEATURE_FIELD)
  RLOPT_COPIED_EVICTION_FEATURES(RLOPT_OWN_FIELD)
};

struct Eviction {
  // The register that would be freed. The eviction of the own range has none.
  llvm::MCRegister PhysReg;
  llvm::SmallVector<const llvm::LiveInterval *, 2> Ranges;
  // The advisor fills in the features that need the allocator's state, and describeEvictions fills
  // in the others.
  EvictionFeatures Features;
};

// Completes the features, and returns a candidate for each eviction that points to them. The last
// eviction must be that of the own range. `Default` is the index of the one that LLVM would choose.
llvm::SmallVector<Candidate, 16> describeEvictions(llvm::MutableArrayRef<Eviction> Evictions,
                                                   size_t Default, LiveRanges &Ranges);

} // namespace rlopt::allocation

#endif
