// What policies are told of the live ranges of one function.

#ifndef RLOPT_LLVM_LIVERANGES_H
#define RLOPT_LLVM_LIVERANGES_H

#include "AllocatorInterface.h"

#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"

#include <deque>

namespace rlopt {

// An instruction that reads or writes a range. Frequencies are relative to the function's entry.
struct Access {
  llvm::SlotIndex Place;
  unsigned Opcode;
  bool Reads, Writes;
  float Frequency;
};

struct RangeSummary {
  // The most accesses that are kept: the hottest, in the order of the code.
  static constexpr size_t MostAccesses = 64;

  llvm::SmallVector<Access, 4> Accesses;
  unsigned Instructions = 0, Size = 0;
  // Sums of frequencies.
  float Reads = 0, Writes = 0, Copies = 0;
  float HottestAccess = 0, HottestBlock = 0;
  // LLVM's, but finite.
  float Weight = 0;
  bool IsLocal = false, IsRematerializable = false, CrossesCall = false, IsSplitProduct = false;

  // The allocation score of spilling it everywhere.
  float spillCost() const { return IsRematerializable ? Reads : 4 * Reads + Writes; }
  // The frequency of its accesses while another range is live.
  float frequencyWithin(const llvm::LiveRange &Other) const;
};

// From 0 to 1, and one half if they are equal.
inline float balance(float A, float B) { return A + B > 0 ? A / (A + B) : 0.5f; }

class LiveRanges {
public:
  // LLVM's stages from this one on can no longer be split or spilled.
  static constexpr int FinalStage = 5;

  LiveRanges(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA, llvm::LiveIntervals &LIS,
             const llvm::VirtRegMap &VRM, const llvm::MachineBlockFrequencyInfo &Frequencies);

  // It stays in place, and is brought up to date when the range has changed.
  const RangeSummary &summary(const llvm::LiveInterval &Range);
  int stage(const llvm::LiveInterval &Range);
  // The sum of all instructions' frequencies.
  float work();

  const llvm::MachineFunction &MF;
  llvm::LiveIntervals &LIS;
  const llvm::VirtRegMap &VRM;

private:
  struct StageTensors final : llvm::MLModelRunner {
    StageTensors(llvm::LLVMContext &Context);
    void *evaluateUntyped() override { return &Reply; }
    int64_t Values[3] = {};
    float Reply = 0;
  };

  float frequency(const llvm::MachineBasicBlock &Block) const;
  RangeSummary summarize(const llvm::LiveInterval &Range) const;

  const llvm::MachineBlockFrequencyInfo &Frequencies;
  StageTensors Tensors;
  const llvm::MLPriorityAdvisor StageWriter;
  // By the register's index.
  std::deque<RangeSummary> Summaries;
  float Work = 0;
};

} // namespace rlopt

#endif
