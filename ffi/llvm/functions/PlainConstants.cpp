#include "functions/PlainConstants.h"
#include "functions/X86.h"

#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;

namespace rlopt::functions {

void usePlainConstants(MachineFunction &MF) {
  if (MF.getSubtarget().getFrameLowering()->hasFP(MF))
    return;
  const X86 &Isa = X86::get(MF);
  const TargetInstrInfo &TII = *MF.getSubtarget().getInstrInfo();
  const TargetRegisterInfo *TRI = MF.getSubtarget().getRegisterInfo();
  for (MachineBasicBlock &Block : MF) {
    for (MachineInstr &MI : make_early_inc_range(Block)) {
      const bool IsWide = MI.getOpcode() == Isa.MOV64ImmSExti8;
      if (!IsWide && MI.getOpcode() != Isa.MOV32ImmSExti8)
        continue;
      const Register Target = MI.getOperand(0).getReg();
      const int64_t Value = MI.getOperand(1).getImm();
      if (Value == -1 &&
          Block.computeRegisterLiveness(TRI, Isa.EFLAGS, MI) == MachineBasicBlock::LQR_Dead) {
        // Setting all bits takes two bytes less than a move.
        MI.setDesc(TII.get(IsWide ? Isa.OR64ri32 : Isa.OR32ri));
        MI.removeOperand(1);
        MachineInstrBuilder(MF, MI)
            .addReg(Target, RegState::Undef)
            .addImm(-1)
            .addReg(Isa.EFLAGS, RegState::ImplicitDefine | RegState::Dead);
      } else if (IsWide && Value > 0) {
        // A move into the lower half clears the upper one, and is shorter.
        const TargetRegisterClass &Halves =
            *TRI->getRegClass(TII.get(Isa.MOV32ri).operands().front().RegClass);
        MI.setDesc(TII.get(Isa.MOV32ri));
        MI.getOperand(0).setReg(*find_if(TRI->subregs(Target.asMCReg()),
                                         [&](MCPhysReg Part) { return Halves.contains(Part); }));
        MachineInstrBuilder(MF, MI).addReg(Target, RegState::ImplicitDefine);
      } else {
        MI.setDesc(TII.get(IsWide ? Isa.MOV64ri32 : Isa.MOV32ri));
      }
    }
  }
}

} // namespace rlopt::functions
