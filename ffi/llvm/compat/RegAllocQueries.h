// Asks the greedy register allocator for things that it keeps private, or gives in another way in
// each release.

#ifndef RLOPT_LLVM_COMPAT_REGALLOCQUERIES_H
#define RLOPT_LLVM_COMPAT_REGALLOCQUERIES_H

#include "compat/RegAllocDeclarations.h"

namespace rlopt::compat {

// The allocator takes each live range through a series of stages. These are the numbers of the
// stage of a range's first try, and of the first stage in which it cannot be split or spilled.
inline constexpr int FirstStage = 1;
inline constexpr int FinalStage = 5;

// Reads the stage of a live range.
//
// The only exported code that reveals a stage is LLVM's MLPriorityAdvisor, which writes it into the
// inputs of a model runner. This class is such a runner, without a model.
class StageReader final : private llvm::MLModelRunner {
public:
  StageReader(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
              llvm::SlotIndexes *Indexes);

  int stage(const llvm::LiveInterval &Range) {
    Advisor.getPriority(Range);
    return Inputs[StageInput];
  }

private:
  enum { SizeInput, StageInput, WeightInput, InputCount };

  void *evaluateUntyped() override { return &UnusedPriority; }

  int64_t Inputs[InputCount] = {};
  float UnusedPriority = 0;
  const llvm::MLPriorityAdvisor Advisor;
};

// Runs the default advisor's test of whether `VirtReg` may evict the ranges that are in `PhysReg`,
// with no limit on the cost.
bool canEvictInterference(const llvm::DefaultEvictionAdvisor &Advisor,
                          const llvm::LiveInterval &VirtReg, llvm::MCRegister PhysReg);

// Whether every definition of the range can be computed again instead of being spilled.
bool isRematerializable(const llvm::LiveInterval &Range, const llvm::LiveIntervals &LIS,
                        const llvm::VirtRegMap &VRM, const llvm::MachineFunction &MF);

} // namespace rlopt::compat

#endif
