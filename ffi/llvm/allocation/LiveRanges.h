// Summarizes the live ranges of one function, for the features of both allocation policies.
//
// Every frequency here is relative to that of the function's entry.

#ifndef RLOPT_LLVM_ALLOCATION_LIVERANGES_H
#define RLOPT_LLVM_ALLOCATION_LIVERANGES_H

#include "allocation/Protocol.gen.h"
#include "compat/RegAllocQueries.h"

#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"

#include <deque>

namespace rlopt::allocation {

// An instruction that reads or writes a live range.
struct Access {
  llvm::SlotIndex Slot;
  unsigned Opcode;
  bool Reads;
  bool Writes;
  float Frequency;
};

struct RangeSummary {
  // The range's accesses in the order of the code. Of more than protocol::MaxTokens, only the
  // hottest are kept.
  llvm::SmallVector<Access, 4> Accesses;
  // The number of its accesses, including those that were not kept.
  unsigned Instructions = 0;
  // The number of slot indexes that it spans.
  unsigned Size = 0;
  // The summed frequencies of the instructions that read it, that write it, and that are copies.
  float Reads = 0;
  float Writes = 0;
  float Copies = 0;
  // The frequencies of its hottest access, and of the hottest block in which it is live.
  float HottestAccess = 0;
  float HottestBlock = 0;
  // The summed frequency of the blocks in which it is live across a call.
  float Calls = 0;
  // LLVM's spill weight, limited to a finite value.
  float Weight = 0;
  bool IsLocal = false;
  bool IsRematerializable = false;
  bool CrossesCall = false;
  bool IsSplitProduct = false;

  // Returns what spilling the range everywhere would add to the allocation score, in which a load
  // counts four times as much as a store or a rematerialization.
  float spillCost() const { return IsRematerializable ? Reads : 4 * Reads + Writes; }

  // Estimates the loads and stores that the range needs if it loses its register. If it crosses
  // calls, it only has to be in memory during those.
  float splitCost() const {
    const float Limit = CrossesCall ? Calls : Reads + Writes;
    return IsRematerializable ? 0.2f * std::min(Reads, Limit)
                              : std::min(Reads, Limit) + std::min(Writes, Limit);
  }

  // Returns the summed frequency of the accesses at which another range is live.
  float frequencyWithin(const llvm::LiveRange &Other) const;
};

// Compares two amounts as a number from 0 to 1, which is one half if they are equal.
inline float balance(float A, float B) { return A + B > 0 ? A / (A + B) : 0.5f; }

class LiveRanges {
public:
  LiveRanges(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA, llvm::LiveIntervals &LIS,
             const llvm::VirtRegMap &VRM, const llvm::MachineBlockFrequencyInfo &Frequencies);

  // Returns the summary of a range, which is computed again if the range has changed. The reference
  // stays valid for as long as this object.
  const RangeSummary &summary(const llvm::LiveInterval &Range);

  int stage(const llvm::LiveInterval &Range) { return Stages.stage(Range); }

  // Returns the summed frequency of all of the function's instructions.
  float totalFrequency();

  // Returns the summed frequency of the blocks that have calls.
  float callFrequency();

  // Returns the costliest of the ranges that cross calls and are still waiting for a register.
  llvm::SmallVector<const llvm::LiveInterval *> waitingAcrossCalls();

  const llvm::MachineFunction &MF;
  llvm::LiveIntervals &LIS;
  const llvm::VirtRegMap &VRM;

private:
  float frequency(const llvm::MachineBasicBlock &Block) const;
  llvm::SmallVector<Access, 4> findAccesses(const llvm::LiveInterval &Range) const;
  float callFrequency(const llvm::LiveInterval &Range) const;
  RangeSummary summarize(const llvm::LiveInterval &Range) const;

  const llvm::MachineBlockFrequencyInfo &Frequencies;
  compat::StageReader Stages;
  // This is indexed by the virtual register's index. A deque grows without moving its elements.
  std::deque<RangeSummary> Summaries;
  // These are computed when they are first asked for.
  float TotalFrequency = 0;
  std::optional<float> CallFrequency;
  std::optional<llvm::SmallVector<llvm::Register>> CostliestAcrossCalls;
};

} // namespace rlopt::allocation

#endif
