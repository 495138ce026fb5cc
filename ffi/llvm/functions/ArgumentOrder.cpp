#include "functions/ArgumentOrder.h"
#include "core/StableHash.h"
#include "functions/Switches.h"

#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

#include <unordered_map>

using namespace llvm;

namespace rlopt::functions {

uint64_t hashInstruction(const MachineInstr &MI) {
  StableHash Hash;
  Hash << MI.getOpcode();
  for (const MachineOperand &Operand : MI.explicit_operands()) {
    if (Operand.isReg())
      Hash << Operand.getReg().id();
    else if (Operand.isImm())
      Hash << Operand.getImm();
    else if (Operand.isGlobal())
      Hash << uintptr_t(Operand.getGlobal()) << Operand.getOffset();
    else if (Operand.isSymbol())
      Hash << StringRef(Operand.getSymbolName());
    else if (Operand.isCPI())
      Hash << uintptr_t(
          MI.getMF()->getConstantPool()->getConstants()[Operand.getIndex()].Val.ConstVal);
  }
  return Hash.Value;
}

namespace {

constexpr size_t MaxArgumentInstructions = 10;

bool canReorder(const MachineInstr &MI) {
  const TargetInstrInfo &TII = *MI.getMF()->getSubtarget().getInstrInfo();
  return !MI.isPosition() && !MI.isCall() && !MI.isPseudo() && !MI.mayStore() &&
         !MI.hasUnmodeledSideEffects() && !MI.mayRaiseFPException() && !TII.isPredicated(MI) &&
         !MI.isBundled() && !MI.getFlag(MachineInstr::FrameSetup) && !MI.getPreInstrSymbol() &&
         !MI.getPostInstrSymbol() && (!MI.mayLoad() || !MI.hasOrderedMemoryRef()) &&
         !TII.isSchedulingBoundary(MI, MI.getParent(), *MI.getMF());
}

// Whether one instruction writes a register that the other uses. Flags that neither needs are free.
bool conflict(const MachineInstr &A, const MachineInstr &B) {
  const TargetRegisterInfo &TRI = *A.getMF()->getSubtarget().getRegisterInfo();
  for (const MachineOperand &OfA : A.operands())
    for (const MachineOperand &OfB : B.operands())
      if (OfA.isReg() && OfB.isReg() && OfA.getReg() && OfB.getReg() &&
          (OfA.isDef() || OfB.isDef()) && !(OfA.isDead() && OfB.isDead()) &&
          TRI.regsOverlap(OfA.getReg(), OfB.getReg()))
        return true;
  return false;
}

struct CallSetUp {
  MachineInstr *Call;
  // The instructions before the call, the nearest first. Each has a hash of itself and the callee.
  SmallVector<std::pair<MachineInstr *, uint64_t>, 4> Before;
};

CallSetUp findSetUp(MachineInstr &Call) {
  CallSetUp SetUp{&Call, {}};
  for (MachineInstr *MI = Call.getPrevNode(); MI && SetUp.Before.size() < MaxArgumentInstructions;
       MI = MI->getPrevNode()) {
    if (MI->isDebugInstr())
      continue;
    if (!canReorder(*MI))
      break;
    SetUp.Before.emplace_back(MI, hashInstruction(*MI));
  }
  return SetUp;
}

struct Popularity {
  // How often an instruction comes before calls of one function, and before any.
  unsigned Count = 0;
  // This orders those that are equally common, in a way that no address has a part in.
  unsigned FirstSeen = 0;
};

} // namespace

void orderArguments(ArrayRef<MachineFunction *> Functions) {
  std::vector<CallSetUp> SetUps;
  for (MachineFunction *MF : Functions)
    if (hasSwitch(MF->getFunction(), Switch::Outline))
      for (MachineBasicBlock &Block : *MF)
        for (MachineInstr &MI : Block)
          if (MI.isCall() && !MI.isTerminator() &&
              !MF->getSubtarget().getInstrInfo()->isPredicated(MI))
            SetUps.push_back(findSetUp(MI));

  std::unordered_map<uint64_t, Popularity> Seen;
  for (const CallSetUp &SetUp : SetUps) {
    const uint64_t Callee = hashInstruction(*SetUp.Call);
    for (const auto &[MI, Hash] : SetUp.Before)
      for (const uint64_t Key : {Hash, Hash + Callee})
        ++Seen.try_emplace(Key, Popularity{0, unsigned(Seen.size())}).first->second.Count;
  }

  // From the call backwards, each place goes to the most common instruction that may have it.
  for (CallSetUp &SetUp : SetUps) {
    const uint64_t Callee = hashInstruction(*SetUp.Call);
    auto Rank = [&](uint64_t Hash) {
      return std::tuple(Seen[Hash + Callee].Count, Seen[Hash].Count, Seen[Hash].FirstSeen);
    };
    MachineInstr *Next = SetUp.Call;
    for (auto &Left = SetUp.Before; !Left.empty();) {
      auto *Best = Left.begin();
      for (auto *Other = Best + 1; Other != Left.end(); ++Other)
        if (Rank(Other->second) > Rank(Best->second) &&
            std::none_of(Left.begin(), Other,
                         [&](auto &Later) { return conflict(*Other->first, *Later.first); }))
          Best = Other;
      MachineInstr &Chosen = *Best->first;
      if (Best != Left.begin()) {
        // What the debug information says right after an instruction is about its result.
        MachineBasicBlock &Block = *Chosen.getParent();
        Block.splice(Next->getIterator(), &Block, Chosen.getIterator(),
                     next_nodbg(Chosen.getIterator(), Block.instr_end()));
        for (const auto &[MI, Hash] : Left)
          MI->clearKillInfo();
      }
      Next = &Chosen;
      Left.erase(Best);
    }
  }
}

} // namespace rlopt::functions
