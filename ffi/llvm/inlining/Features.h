// What a policy sees of a call site: the features of LLVM's cost model, and then those listed here.
//
// Up to `inlining_default` they are those of LLVM's own ML advisor, which say what inlining costs
// in the caller. Most of the others say whether it earns that back, by leaving the callee and its
// unwind entry out of the linked program.

#ifndef RLOPT_LLVM_INLINING_FEATURES_H
#define RLOPT_LLVM_INLINING_FEATURES_H

#include "compat/InlineCostFeatures.h"
#include "inlining/CallGraphState.h"
#include "inlining/OutsideUsers.h"
#include "inlining/Stage.h"
#include "inlining/Twins.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/InstrTypes.h"

// Models bind features by name, so the meaning of a name must never change. docs/features.md
// defines them.
#define RLOPT_INLINE_FEATURES(M)                                                                   \
  M(callee_basic_block_count)                                                                      \
  M(callsite_height)                                                                               \
  M(node_count)                                                                                    \
  M(nr_ctant_params)                                                                               \
  M(cost_estimate)                                                                                 \
  M(edge_count)                                                                                    \
  M(caller_users)                                                                                  \
  M(caller_conditionally_executed_blocks)                                                          \
  M(caller_basic_block_count)                                                                      \
  M(callee_conditionally_executed_blocks)                                                          \
  M(callee_users)                                                                                  \
  M(is_callee_avail_external)                                                                      \
  M(is_caller_avail_external)                                                                      \
  M(inlining_default)                                                                              \
  M(callee_is_local)                                                                               \
  M(callee_is_linkonce)                                                                            \
  M(callee_in_std)                                                                                 \
  M(callee_name_length)                                                                            \
  M(callee_inline_hint)                                                                            \
  M(callee_may_throw)                                                                              \
  M(callee_has_unwind_entry)                                                                       \
  M(callee_arguments)                                                                              \
  M(callee_instructions)                                                                           \
  M(callee_calls)                                                                                  \
  M(callee_invokes)                                                                                \
  M(callee_landing_pads)                                                                           \
  M(callee_memory_accesses)                                                                        \
  M(callee_allocas)                                                                                \
  M(callee_address_taken)                                                                          \
  M(callee_sites)                                                                                  \
  M(callee_sites_in_caller)                                                                        \
  M(callee_sites_in_linkonce)                                                                      \
  M(callee_times_inlined)                                                                          \
  M(callee_times_refused)                                                                          \
  M(caller_is_local)                                                                               \
  M(caller_is_linkonce)                                                                            \
  M(caller_in_std)                                                                                 \
  M(caller_instructions)                                                                           \
  M(site_is_invoke)                                                                                \
  M(site_in_cleanup)                                                                               \
  M(site_before_return)                                                                            \
  M(site_result_unused)                                                                            \
  M(site_alloca_arguments)                                                                         \
  M(callee_is_destructor)                                                                          \
  M(callee_global_references)                                                                      \
  M(callee_invoked_sites)                                                                          \
  M(caller_calls)                                                                                  \
  M(caller_growth)                                                                                 \
  M(caller_has_personality)                                                                        \
  M(in_thin_lto)                                                                                   \
  M(in_full_lto)                                                                                   \
  M(target_is_x86)                                                                                 \
  M(callee_is_weak)                                                                                \
  M(callee_outside_users)                                                                          \
  M(callee_twins)                                                                                  \
  M(caller_twins)                                                                                  \
  M(callee_is_generic)                                                                             \
  M(caller_is_generic)                                                                             \
  M(callee_name_parts)                                                                             \
  M(callee_template_lists)                                                                         \
  M(callee_template_pointers)                                                                      \
  M(callee_stack_bytes)                                                                            \
  M(caller_stack_bytes)                                                                            \
  M(caller_has_landing_pads)                                                                       \
  M(callee_returns)                                                                                \
  M(cost_of_all_sites)                                                                             \
  M(callee_bytes)                                                                                  \
  M(site_bytes)                                                                                    \
  M(bytes_of_all_sites)

namespace rlopt::inlining {

// Returns the name of every feature. Each is a single int64.
llvm::ArrayRef<const char *> featureNames();

// The values of all features, in the order of their names.
using FeatureValues = llvm::SmallVector<int64_t, 96>;

struct SiteFeatures {
  llvm::InlineCostFeatures Costs = {};
#define RLOPT_DECLARE(Name) int64_t Name = 0;
  RLOPT_INLINE_FEATURES(RLOPT_DECLARE)
#undef RLOPT_DECLARE

  FeatureValues values() const;
};

// Computes the features above for one module.
class FeatureExtractor {
public:
  FeatureExtractor(llvm::FunctionAnalysisManager &FAM, CallGraphState &State, Stage Where,
                   const Twins &Folding, const OutsideUsers &Outside)
      : FAM(FAM), State(State), Where(Where), Folding(Folding), Outside(Outside) {}

  // Returns the features that are quick to find, which are all that the guard needs. The feature
  // `inlining_default` is left for the advisor to fill in.
  SiteFeatures extract(llvm::CallBase &Site);

  // Adds the features of LLVM's cost model, which take most of the time. Returns false if that
  // finds that the site cannot be inlined at any cost.
  bool addCosts(llvm::CallBase &Site, SiteFeatures &F);

  // Counts a decision, for the features of the callee's later sites.
  void noteDecision(const llvm::CallBase &Site, const SiteFeatures &Features, bool Inline);

private:
  struct History {
    int64_t TimesInlined = 0;
    int64_t TimesKept = 0;
    // The function's size at the first decision in which it was the caller.
    std::optional<int64_t> InitialInstructions;
    // These are measured at that decision too, and then grow with each callee that is inlined.
    int64_t StackBytes = 0;
    bool HasLandingPads = false;
  };

  void describeCallGraph(llvm::Function &Caller, llvm::Function &Callee, SiteFeatures &F);
  void describeHistory(const llvm::Function &Caller, const llvm::Function &Callee, SiteFeatures &F);
  void describeProgram(const llvm::Function &Caller, const llvm::Function &Callee, SiteFeatures &F);

  llvm::FunctionAnalysisManager &FAM;
  CallGraphState &State;
  const Stage Where;
  const Twins &Folding;
  const OutsideUsers &Outside;
  // The key is the function's name. The address of a deleted function may be reused by another, so
  // with addresses as keys, one build could differ from the next.
  llvm::StringMap<History> Histories;
};

} // namespace rlopt::inlining

#endif
