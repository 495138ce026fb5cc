// What a policy sees of a function. A decision's features are these, and then one for each switch,
// which is 1 for the switch that it is about.

#ifndef RLOPT_LLVM_FUNCTIONS_FEATURES_H
#define RLOPT_LLVM_FUNCTIONS_FEATURES_H

#include "llvm/Analysis/LoopInfo.h"

// Models bind features by name, so the meaning of a name must never change. docs/features.md
// defines them.
#define RLOPT_FUNCTION_FEATURES(M)                                                                 \
  M(is_x86)                                                                                        \
  M(is_arm)                                                                                        \
  M(is_aarch64)                                                                                    \
  M(is_riscv)                                                                                      \
  M(is_position_independent)                                                                       \
  M(is_whole_program)                                                                              \
  M(is_linkonce)                                                                                   \
  M(has_unwind_table)                                                                              \
  M(has_frame_pointer)                                                                             \
  M(instructions)                                                                                  \
  M(blocks)                                                                                        \
  M(largest_block)                                                                                 \
  M(arguments)                                                                                     \
  M(calls)                                                                                         \
  M(landing_pads)                                                                                  \
  M(dead_ends)                                                                                     \
  M(conditional_branches)                                                                          \
  M(switch_cases)                                                                                  \
  M(phis)                                                                                          \
  M(constant_phi_inputs)                                                                           \
  M(selects)                                                                                       \
  M(memory_accesses)                                                                               \
  M(stack_accesses)                                                                                \
  M(stack_addresses)                                                                               \
  M(stack_bytes)                                                                                   \
  M(small_constants)                                                                               \
  M(large_constants)                                                                               \
  M(repeated_small_constants)                                                                      \
  M(repeated_large_constants)                                                                      \
  M(repeated_globals)                                                                              \
  M(repeated_stack_addresses)                                                                      \
  M(floating_point_values)                                                                         \
  M(wide_integer_values)                                                                           \
  M(bit_operations)                                                                                \
  M(values_within_block)                                                                           \
  M(values_across_blocks)                                                                          \
  M(values_used_in_one_other_block)                                                                \
  M(values_across_calls)                                                                           \
  M(similar_predecessors)                                                                          \
  M(similar_successors)                                                                            \
  M(loops)                                                                                         \
  M(loop_depth)                                                                                    \
  M(loop_instructions)                                                                             \
  M(loop_calls)                                                                                    \
  M(loop_counters)                                                                                 \
  M(loop_pointers)                                                                                 \
  M(loop_scaled_indices)                                                                           \
  M(loop_odd_indices)                                                                              \
  M(loop_constants)                                                                                \
  M(loop_addresses)                                                                                \
  M(merge_saving)

namespace rlopt::functions {

struct FunctionFeatures {
#define RLOPT_FIELD(Name) int64_t Name = 0;
  RLOPT_FUNCTION_FEATURES(RLOPT_FIELD)
#undef RLOPT_FIELD

  // Returns the features of a decision about no switch.
  std::vector<int64_t> values() const;
};

// Returns the names of a decision's features, in order.
const std::vector<std::string> &featureNames();

// Leaves out `is_whole_program` and `merge_saving`, which the function alone does not tell.
FunctionFeatures extractFeatures(const llvm::Function &F, const llvm::LoopInfo &Loops);

} // namespace rlopt::functions

#endif
