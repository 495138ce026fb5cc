#include "functions/Branches.h"
#include "functions/Architecture.h"

#include "llvm/CodeGen/MachineJumpTableInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;

namespace rlopt::functions {

// Each improvement takes time in proportion to the function, so larger ones are left alone.
static constexpr size_t MaxBlocks = 8000;

std::optional<Branches> Branches::of(MachineFunction &MF) {
  if (MF.size() < 3 || MF.size() > MaxBlocks || MF.hasBBSections())
    return std::nullopt;
  Branches Sizes;
  Sizes.TII = MF.getSubtarget().getInstrInfo();
  const Architecture Target = architectureOf(*MF.getFunction().getParent());
  if (Target == Architecture::X86) {
    Sizes.Jump = {2, 5, 128};
    Sizes.Conditional = {2, 6, 128};
    Sizes.Encoder.emplace(MF);
    return Sizes;
  }
  // The loop instructions of Armv8.1-M can only branch in one direction.
  if (Target == Architecture::Arm && MF.getSubtarget().checkFeatures("+thumb-mode,+thumb2") &&
      !MF.getSubtarget().checkFeatures("+lob")) {
    Sizes.Jump = {2, 4, 2044};
    Sizes.Conditional = {2, 4, 252};
    return Sizes;
  }
  return std::nullopt;
}

int Branches::bytes(const MachineInstr &MI) const {
  if (Encoder)
    return Encoder->bytes(MI);
  // Arm's last pass shortens these, and adds a byte for each entry of a jump table.
  int Bytes = TII->getInstSizeInBytes(MI);
  for (const MachineOperand &Operand : MI.operands()) {
    if (Operand.isCPI())
      return 2;
    if (Operand.isJTI())
      return MI.isTerminator()
                 ? MI.getMF()->getJumpTableInfo()->getJumpTables()[Operand.getIndex()].MBBs.size()
                 : 0;
  }
  return Bytes;
}

bool Branches::canFuseTest(MachineBasicBlock &Block, const BlockExit &Exit) const {
  // Arm's conditions begin with "equal" and "not equal".
  if (isX86() || !Exit.Taken || !Exit.Condition[0].isImm() || Exit.Condition[0].getImm() > 1)
    return false;
  for (const MachineInstr &MI : reverse(Block))
    if (MI.isCompare())
      return TII->getName(MI.getOpcode()) == "tCMPi8" && MI.getOperand(1).getImm() == 0;
  return false;
}

BlockExit Branches::exitOf(MachineBasicBlock &Block) const {
  BlockExit Exit;
  MachineBasicBlock *First = nullptr, *Second = nullptr;
  Exit.IsAnalyzable = !TII->analyzeBranch(Block, First, Second, Exit.Condition);
  for (const MachineInstr &MI : Block)
    if (!Exit.IsAnalyzable || !MI.isTerminator())
      Exit.BodyBytes += bytes(MI);

  MachineBasicBlock *Next = Block.getNextNode();
  if (!Exit.IsAnalyzable) {
    Exit.Otherwise = Block.canFallThrough() ? Next : nullptr;
  } else if (!Exit.Condition.empty()) {
    Exit.Taken = First;
    Exit.Otherwise = Second ? Second : Next;
  } else if (First) {
    Exit.Otherwise = First;
  } else if (Next && Block.isSuccessor(Next) && !Next->isEHPad()) {
    Exit.Otherwise = Next;
  }
  Exit.CanFuseTest = canFuseTest(Block, Exit);
  return Exit;
}

} // namespace rlopt::functions
