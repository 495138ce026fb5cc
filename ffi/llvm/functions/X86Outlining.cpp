// Outlines x86-64 code. LLVM's outliner touches no call and no stack slot on this target, which is
// most of the code, and it does not count the unwind tables.
//
// A sequence that ends in a call becomes a function that ends in a jump, so the callee returns
// straight to the original function. No outlined function is thus ever on the stack below another,
// and exceptions never pass through one.

#include "functions/OutliningTarget.h"
#include "functions/Switches.h"
#include "functions/X86.h"

#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace rlopt::functions {
namespace {

constexpr int SlotBytes = 8;
// An entry of .eh_frame that describes nothing, and its line in the linker's index.
constexpr int UnwindEntryBytes = 28;
// What that entry spends on the place of a saved register.
constexpr int SavedRegisterBytes = 2;

// A function that calls none may keep its variables below the stack pointer.
bool mayUseRedZone(const MachineFunction &MF) {
  const MachineFrameInfo &Frame = MF.getFrameInfo();
  if (Frame.adjustsStack() || MF.getFunction().hasFnAttribute(Attribute::NoRedZone))
    return false;
  for (int Slot = 0; Slot < Frame.getObjectIndexEnd(); ++Slot)
    if (!Frame.isDeadObjectIndex(Slot))
      return true;
  return false;
}

bool describesStackPointer(const MachineInstr &MI) {
  if (!MI.isCFIInstruction())
    return false;
  const auto Operation =
      MI.getMF()->getFrameInstructions()[MI.getOperand(0).getCFIIndex()].getOperation();
  return Operation == MCCFIInstruction::OpDefCfaOffset || Operation == MCCFIInstruction::OpDefCfa ||
         Operation == MCCFIInstruction::OpAdjustCfaOffset;
}

// Cuts the blocks of one function into steps.
class X86Steps {
public:
  explicit X86Steps(MachineFunction &MF)
      : Isa(X86::get(MF)), Encoder(MF), TII(*MF.getSubtarget().getInstrInfo()),
        TRI(*MF.getSubtarget().getRegisterInfo()), Switches(SwitchSet::of(MF.getFunction())),
        MayCall(!mayUseRedZone(MF)),
        HasFramePointer(MF.getSubtarget().getFrameLowering()->hasFP(MF)),
        UnwindBytes(MF.getFunction().needsUnwindTableEntry() ? X86::StackChangeBytes : 0),
        BodyUnwindBytes(MF.getFunction().hasUWTable() ? X86::StackChangeBytes : 0) {}

  void describe(MachineBasicBlock &Block, std::vector<Step> &All) const {
    bool FollowsPrefix = false;
    for (MachineInstr *MI = Block.empty() ? nullptr : &Block.front(); MI; MI = MI->getNextNode()) {
      if (MI->isMetaInstruction() && !MI->isPosition())
        continue;
      Step Next{MI, MI};
      if (!FollowsPrefix && isMovable(*MI))
        classify(Next);
      FollowsPrefix = TII.getName(MI->getOpcode()).ends_with("_PREFIX");
      if (FollowsPrefix)
        Next = {MI, MI};
      All.push_back(Next);
      MI = Next.Last;
    }
    All.push_back({});
  }

private:
  void classify(Step &Next) const {
    const MachineInstr &MI = *Next.First;
    const unsigned Opcode = MI.getOpcode();
    Next.MayCall = MayCall;
    Next.Bytes = Next.BodyBytes = Encoder.bytes(MI);
    if (Opcode == Isa.RET64 || Opcode == Isa.TAILJMPd64) {
      Next.Role = Step::Exit;
    } else if (MI.getFlag(MachineInstr::FrameSetup)) {
      if (Switches.has(Switch::ShareFrames))
        takePrologue(Next);
    } else if (MI.getFlag(MachineInstr::FrameDestroy)) {
      if (Switches.has(Switch::ShareFrames) && bytesPopped(MI))
        takeEpilogue(Next);
    } else if (!Switches.has(Switch::Outline)) {
      return;
    } else if (Opcode == Isa.PUSH64i32) {
      takeConstant(Next);
    } else if (Opcode == Isa.CALL64pcrel32 || Opcode == Isa.CALL64m || Opcode == Isa.CALL64r) {
      if (adaptsToStack(Next))
        Next.Role = Step::Call;
    } else if (!X86::isPseudo(MI) && !MI.isTerminator() && !MI.isCall() &&
               !MI.hasUnmodeledSideEffects() && !TII.getName(Opcode).starts_with("ENDBR") &&
               !MI.modifiesRegister(Isa.RSP, &TRI) && adaptsToStack(Next)) {
      Next.Role = Step::Plain;
    }
  }

  // Whether the step can do without the stack pointer, or can look past a return address.
  bool adaptsToStack(Step &Next) const {
    const MachineInstr &MI = *Next.First;
    const std::optional<unsigned> Address = X86::addressOf(MI);
    for (const MachineOperand &Operand : MI.operands()) {
      if (!Operand.isReg() || !Operand.getReg() || !TRI.regsOverlap(Operand.getReg(), Isa.RSP) ||
          (MI.isCall() && Operand.isImplicit()))
        continue;
      if (Operand.getReg() != Isa.RSP)
        return false;
      if (MI.getOpcode() == Isa.MOV64rr) {
        Next.BodyBytes += 2;
        continue;
      }
      if (Operand.getOperandNo() != Address)
        return false;
      const MachineOperand &Displacement = MI.getOperand(*Address + X86::Displacement);
      if (!Displacement.isImm() || !isUInt<30>(Displacement.getImm()))
        return false;
      const int64_t Offset = Displacement.getImm();
      Next.BodyBytes += Offset == 0 ? 1 : isInt<8>(Offset) && !isInt<8>(Offset + SlotBytes) ? 3 : 0;
    }
    return true;
  }

  // Adds the directive that follows a change of the stack pointer, and returns whether there is
  // one.
  static bool takeDirective(Step &Next) {
    MachineInstr *Following = nextCode(Next);
    if (!Following || !describesStackPointer(*Following))
      return false;
    Next.Last = Following;
    return true;
  }

  static MachineInstr *nextCode(const Step &After) {
    MachineInstr *MI = After.Last->getNextNode();
    while (MI && MI->isDebugInstr())
      MI = MI->getNextNode();
    return MI;
  }

  // A small constant is loaded by a push and a pop.
  void takeConstant(Step &Next) const {
    Step Pair = Next;
    Pair.Bytes += takeDirective(Pair) * UnwindBytes;
    MachineInstr *Pop = nextCode(Pair);
    if (!Pop || Pop->getOpcode() != Isa.POP64r || Pop->getFlag(MachineInstr::FrameDestroy))
      return;
    Pair.Last = Pop;
    Pair.Bytes += Encoder.bytes(*Pop) + takeDirective(Pair) * UnwindBytes;
    Pair.BodyBytes += Encoder.bytes(*Pop) + 2 * BodyUnwindBytes;
    Pair.Role = Step::Plain;
    Next = Pair;
  }

  bool isSavingPush(const MachineInstr *MI) const {
    return MI && MI->getOpcode() == Isa.PUSH64r && MI->getFlag(MachineInstr::FrameSetup) &&
           MI->getOperand(0).getReg() != Isa.R11 && isMovable(*MI);
  }

  // The outlined pushes need a free register for their return address. The directive after the last
  // one stays, because it gives the size of the whole frame.
  void takePrologue(Step &Next) const {
    const MachineBasicBlock &Block = *Next.First->getParent();
    if (HasFramePointer || !isSavingPush(Next.First) || !Block.isEntryBlock() ||
        Next.First != &*Block.getFirstNonDebugInstr() ||
        Block.getParent()->getTarget().Options.EnableIPRA)
      return;
    for (Step Longer = Next;; Next = Longer) {
      Longer.Bytes += takeDirective(Longer) * UnwindBytes;
      if (!isSavingPush(Longer.Last = nextCode(Longer)))
        break;
      Longer.Bytes += Encoder.bytes(*Longer.Last);
      Longer.BodyBytes += Encoder.bytes(*Longer.Last) + BodyUnwindBytes;
    }
    Next.Role = Step::Prologue;
    Next.MayCall = true;
  }

  int64_t bytesPopped(const MachineInstr &MI) const {
    if (MI.getOpcode() == Isa.ADD64ri32 && MI.getOperand(0).getReg() == Isa.RSP)
      return std::max<int64_t>(MI.getOperand(2).getImm(), 0);
    return MI.getOpcode() == Isa.POP64r ? SlotBytes : 0;
  }

  void takeEpilogue(Step &Next) const {
    Next.Role = Step::Epilogue;
    Next.Bytes += takeDirective(Next) * UnwindBytes;
    Next.BodyBytes += BodyUnwindBytes ? BodyUnwindBytes + SavedRegisterBytes : 0;
  }

  const X86 &Isa;
  const X86Encoder Encoder;
  const TargetInstrInfo &TII;
  const TargetRegisterInfo &TRI;
  const SwitchSet Switches;
  const bool MayCall, HasFramePointer;
  // What the unwind table spends on a change of the stack pointer: here, and in an outlined
  // function.
  const int UnwindBytes, BodyUnwindBytes;
};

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
            .addImm(SlotBytes)
            .addReg(0);
        continue;
      }
      MachineInstr &Copy = append(MI);
      const std::optional<unsigned> Address = X86::addressOf(MI);
      if (Address && Copy.getOperand(*Address).getReg() == Isa.RSP) {
        MachineOperand &Displacement = Copy.getOperand(*Address + X86::Displacement);
        Displacement.setImm(Displacement.getImm() + SlotBytes);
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
      setFrame(Popped + SlotBytes);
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
    setFrame(FrameBytes + SlotBytes);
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
      return SlotBytes;
    return MI.getOpcode() == Isa.POP64r ? -SlotBytes : 0;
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
  int64_t FrameBytes = SlotBytes;
};

struct X86Outlining final : OutliningTarget {
  void describe(MachineFunction &MF, std::vector<Step> &All) override {
    const X86Steps Cutter(MF);
    for (MachineBasicBlock &Block : MF)
      Cutter.describe(Block, All);
  }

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
