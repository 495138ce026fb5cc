#include "allocation/AllocatorCost.h"

#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace rlopt::allocation {

// A load or a store costs 1 more than this.
static constexpr double InstructionCost = 0.2;

double costOfCode(const MachineFunction &MF, const MachineBlockFrequencyInfo &Frequencies) {
  const TargetInstrInfo &TII = *MF.getSubtarget().getInstrInfo();
  // A perfect allocation leaves no copies, so they count only once registers are assigned.
  const bool IsAllocated = MF.getRegInfo().getNumVirtRegs() == 0;
  double Total = 0;
  for (const MachineBasicBlock &Block : MF) {
    unsigned Instructions = 0, Accesses = 0;
    for (const MachineInstr &MI : Block) {
      if (MI.isMetaInstruction() || TII.isFrameInstr(MI) || (MI.isCopyLike() && !IsAllocated))
        continue;
      ++Instructions;
      Accesses += MI.mayLoad() + MI.mayStore();
    }
    Total += Frequencies.getBlockFreqRelativeToEntryBlock(&Block) *
             (InstructionCost * Instructions + Accesses);
  }
  return Total;
}

std::optional<uint64_t> profiledCalls(const Function &F) {
  if (!F.getParent()->getProfileSummary(/*IsCS=*/false))
    return std::nullopt;
  const auto Count = F.getEntryCount();
  return Count ? Count->getCount() : 0;
}

} // namespace rlopt::allocation
