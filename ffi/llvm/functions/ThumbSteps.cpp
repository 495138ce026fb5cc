#include "functions/ThumbSteps.h"
#include "functions/Switches.h"
#include "functions/Thumb.h"

#include "llvm/ADT/DepthFirstIterator.h"
#include "llvm/CodeGen/LiveRegUnits.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace rlopt::functions {
namespace {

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

} // namespace

void appendThumbSteps(MachineFunction &MF, std::vector<Step> &All) {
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

} // namespace rlopt::functions
