// Outlines x86-64 code. LLVM's outliner touches no call and no stack slot on this target, which is
// most of the code, and it does not count the unwind tables.
//
// A sequence that ends in a call becomes a function that ends in a jump, so the callee returns
// straight to the original function. No outlined function is thus ever on the stack below another,
// and exceptions never pass through one.

#include "functions/OutliningTarget.h"
#include "functions/X86.h"
#include "functions/X86Steps.h"

#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/MC/MCDwarf.h"

using namespace llvm;

namespace rlopt::functions {
namespace {

// An entry of .eh_frame that describes nothing, and its line in the linker's index.
constexpr int UnwindEntryBytes = 28;

// Writes the code and the unwind table of one outlined sequence.
class X86Body {
public:
  explicit X86Body(MachineBasicBlock &Into)
      : Into(Into), MF(*Into.getParent()), Isa(X86::get(MF)),
        TII(*MF.getSubtarget().getInstrInfo()), TRI(*MF.getSubtarget().getRegisterInfo()) {}

  // The code is called, so the stack has one more slot.
  void appendCalled(Steps Sequence) {
    for (const MachineInstr &MI : codeOf(Sequence)) {
      if (MI.getOpcode() == Isa.MOV64rr && MI.getOperand(1).getReg() == Isa.RSP) {
        build(Isa.LEA64r)
            .add(MI.getOperand(0))
            .addReg(Isa.RSP)
            .addImm(1)
            .addReg(0)
            .addImm(X86::SlotBytes)
            .addReg(0);
        continue;
      }
      MachineInstr &Copy = append(MI);
      const std::optional<unsigned> Address = X86::addressOf(MI);
      if (Address && Copy.getOperand(*Address).getReg() == Isa.RSP) {
        MachineOperand &Displacement = Copy.getOperand(*Address + X86::Displacement);
        Displacement.setImm(Displacement.getImm() + X86::SlotBytes);
      }
      if (MI.isCall())
        Copy.setDesc(TII.get(MI.getOpcode() == Isa.CALL64m   ? Isa.TAILJMPm64
                             : MI.getOpcode() == Isa.CALL64r ? Isa.TAILJMPr64
                                                             : Isa.TAILJMPd64));
    }
    if (Sequence.back().Role != Step::Call)
      build(Isa.RET64);
  }

  // The code is jumped to, with the frame that it takes down. What it pops tells what is saved
  // where.
  void appendTail(Steps Sequence) {
    SmallVector<std::pair<Register, int64_t>> Saved;
    int64_t Popped = 0;
    for (const MachineInstr &MI : codeOf(Sequence)) {
      if (MI.getOpcode() == Isa.POP64r && MI.getFlag(MachineInstr::FrameDestroy) &&
          isCalleeSaved(MI.getOperand(0).getReg()))
        Saved.emplace_back(MI.getOperand(0).getReg(), Popped);
      Popped -= growthOfStack(MI);
    }
    if (Popped)
      setFrame(Popped + X86::SlotBytes);
    for (const auto &[Restored, Offset] : Saved)
      appendCFI(Into, MCCFIInstruction::createOffset(nullptr, dwarfNumber(Restored),
                                                     Offset - FrameBytes));
    for (const MachineInstr &MI : codeOf(Sequence))
      append(MI);
  }

  // The return address waits in r11 while the registers take its place. It is pushed back, so that
  // the processor sees a return for each call.
  void appendPrologue(Steps Sequence) {
    const unsigned ReturnAddress = dwarfNumber(TRI.getRARegister());
    build(Isa.POP64r).addDef(Isa.R11);
    setFrame(0);
    appendCFI(Into, MCCFIInstruction::createRegister(nullptr, ReturnAddress, dwarfNumber(Isa.R11)));
    for (const MachineInstr &MI : codeOf(Sequence))
      append(MI);
    build(Isa.PUSH64r).addReg(Isa.R11);
    setFrame(FrameBytes + X86::SlotBytes);
    build(Isa.RET64);
  }

private:
  MachineInstrBuilder build(unsigned Opcode) { return BuildMI(&Into, DebugLoc(), TII.get(Opcode)); }

  unsigned dwarfNumber(Register Of) const { return TRI.getDwarfRegNum(Of, /*isEH=*/true); }

  bool isCalleeSaved(Register Of) const {
    for (const MCPhysReg *Saved = MF.getRegInfo().getCalleeSavedRegs(); *Saved; ++Saved)
      if (*Saved == Of)
        return true;
    return false;
  }

  int64_t growthOfStack(const MachineInstr &MI) const {
    if (MI.getOpcode() == Isa.ADD64ri32 && MI.getOperand(0).getReg() == Isa.RSP)
      return -MI.getOperand(2).getImm();
    if (MI.getOpcode() == Isa.PUSH64r || MI.getOpcode() == Isa.PUSH64i32)
      return X86::SlotBytes;
    return MI.getOpcode() == Isa.POP64r ? -X86::SlotBytes : 0;
  }

  void setFrame(int64_t Bytes) {
    appendCFI(Into, MCCFIInstruction::cfiDefCfaOffset(nullptr, FrameBytes = Bytes));
  }

  MachineInstr &append(const MachineInstr &MI) {
    MachineInstr &Copy = appendCopy(MI, Into);
    if (const int64_t Growth = growthOfStack(MI))
      setFrame(FrameBytes + Growth);
    return Copy;
  }

  MachineBasicBlock &Into;
  MachineFunction &MF;
  const X86 &Isa;
  const TargetInstrInfo &TII;
  const TargetRegisterInfo &TRI;
  // The distance from the stack pointer to what it was before the call.
  int64_t FrameBytes = X86::SlotBytes;
};

struct X86Outlining final : OutliningTarget {
  void describe(MachineFunction &MF, std::vector<Step> &All) override { appendX86Steps(MF, All); }

  std::optional<Cost> costOfBody(Steps Sequence) const override {
    const Step::RoleKind End = Sequence.back().Role;
    const bool HasTable = Sequence.front().First->getMF()->getFunction().hasUWTable();
    Cost Body{0, HasTable ? UnwindEntryBytes : 0, HasTable};
    for (const Step &Each : Sequence) {
      const bool IsInOrder =
          Each.Role == Step::Plain || (Each.Role == Step::Epilogue   ? End == Step::Exit
                                       : Each.Role == Step::Prologue ? Sequence.size() == 1
                                                                     : &Each == &Sequence.back());
      if (!IsInOrder)
        return std::nullopt;
      Body.Bytes += Each.BodyBytes;
      Body.CanShareEntry &= Each.Role != Step::Epilogue && Each.Role != Step::Prologue;
    }
    Body.IsCommon = all_of(Sequence, [](const Step &Each) {
      return Each.Role == Step::Prologue ||
             Each.First->getOpcode() == X86::get(*Each.First->getMF()).POP64r ||
             (Each.Role == Step::Exit && !Each.First->isCall());
    });
    if (End == Step::Plain)
      Body.Bytes += 1;
    if (End == Step::Prologue)
      Body.Bytes += 5 + (HasTable ? 4 * X86::StackChangeBytes : 0);
    return Body;
  }

  std::optional<int> bytesOfCall(Steps Sequence) const override {
    if (Sequence.back().Role == Step::Exit || Sequence.front().MayCall)
      return X86::CallBytes;
    return std::nullopt;
  }

  void appendBody(Steps Sequence, MachineBasicBlock &Into) const override {
    X86Body Body(Into);
    if (Sequence.back().Role == Step::Exit)
      Body.appendTail(Sequence);
    else if (Sequence.back().Role == Step::Prologue)
      Body.appendPrologue(Sequence);
    else
      Body.appendCalled(Sequence);
  }

  MachineInstr &insertCall(Steps Sequence, const GlobalValue &Body) const override {
    MachineInstr &First = *Sequence.front().First;
    const X86 &Isa = X86::get(*First.getMF());
    const unsigned Opcode = Sequence.back().Role == Step::Exit ? Isa.TAILJMPd64 : Isa.CALL64pcrel32;
    return *BuildMI(*First.getParent(), First, DebugLoc(),
                    First.getMF()->getSubtarget().getInstrInfo()->get(Opcode))
                .addGlobalAddress(&Body);
  }
};

} // namespace

std::unique_ptr<OutliningTarget> createX86Outlining() { return std::make_unique<X86Outlining>(); }

} // namespace rlopt::functions
