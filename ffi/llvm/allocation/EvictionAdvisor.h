// Asks a policy which live ranges to evict when a range finds no free register.

#ifndef RLOPT_LLVM_ALLOCATION_EVICTIONADVISOR_H
#define RLOPT_LLVM_ALLOCATION_EVICTIONADVISOR_H

#include "allocation/EvictionFeatures.h"
#include "allocation/Scorer.h"

namespace rlopt::allocation {

class TrainingSession;

inline bool evictionPolicyIsRequested() { return options::Evict.getNumOccurrences() > 0; }

// Returns the policy that -rlopt-evict asks for. Returns null if it asks for none, or after an
// error has been reported.
const Scorer *evictionPolicy(llvm::LLVMContext &Context);

// The allocator creates one advisor for each function.
class EvictionAdvisor final : public llvm::RegAllocEvictionAdvisor {
public:
  EvictionAdvisor(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
                  const llvm::MachineBlockFrequencyInfo &Frequencies);

  const std::shared_ptr<LiveRanges> &ranges() const { return Ranges; }

  llvm::MCRegister tryFindEvictionCandidate(const llvm::LiveInterval &VirtReg,
                                            const llvm::AllocationOrder &Order,
                                            uint8_t CostPerUseLimit,
                                            const llvm::SmallVirtRegSet &Fixed) const override;
  bool canEvictHintInterference(const llvm::LiveInterval &VirtReg, llvm::MCRegister Hint,
                                const llvm::SmallVirtRegSet &Fixed) const override;

private:
  // These limits make the allocation end, whatever the policy does. A policy may evict one range
  // only so often, and may make only so many decisions for each range that the function began with.
  static constexpr unsigned MaxEvictionsOfRange = 12;
  static constexpr unsigned MaxDecisionsPerRange = 16;

  // The default advisor's methods are private, so they are called through its base class.
  const llvm::RegAllocEvictionAdvisor &heuristic() const { return DefaultAdvisor; }

  // Returns the evictions that a policy may choose from, in LLVM's order of registers. The last is
  // that of `VirtReg` itself.
  llvm::SmallVector<Eviction, 16> legalEvictions(const llvm::LiveInterval &VirtReg,
                                                 llvm::MCRegister HeuristicChoice) const;
  bool isLegal(const llvm::LiveInterval &VirtReg, llvm::MCRegister PhysReg) const;
  Eviction evictionFrom(const llvm::LiveInterval &VirtReg, llvm::MCRegister PhysReg) const;

  // Returns the index of the eviction to make. `Default` is the index of LLVM's choice.
  size_t choose(llvm::MutableArrayRef<Eviction> Evictions, size_t Default) const;

  const llvm::DefaultEvictionAdvisor DefaultAdvisor;
  const std::shared_ptr<LiveRanges> Ranges;
  // This is null unless eviction decisions are being recorded.
  TrainingSession *const Session;

  // LLVM's interface is const, so all that changes with the decisions is mutable.
  mutable const Scorer *Model;
  mutable size_t DecisionsLeft;
  mutable llvm::DenseMap<llvm::Register, unsigned> TimesEvicted;
};

} // namespace rlopt::allocation

#endif
