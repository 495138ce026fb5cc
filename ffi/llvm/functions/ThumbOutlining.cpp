// Outlines Thumb-2 code, before LLVM's own outliner does.
//
// LLVM's leaves out loads from a constant pool, which every address and every large constant needs,
// and conditional instructions. It then gets what is left, such as the functions that call nothing.

#include "functions/Architecture.h"
#include "functions/OutliningTarget.h"
#include "functions/Switches.h"

#include "llvm/ADT/DepthFirstIterator.h"
#include "llvm/CodeGen/LiveRegUnits.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace rlopt::functions {
namespace {

// clang-format off
#define RLOPT_THUMB_OPCODES(M) \
  M(t2ADDri) M(t2IT) M(t2LDMIA_RET) M(t2LDRDi8) M(t2LDRi12) M(t2LDRpci) \
  M(t2STRDi8) M(t2STRi12) M(tADDrSPi) M(tADDspi) M(tBL) M(tBLXr) \
  M(tBX_RET) M(tCMPhir) M(tLDRpci) M(tLDRspi) M(tMOVr) M(tPOP_RET) \
  M(tPUSH) M(tSTRspi) M(tTAILJMPdND) M(tTAILJMPr)
// clang-format on

struct Thumb {
  static const Thumb &get(const MachineFunction &MF) {
    static const Thumb Instance = [&] {
      auto Find = [&](StringRef Name) {
        return findRegister(*MF.getSubtarget().getRegisterInfo(), Name);
      };
#define RLOPT_NAME(Name) #Name,
      const Opcodes Found(*MF.getSubtarget().getInstrInfo(), {RLOPT_THUMB_OPCODES(RLOPT_NAME)});
#undef RLOPT_NAME
#define RLOPT_OPCODE(Name) Found[#Name],
      return Thumb{RLOPT_THUMB_OPCODES(RLOPT_OPCODE) Find("SP"),
                   Find("LR"),
                   Find("PC"),
                   Find("R12"),
                   Find("CPSR"),
                   {Find("R0"), Find("R1"), Find("R2"), Find("R3"), Find("R4"), Find("R5"),
                    Find("R6"), Find("R7")}};
#undef RLOPT_OPCODE
    }();
    return Instance;
  }

#define RLOPT_FIELD(Name) unsigned Name;
  RLOPT_THUMB_OPCODES(RLOPT_FIELD)
#undef RLOPT_FIELD
  MCRegister SP, LR, PC, R12, CPSR;
  std::array<MCRegister, 8> Low;

  // The condition of an instruction that always runs.
  static constexpr int Always = 14;
  static constexpr int CallBytes = 4, WordBytes = 4;
  // An outlined function that calls others pushes two words, which keeps the stack aligned.
  static constexpr int FrameBytes = 8;

  // An operand that is an offset from the stack pointer: the bytes in its unit, and its limit.
  struct StackOffset {
    unsigned Operand;
    int Unit, Most;
  };
  std::optional<StackOffset> stackOffsetOf(const MachineInstr &MI) const {
    std::optional<StackOffset> Found;
    if (is_contained({tADDrSPi, tLDRspi, tSTRspi}, MI.getOpcode()))
      Found = {2, WordBytes, 255};
    else if (is_contained({t2ADDri, t2LDRi12, t2STRi12}, MI.getOpcode()))
      Found = {2, 1, 255};
    else if (is_contained({t2LDRDi8, t2STRDi8}, MI.getOpcode()))
      Found = {3, 1, 1020};
    if (!Found || !MI.getOperand(Found->Operand - 1).isReg() ||
        MI.getOperand(Found->Operand - 1).getReg() != SP || MI.getOperand(0).getReg() == SP)
      return std::nullopt;
    return Found;
  }
  bool copiesStackPointer(const MachineInstr &MI) const {
    return MI.getOpcode() == tMOVr && MI.getOperand(1).getReg() == SP;
  }
};

// Whether such a call certainly has all of its arguments in registers.
bool fitsInRegisters(const FunctionType &Signature, AttributeList Attributes) {
  auto FitsIn = [](const Type *Of, unsigned Bits) {
    return Of->isVoidTy() || Of->isPointerTy() ||
           (Of->isIntegerTy() && Of->getIntegerBitWidth() <= Bits);
  };
  return !Signature.isVarArg() && Signature.getNumParams() <= 4 &&
         !Attributes.hasAttrSomewhere(Attribute::ByVal) && FitsIn(Signature.getReturnType(), 64) &&
         all_of(Signature.params(), [&](const Type *Each) { return FitsIn(Each, 32); });
}

// Cuts the blocks of one function into steps.
class ThumbSteps {
public:
  explicit ThumbSteps(MachineFunction &MF)
      : MF(MF), Isa(Thumb::get(MF)), TII(*MF.getSubtarget().getInstrInfo()),
        TRI(*MF.getSubtarget().getRegisterInfo()) {
    for (const MachineBasicBlock &Block : MF)
      for (const MachineInstr &MI : Block)
        for (const MachineOperand &Operand : MI.explicit_operands())
          if (Operand.isCPI())
            ++PoolUses[Operand.getIndex()];
    findReturnAddress();
    for (const Instruction &I : instructions(MF.getFunction()))
      if (const auto *Call = dyn_cast<CallBase>(&I); Call && !isa<IntrinsicInst>(I))
        AllFitInRegisters &= fitsInRegisters(*Call->getFunctionType(), Call->getAttributes());
  }

  void describe(MachineBasicBlock &Block, std::vector<Step> &All) const {
    const size_t Start = All.size();
    bool HoldsReturnAddress = StartsWithReturnAddress.contains(&Block);
    for (MachineInstr *MI = Block.empty() ? nullptr : &Block.front(); MI; MI = MI->getNextNode()) {
      if (MI->isMetaInstruction() && !MI->isPosition())
        continue;
      Step Next{MI, lastOfStep(*MI)};
      classify(Next);
      Next.MayCall = !HoldsReturnAddress;
      for (const MachineInstr &Each : Next.instructions())
        HoldsReturnAddress = holdsReturnAddressAfter(Each, HoldsReturnAddress);
      All.push_back(Next);
      MI = Next.Last;
    }

    // A call overwrites lr, and the linker may put code before it that overwrites r12 and the
    // flags.
    LiveRegUnits Live(TRI);
    for (const MachineBasicBlock *Successor : Block.successors())
      for (const auto &In : Successor->liveins())
        Live.addReg(In.PhysReg);
    size_t Index = All.size();
    for (const MachineInstr &MI : reverse(Block)) {
      if (!MI.isDebugInstr())
        Live.stepBackward(MI);
      if (Index > Start && All[Index - 1].First == &MI)
        All[--Index].MayCall &=
            Live.available(Isa.LR) && Live.available(Isa.R12) && Live.available(Isa.CPSR);
    }
    All.push_back({});
  }

private:
  // LLVM does not track the return address as a live value. It is in lr until the prologue has
  // pushed it, and again once an epilogue has popped it.
  bool holdsReturnAddressAfter(const MachineInstr &MI, bool Before) const {
    if (MI.isCall() || MI.isMetaInstruction())
      return Before;
    if (MI.getFlag(MachineInstr::FrameSetup) && MI.mayStore() && MI.readsRegister(Isa.LR, &TRI))
      return false;
    return Before || (MI.modifiesRegister(Isa.LR, &TRI) && MI.modifiesRegister(Isa.SP, &TRI));
  }

  void findReturnAddress() {
    SmallVector<const MachineBasicBlock *> Open{&MF.front()};
    while (!Open.empty()) {
      const MachineBasicBlock *Block = Open.pop_back_val();
      if (!StartsWithReturnAddress.insert(Block).second)
        continue;
      bool Holds = true;
      for (const MachineInstr &MI : *Block)
        Holds = holdsReturnAddressAfter(MI, Holds);
      if (Holds)
        append_range(Open, Block->successors());
    }
    // An epilogue may be followed by further blocks.
    for (const MachineBasicBlock &Block : MF) {
      bool Holds = false;
      for (const MachineInstr &MI : Block)
        Holds = holdsReturnAddressAfter(MI, Holds);
      if (Holds)
        for (const MachineBasicBlock *Successor : Block.successors())
          for (const MachineBasicBlock *Later : depth_first_ext(Successor, AfterEpilogue))
            StartsWithReturnAddress.insert(Later);
    }
  }

  // An IT instruction makes up to four more conditional. The lowest bit of its mask tells how many.
  MachineInstr *lastOfStep(MachineInstr &First) const {
    MachineInstr *Last = &First;
    if (First.getOpcode() == Isa.t2IT)
      for (int Left = 4 - countr_zero(uint64_t(First.getOperand(1).getImm()));
           Left > 0 && Last->getNextNode();)
        Left -= !(Last = Last->getNextNode())->isMetaInstruction();
    return Last;
  }

  bool takesNoStack(const MachineInstr &Call) const {
    const MachineOperand &Target = Call.getOperand(2);
    if (MF.getFrameInfo().getMaxCallFrameSize() == 0 || (Target.isReg() && AllFitInRegisters))
      return true;
    const auto *Callee = Target.isGlobal() ? dyn_cast<Function>(Target.getGlobal()) : nullptr;
    return Callee && fitsInRegisters(*Callee->getFunctionType(), Callee->getAttributes());
  }

  bool canLookPastFrame(const MachineInstr &MI) const {
    if (const auto Offset = Isa.stackOffsetOf(MI)) {
      const int64_t Value = MI.getOperand(Offset->Operand).getImm();
      return Value >= 0 && Value + Thumb::FrameBytes / Offset->Unit <= Offset->Most;
    }
    return Isa.copiesStackPointer(MI) && !TII.isPredicated(MI) &&
           is_contained(Isa.Low, MI.getOperand(0).getReg().asMCReg());
  }

  // Only the epilogue that ends by popping the return address into pc is known here.
  bool classifyEpilogue(Step &Next) const {
    const MachineInstr &MI = *Next.First;
    if (MI.getOpcode() == Isa.tPOP_RET || MI.getOpcode() == Isa.t2LDMIA_RET)
      Next.Role = Step::Exit;
    else if (MI.getOpcode() == Isa.tADDspi && MI.getFlag(MachineInstr::FrameDestroy))
      Next.Role = Step::Epilogue;
    else
      return false;
    addBytes(MI, Next);
    return true;
  }

  void classify(Step &Next) const {
    if (classifyEpilogue(Next))
      return;
    const bool IsCall = Next.First->getOpcode() == Isa.tBL || Next.First->getOpcode() == Isa.tBLXr;
    Next.AllowsFrame = !IsCall || takesNoStack(*Next.First);
    for (const MachineInstr &MI : Next.instructions()) {
      if (MI.isDebugInstr())
        continue;
      if (!isMovable(MI) || MI.getFlag(MachineInstr::FrameSetup) ||
          MI.getFlag(MachineInstr::FrameDestroy) || !(IsCall || isPlain(MI)) ||
          any_of(MI.operands(), [&](const MachineOperand &Each) {
            return Each.isReg() && (Each.getReg() == Isa.LR || Each.getReg() == Isa.PC) &&
                   !(IsCall && Each.isImplicit());
          }))
        return;
      if (!IsCall && MI.readsRegister(Isa.SP, &TRI))
        Next.AllowsFrame &= canLookPastFrame(MI);
      addBytes(MI, Next);
    }
    Next.Role = IsCall ? Step::Call : Step::Plain;
  }

  bool isPlain(const MachineInstr &MI) const {
    // LLVM says of some of these that they have side effects, though they have none.
    if (is_contained({Isa.t2IT, Isa.t2LDRpci, Isa.tLDRpci, Isa.tADDrSPi, Isa.tCMPhir},
                     MI.getOpcode()))
      return true;
    // Nothing may come between an exclusive load and its store.
    return !MI.isPseudo() && !MI.isTerminator() && !MI.isCall() && !MI.isNotDuplicable() &&
           !MI.hasUnmodeledSideEffects() && !MI.modifiesRegister(Isa.SP, &TRI) &&
           !TII.getName(MI.getOpcode()).contains("EX") &&
           none_of(MI.operands(), [](const MachineOperand &Each) { return Each.isCPI(); });
  }

  // A word of the pool goes with the last of its loads. In a new pool it may need padding.
  void addBytes(const MachineInstr &MI, Step &Next) const {
    if (MI.getNumOperands() < 2 || !MI.getOperand(1).isCPI()) {
      Next.Bytes += TII.getInstSizeInBytes(MI);
      Next.BodyBytes += TII.getInstSizeInBytes(MI);
      return;
    }
    const int Load = is_contained(Isa.Low, MI.getOperand(0).getReg().asMCReg()) ? 2 : 4;
    Next.Bytes += Load + Thumb::WordBytes / PoolUses.lookup(MI.getOperand(1).getIndex());
    Next.BodyBytes += Load + Thumb::WordBytes + 1;
  }

  MachineFunction &MF;
  const Thumb &Isa;
  const TargetInstrInfo &TII;
  const TargetRegisterInfo &TRI;
  DenseMap<int, int> PoolUses;
  bool AllFitInRegisters = true;
  SmallPtrSet<const MachineBasicBlock *, 8> StartsWithReturnAddress;
  df_iterator_default_set<const MachineBasicBlock *> AfterEpilogue;
};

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
  void describe(MachineFunction &MF, std::vector<Step> &All) override {
    // A signed return address would have to be signed again.
    const Function &F = MF.getFunction();
    if (!hasSwitch(F, Switch::Outline) || !MF.getRegInfo().tracksLiveness() ||
        !MF.getSubtarget().checkFeatures("+thumb-mode,+thumb2") ||
        MF.getSubtarget().checkFeatures("+v8.1m.main"))
      return;
    const ThumbSteps Cutter(MF);
    for (MachineBasicBlock &Block : MF)
      Cutter.describe(Block, All);
  }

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
