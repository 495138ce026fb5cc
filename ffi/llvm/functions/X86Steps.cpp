#include "functions/X86Steps.h"
#include "functions/Switches.h"
#include "functions/X86.h"

#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/MC/MCDwarf.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace rlopt::functions {
namespace {

// What an unwind table spends on the place of a saved register.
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
      Next.BodyBytes += Offset == 0                                              ? 1
                        : isInt<8>(Offset) && !isInt<8>(Offset + X86::SlotBytes) ? 3
                                                                                 : 0;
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
    return MI.getOpcode() == Isa.POP64r ? X86::SlotBytes : 0;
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

} // namespace

void appendX86Steps(MachineFunction &MF, std::vector<Step> &All) {
  const X86Steps Cutter(MF);
  for (MachineBasicBlock &Block : MF)
    Cutter.describe(Block, All);
}

} // namespace rlopt::functions
