#include "allocation/LiveRanges.h"

#include "llvm/CodeGen/MachineRegisterInfo.h"

using namespace llvm;

namespace rlopt::allocation {

float RangeSummary::frequencyWithin(const LiveRange &Other) const {
  float Sum = 0;
  for (const Access &A : Accesses)
    if (Other.liveAt(A.Slot))
      Sum += A.Frequency;
  return Sum;
}

LiveRanges::LiveRanges(const MachineFunction &MF, const RAGreedy &RA, LiveIntervals &LIS,
                       const VirtRegMap &VRM, const MachineBlockFrequencyInfo &Frequencies)
    : MF(MF), LIS(LIS), VRM(VRM), Frequencies(Frequencies), Stages(MF, RA, LIS.getSlotIndexes()) {}

float LiveRanges::frequency(const MachineBasicBlock &Block) const {
  return Frequencies.getBlockFreqRelativeToEntryBlock(&Block);
}

float LiveRanges::totalFrequency() {
  if (TotalFrequency != 0)
    return TotalFrequency;
  for (const MachineBasicBlock &Block : MF) {
    const auto Instructions =
        count_if(Block, [](const MachineInstr &MI) { return !MI.isDebugOrPseudoInstr(); });
    TotalFrequency += frequency(Block) * (1 + Instructions);
  }
  return TotalFrequency;
}

float LiveRanges::callFrequency() {
  if (CallFrequency)
    return *CallFrequency;
  float &Sum = CallFrequency.emplace(0);
  for (const MachineBasicBlock &Block : MF)
    if (!LIS.getRegMaskSlotsInBlock(Block.getNumber()).empty())
      Sum += frequency(Block);
  return Sum;
}

float LiveRanges::callFrequency(const LiveInterval &Range) const {
  const ArrayRef<SlotIndex> Calls = LIS.getRegMaskSlots();
  const MachineBasicBlock *Counted = nullptr;
  float Sum = 0;
  for (const LiveRange::Segment &Segment : Range)
    for (auto Call = upper_bound(Calls, Segment.start); Call != Calls.end() && *Call < Segment.end;
         ++Call)
      if (const auto *Block = LIS.getMBBFromIndex(*Call); Block != std::exchange(Counted, Block))
        Sum += frequency(*Block);
  return Sum;
}

// The list is made once and kept short, so that a decision takes no longer in a large function.
SmallVector<const LiveInterval *> LiveRanges::waitingAcrossCalls() {
  constexpr size_t MaxListed = 32;
  const MachineRegisterInfo &MRI = MF.getRegInfo();
  const auto IsWaiting = [&](Register VirtReg) {
    return !MRI.reg_nodbg_empty(VirtReg) && LIS.hasInterval(VirtReg) && !VRM.hasPhys(VirtReg);
  };
  if (!CostliestAcrossCalls) {
    SmallVector<std::pair<float, unsigned>> Ranked;
    for (unsigned Index = 0; Index < MRI.getNumVirtRegs(); ++Index) {
      const Register VirtReg = Register::index2VirtReg(Index);
      if (IsWaiting(VirtReg) && callFrequency(LIS.getInterval(VirtReg)) > 0)
        Ranked.emplace_back(-summary(LIS.getInterval(VirtReg)).splitCost(), VirtReg.id());
    }
    sort(Ranked);
    CostliestAcrossCalls.emplace();
    for (const auto &[Cost, VirtReg] : ArrayRef(Ranked).take_front(MaxListed))
      CostliestAcrossCalls->push_back(VirtReg);
  }
  SmallVector<const LiveInterval *> Waiting;
  for (const Register VirtReg : *CostliestAcrossCalls)
    if (IsWaiting(VirtReg))
      Waiting.push_back(&LIS.getInterval(VirtReg));
  return Waiting;
}

// LLVM gives an infinite weight to a range that cannot be spilled.
static float finiteWeight(const LiveInterval &Range) { return std::min(Range.weight(), 1e30f); }

const RangeSummary &LiveRanges::summary(const LiveInterval &Range) {
  const size_t Index = Range.reg().id() - Register::index2VirtReg(0).id();
  if (Index >= Summaries.size())
    Summaries.resize(Index + 1);
  RangeSummary &Cached = Summaries[Index];
  if (Cached.Size != Range.getSize() || Cached.Weight != finiteWeight(Range))
    Cached = summarize(Range);
  return Cached;
}

static void sortInCodeOrder(SmallVectorImpl<Access> &Accesses) {
  sort(Accesses, [](const Access &A, const Access &B) { return A.Slot < B.Slot; });
}

// Among equally hot accesses, the earlier ones are kept.
static void keepHottest(SmallVectorImpl<Access> &Accesses, size_t Count) {
  if (Accesses.size() <= Count)
    return;
  sort(Accesses, [](const Access &A, const Access &B) {
    return std::tie(B.Frequency, A.Slot) < std::tie(A.Frequency, B.Slot);
  });
  Accesses.truncate(Count);
  sortInCodeOrder(Accesses);
}

SmallVector<Access, 4> LiveRanges::findAccesses(const LiveInterval &Range) const {
  SmallVector<Access, 4> Accesses;
  // An instruction is listed once for each of its operands that names the register.
  SmallPtrSet<const MachineInstr *, 8> Visited;
  for (const MachineInstr &MI : MF.getRegInfo().reg_nodbg_instructions(Range.reg())) {
    if (!Visited.insert(&MI).second)
      continue;
    const auto [Reads, Writes] = MI.readsWritesVirtualRegister(Range.reg());
    Accesses.push_back({LIS.getInstructionIndex(MI).getRegSlot(), MI.getOpcode(), Reads, Writes,
                        frequency(*MI.getParent())});
  }
  sortInCodeOrder(Accesses);
  return Accesses;
}

RangeSummary LiveRanges::summarize(const LiveInterval &Range) const {
  RangeSummary Summary;
  Summary.Accesses = findAccesses(Range);
  Summary.Instructions = Summary.Accesses.size();
  for (const Access &A : Summary.Accesses) {
    Summary.Reads += A.Reads * A.Frequency;
    Summary.Writes += A.Writes * A.Frequency;
    Summary.Copies += A.Opcode == TargetOpcode::COPY ? A.Frequency : 0;
    Summary.HottestAccess = std::max(Summary.HottestAccess, A.Frequency);
  }
  keepHottest(Summary.Accesses, protocol::MaxTokens);

  for (const LiveRange::Segment &Segment : Range)
    for (const MachineBasicBlock *Block = LIS.getMBBFromIndex(Segment.start);
         Block && LIS.getMBBStartIdx(Block) < Segment.end; Block = Block->getNextNode())
      Summary.HottestBlock = std::max(Summary.HottestBlock, frequency(*Block));

  BitVector PreservedRegisters;
  Summary.Size = Range.getSize();
  Summary.Weight = finiteWeight(Range);
  Summary.IsLocal = Range.empty() || LIS.intervalIsInOneMBB(Range);
  Summary.CrossesCall = LIS.checkRegMaskInterference(Range, PreservedRegisters);
  Summary.Calls = Summary.CrossesCall ? callFrequency(Range) : 0;
  Summary.IsSplitProduct = VRM.getOriginal(Range.reg()) != Range.reg();
  Summary.IsRematerializable = compat::isRematerializable(Range, LIS, VRM, MF);
  return Summary;
}

} // namespace rlopt::allocation
