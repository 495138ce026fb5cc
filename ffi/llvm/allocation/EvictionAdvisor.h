// Asks a policy which live ranges to evict when a range finds no free register.

#ifndef RLOPT_LLVM_ALLOCATION_EVICTIONADVISOR_H
#define RLOPT_LLVM_ALLOCATION_EVICTIONADVISOR_H

#include "allocation/EvictionFeatures.h"
#include "allocation/Scorer.h"
#include "allocation/UnsavedRegisters.h"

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

  // The registers that a range may have, in the order in which LLVM tries them.
  struct RegisterOrder {
    llvm::SmallVector<llvm::MCPhysReg, 32> Registers;
    // This many of the first registers are hints.
    size_t Hints;
  };
  RegisterOrder registerOrder(const llvm::LiveInterval &VirtReg) const;

  // Whether the policy decides on the first use of each callee-saved register in this function.
  bool decidesSaves() const;

  // Tells the training session that a decision follows.
  void beginDecision() const;

  // Returns the register that the policy chooses for the range, or none to split or spill it.
  llvm::MCRegister decide(const llvm::LiveInterval &VirtReg, const RegisterOrder &Order,
                          llvm::MCRegister HeuristicChoice, llvm::MCRegister Save) const;

  // Returns the evictions that a policy may choose from, in LLVM's order of registers. The last is
  // that of `VirtReg` itself.
  llvm::SmallVector<Eviction, 16> legalEvictions(const llvm::LiveInterval &VirtReg,
                                                 const RegisterOrder &Order,
                                                 llvm::MCRegister HeuristicChoice,
                                                 llvm::MCRegister Save) const;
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
  mutable UnsavedRegisters Unsaved;
  mutable size_t DecisionsLeft;
  mutable llvm::DenseMap<llvm::Register, unsigned> TimesEvicted;
};

} // namespace rlopt::allocation

#endif
