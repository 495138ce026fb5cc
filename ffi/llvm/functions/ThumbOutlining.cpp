// Outlines Thumb-2 code, before LLVM's own outliner does.
//
// LLVM's leaves out loads from a constant pool, which every address and every large constant needs,
// and conditional instructions. It then gets what is left, such as the functions that call nothing.

#include "functions/Thumb.h"
#include "functions/ThumbSteps.h"

#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/MC/MCDwarf.h"

using namespace llvm;

namespace rlopt::functions {
namespace {

bool hasInnerCall(Steps Sequence) {
  return any_of(Sequence.drop_back(), [](const Step &Each) { return Each.Role == Step::Call; });
}

// Returns a register that can be pushed and popped with lr, because the sequence leaves it alone.
MCRegister findFiller(Steps Sequence) {
  const MachineFunction &MF = *Sequence.front().First->getMF();
  for (const MCRegister Filler : reverse(drop_begin(Thumb::get(MF).Low, 4)))
    if (none_of(codeOf(Sequence), [&](const MachineInstr &MI) {
          return MI.modifiesRegister(Filler, MF.getSubtarget().getRegisterInfo());
        }))
      return Filler;
  return {};
}

struct ThumbOutlining final : OutliningTarget {
  void describe(MachineFunction &MF, std::vector<Step> &All) override { appendThumbSteps(MF, All); }

  std::optional<Cost> costOfBody(Steps Sequence) const override {
    const bool IsTail = Sequence.back().Role == Step::Exit;
    Cost Body{0, 0, false};
    for (const Step &Each : Sequence) {
      if (Each.Role == Step::Epilogue ? !IsTail
                                      : Each.Role == Step::Exit && &Each != &Sequence.back())
        return std::nullopt;
      Body.Bytes += Each.BodyBytes;
    }
    if (IsTail)
      return Body;
    if (hasInnerCall(Sequence) && !findFiller(Sequence))
      return std::nullopt;
    Body.Bytes += hasInnerCall(Sequence) ? 4 : Sequence.back().Role == Step::Call ? 0 : 2;
    return Body;
  }

  std::optional<int> bytesOfCall(Steps Sequence) const override {
    // An outlined function has no unwind table that describes a frame.
    const bool IsTail = Sequence.back().Role == Step::Exit;
    if (!Sequence.front().MayCall ||
        ((IsTail || hasInnerCall(Sequence)) &&
         Sequence.front().First->getMF()->getFunction().needsUnwindTableEntry()))
      return std::nullopt;
    if (!IsTail && hasInnerCall(Sequence) &&
        !all_of(Sequence, [](const Step &Each) { return Each.AllowsFrame; }))
      return std::nullopt;
    return Thumb::CallBytes;
  }

  void appendBody(Steps Sequence, MachineBasicBlock &Into) const override {
    if (Sequence.back().Role == Step::Exit)
      return appendTail(Sequence, Into);
    if (hasInnerCall(Sequence))
      return appendWithFrame(Sequence, Into);
    const Thumb &Isa = Thumb::get(*Into.getParent());
    for (const MachineInstr &MI : codeOf(Sequence))
      appendCopy(MI, Into);
    if (Sequence.back().Role != Step::Call) {
      always(build(Into, Isa.tBX_RET));
      return;
    }
    MachineInstr &Call = Into.back();
    if (Call.getOpcode() == Isa.tBL)
      always(build(Into, Isa.tTAILJMPdND).add(Call.getOperand(2)));
    else
      build(Into, Isa.tTAILJMPr).add(Call.getOperand(2));
    Call.eraseFromParent();
  }

  MachineInstr &insertCall(Steps Sequence, const GlobalValue &Body) const override {
    MachineInstr &First = *Sequence.front().First;
    const Thumb &Isa = Thumb::get(*First.getMF());
    const bool IsTail = Sequence.back().Role == Step::Exit;
    const MachineInstrBuilder Call = BuildMI(
        *First.getParent(), First, DebugLoc(),
        First.getMF()->getSubtarget().getInstrInfo()->get(IsTail ? Isa.tTAILJMPdND : Isa.tBL));
    return IsTail ? *always(Call.addGlobalAddress(&Body)) : *always(Call).addGlobalAddress(&Body);
  }

private:
  static MachineInstrBuilder build(MachineBasicBlock &Into, unsigned Opcode) {
    return BuildMI(&Into, DebugLoc(), Into.getParent()->getSubtarget().getInstrInfo()->get(Opcode));
  }

  static MachineInstrBuilder always(MachineInstrBuilder Instruction) {
    return Instruction.addImm(Thumb::Always).addReg(0);
  }

  // The code is jumped to, with the frame that it takes down. What it pops tells what is saved
  // where.
  static void appendTail(Steps Sequence, MachineBasicBlock &Into) {
    const Thumb &Isa = Thumb::get(*Into.getParent());
    const TargetRegisterInfo &TRI = *Into.getParent()->getSubtarget().getRegisterInfo();
    SmallVector<MCRegister> Saved;
    for (const MachineOperand &Popped : Sequence.back().First->explicit_operands())
      if (Popped.isReg() && Popped.isDef() && Popped.getReg() != Isa.SP)
        Saved.push_back(Popped.getReg() == Isa.PC ? Isa.LR : Popped.getReg().asMCReg());
    auto BytesFreed = [](const Step &Of) {
      return Of.Role == Step::Epilogue ? Thumb::WordBytes * Of.First->getOperand(2).getImm() : 0;
    };
    int64_t Frame = Thumb::WordBytes * Saved.size();
    for (const Step &Each : Sequence)
      Frame += BytesFreed(Each);
    appendCFI(Into, MCCFIInstruction::cfiDefCfaOffset(nullptr, Frame));
    for (const auto [Index, Restored] : enumerate(reverse(Saved)))
      appendCFI(Into, MCCFIInstruction::createOffset(nullptr, TRI.getDwarfRegNum(Restored, true),
                                                     -Thumb::WordBytes * int(Index + 1)));
    for (const Step &Each : Sequence) {
      for (const MachineInstr &MI : codeOf(Each))
        appendCopy(MI, Into);
      if (BytesFreed(Each))
        appendCFI(Into, MCCFIInstruction::cfiDefCfaOffset(nullptr, Frame -= BytesFreed(Each)));
    }
  }

  static void appendWithFrame(Steps Sequence, MachineBasicBlock &Into) {
    const Thumb &Isa = Thumb::get(*Into.getParent());
    const MCRegister Filler = findFiller(Sequence);
    const int Link =
        Into.getParent()->getSubtarget().getRegisterInfo()->getDwarfRegNum(Isa.LR, true);
    always(build(Into, Isa.tPUSH)).addReg(Filler).addReg(Isa.LR);
    appendCFI(Into, MCCFIInstruction::cfiDefCfaOffset(nullptr, Thumb::FrameBytes));
    appendCFI(Into, MCCFIInstruction::createOffset(nullptr, Link, -Thumb::WordBytes));
    for (const MachineInstr &MI : codeOf(Sequence)) {
      if (Isa.copiesStackPointer(MI)) {
        always(build(Into, Isa.tADDrSPi)
                   .add(MI.getOperand(0))
                   .addReg(Isa.SP)
                   .addImm(Thumb::FrameBytes / Thumb::WordBytes));
        continue;
      }
      MachineInstr &Copy = appendCopy(MI, Into);
      if (const auto Offset = Isa.stackOffsetOf(MI))
        Copy.getOperand(Offset->Operand)
            .setImm(MI.getOperand(Offset->Operand).getImm() + Thumb::FrameBytes / Offset->Unit);
    }
    always(build(Into, Isa.tPOP_RET)).addDef(Filler).addDef(Isa.PC);
  }
};

} // namespace

std::unique_ptr<OutliningTarget> createThumbOutlining() {
  return std::make_unique<ThumbOutlining>();
}

} // namespace rlopt::functions
