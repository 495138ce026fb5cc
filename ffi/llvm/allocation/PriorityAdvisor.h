// Lets a policy move a live range forward or back in the allocator's queue.

#ifndef RLOPT_LLVM_ALLOCATION_PRIORITYADVISOR_H
#define RLOPT_LLVM_ALLOCATION_PRIORITYADVISOR_H

#include "allocation/PriorityFeatures.h"
#include "allocation/Scorer.h"

namespace rlopt::allocation {

class TrainingSession;

inline bool priorityPolicyIsRequested() { return !options::Priority.empty(); }

// Returns the policy that -rlopt-priority names. Returns null if it names none, or after an error
// has been reported.
const Scorer *priorityPolicy(llvm::LLVMContext &Context);

// The allocator creates one advisor for each function.
class PriorityAdvisor final : public llvm::RegAllocPriorityAdvisor {
public:
  PriorityAdvisor(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
                  std::shared_ptr<LiveRanges> FunctionRanges);

  unsigned getPriority(const llvm::LiveInterval &Range) const override;

private:
  // The default advisor's method is private, so it is called through its base class.
  const llvm::RegAllocPriorityAdvisor &heuristic() const { return DefaultAdvisor; }

  // Returns how far to move the range. Zero leaves it where LLVM would put it.
  float chooseAction(const llvm::LiveInterval &Range, const PriorityFeatures &Features) const;

  const llvm::DefaultPriorityAdvisor DefaultAdvisor;
  const std::shared_ptr<LiveRanges> Ranges;
  // This is null unless priority decisions are being recorded.
  TrainingSession *const Session;
  mutable const Scorer *Model;
};

} // namespace rlopt::allocation

#endif
