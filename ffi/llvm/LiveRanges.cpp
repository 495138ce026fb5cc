#include "LiveRanges.h"

#include "llvm/CodeGen/CalcSpillWeights.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;
using namespace rlopt;

float RangeSummary::frequencyWithin(const LiveRange &Other) const {
  float Sum = 0;
  for (const Access &One : Accesses)
    Sum += Other.liveAt(One.Place) ? One.Frequency : 0;
  return Sum;
}

LiveRanges::StageTensors::StageTensors(LLVMContext &Context)
    : MLModelRunner(Context, Kind::NoOp, std::size(Values)) {
  static const TensorSpec Slot = TensorSpec::createSpec<int64_t>("", {1});
  for (size_t Index = 0; Index < std::size(Values); ++Index)
    setUpBufferForTensor(Index, Slot, &Values[Index]);
}

LiveRanges::LiveRanges(const MachineFunction &MF, const RAGreedy &RA, LiveIntervals &LIS,
                       const VirtRegMap &VRM, const MachineBlockFrequencyInfo &Frequencies)
    : MF(MF), LIS(LIS), VRM(VRM), Frequencies(Frequencies), Tensors(MF.getFunction().getContext()),
      StageWriter(MF, RA, LIS.getSlotIndexes(), &Tensors) {}

int LiveRanges::stage(const LiveInterval &Range) {
  StageWriter.getPriority(Range);
  return Tensors.Values[1];
}

float LiveRanges::frequency(const MachineBasicBlock &Block) const {
  return Frequencies.getBlockFreqRelativeToEntryBlock(&Block);
}

float LiveRanges::work() {
  if (Work == 0)
    for (const MachineBasicBlock &Block : MF)
      Work += frequency(Block) *
              (1 + count_if(Block, [](auto &I) { return !I.isDebugOrPseudoInstr(); }));
  return Work;
}

static float finiteWeight(const LiveInterval &Range) { return std::min(Range.weight(), 1e30f); }

const RangeSummary &LiveRanges::summary(const LiveInterval &Range) {
  const size_t Index = Range.reg().id() - Register::index2VirtReg(0).id();
  if (Index >= Summaries.size())
    Summaries.resize(Index + 1);
  RangeSummary &Known = Summaries[Index];
  if (Known.Size != Range.getSize() || Known.Weight != finiteWeight(Range))
    Known = summarize(Range);
  return Known;
}

RangeSummary LiveRanges::summarize(const LiveInterval &Range) const {
  const MachineRegisterInfo &MRI = MF.getRegInfo();
  RangeSummary Summary;
  auto &Accesses = Summary.Accesses;
  SmallPtrSet<const MachineInstr *, 8> Seen;
  for (const MachineInstr &I : MRI.reg_nodbg_instructions(Range.reg())) {
    if (!Seen.insert(&I).second)
      continue;
    const auto [Reads, Writes] = I.readsWritesVirtualRegister(Range.reg());
    Accesses.push_back({LIS.getInstructionIndex(I).getRegSlot(), I.getOpcode(), Reads, Writes,
                        frequency(*I.getParent())});
  }
  auto InOrder = [](const Access &A, const Access &B) { return A.Place < B.Place; };
  sort(Accesses, InOrder);
  for (const Access &One : Accesses) {
    Summary.Reads += One.Reads * One.Frequency;
    Summary.Writes += One.Writes * One.Frequency;
    Summary.Copies += One.Opcode == TargetOpcode::COPY ? One.Frequency : 0;
    Summary.HottestAccess = std::max(Summary.HottestAccess, One.Frequency);
  }
  Summary.Instructions = Accesses.size();
  if (Accesses.size() > RangeSummary::MostAccesses) {
    sort(Accesses, [](auto &A, auto &B) {
      return std::tie(B.Frequency, A.Place) < std::tie(A.Frequency, B.Place);
    });
    Accesses.truncate(RangeSummary::MostAccesses);
    sort(Accesses, InOrder);
  }

  for (const LiveRange::Segment &Segment : Range)
    for (const MachineBasicBlock *Block = LIS.getMBBFromIndex(Segment.start);
         Block && LIS.getMBBStartIdx(Block) < Segment.end; Block = Block->getNextNode())
      Summary.HottestBlock = std::max(Summary.HottestBlock, frequency(*Block));
  BitVector Preserved;
  Summary.Size = Range.getSize();
  Summary.Weight = finiteWeight(Range);
  Summary.IsLocal = Range.empty() || LIS.intervalIsInOneMBB(Range);
  Summary.CrossesCall = LIS.checkRegMaskInterference(Range, Preserved);
  Summary.IsSplitProduct = VRM.getOriginal(Range.reg()) != Range.reg();
  Summary.IsRematerializable =
      VirtRegAuxInfo::isRematerializable(Range, LIS, VRM,
#if LLVM_VERSION_MAJOR >= 22
                                         MRI,
#endif
                                         *MF.getSubtarget().getInstrInfo());
  return Summary;
}
