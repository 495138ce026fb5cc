// Answers from a policy when a live range finds no free register.

#ifndef RLOPT_LLVM_EVICTIONADVISOR_H
#define RLOPT_LLVM_EVICTIONADVISOR_H

#include "EvictionFeatures.h"
#include "Scorer.h"

namespace rlopt {

class Study;

class EvictionAdvisor final : public llvm::RegAllocEvictionAdvisor {
public:
  // As in LLVM's own ML advisor: 32 registers, and the range itself.
  static constexpr size_t MostCandidates = 33;

  EvictionAdvisor(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
                  const llvm::MachineBlockFrequencyInfo &Frequencies);

  // The one that the options name, if any.
  static const Scorer *policy(llvm::LLVMContext &Context);
  const std::shared_ptr<LiveRanges> &ranges() const { return Ranges; }

  llvm::MCRegister tryFindEvictionCandidate(const llvm::LiveInterval &Own,
                                            const llvm::AllocationOrder &Order, uint8_t CostLimit,
                                            const llvm::SmallVirtRegSet &Fixed) const override;
  bool canEvictHintInterference(const llvm::LiveInterval &Own, llvm::MCRegister Hint,
                                const llvm::SmallVirtRegSet &Fixed) const override;

private:
  // A policy may not evict a range more often than this, nor make more decisions for each of the
  // function's first ranges.
  static constexpr unsigned MostEvictions = 12, MostDecisions = 16;

  llvm::SmallVector<Eviction, 16> evictions(const llvm::LiveInterval &Own,
                                            llvm::MCRegister Usual) const;
  std::optional<Eviction> evictionOf(const llvm::LiveInterval &Own,
                                     llvm::MCRegister Register) const;

  const llvm::DefaultEvictionAdvisor Heuristic;
  const std::shared_ptr<LiveRanges> Ranges;
  mutable const Scorer *Policy;
  Study *const Studying;
  mutable size_t DecisionsLeft;
  mutable llvm::DenseMap<llvm::Register, unsigned> TimesEvicted;
};

} // namespace rlopt

#endif
