#include "functions/OutliningTarget.h"
#include "functions/Scope.h"

#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Constants.h"

using namespace llvm;

namespace rlopt::functions {

static bool canBeNamedAnywhere(const GlobalValue &Symbol) {
  // The linker turns a call of a weak symbol that is missing into nothing, but not a jump.
  return !mayBeDiscarded(Symbol) && !Symbol.hasExternalWeakLinkage() && !Symbol.isThreadLocal();
}

static bool isMovableOperand(const MachineOperand &Operand) {
  if (Operand.isGlobal())
    return canBeNamedAnywhere(*Operand.getGlobal());
  if (Operand.isCPI()) {
    const MachineConstantPoolEntry &Entry =
        Operand.getParent()->getMF()->getConstantPool()->getConstants()[Operand.getIndex()];
    if (Entry.isMachineConstantPoolEntry())
      return false;
    const auto *Symbol = dyn_cast<GlobalValue>(Entry.Val.ConstVal);
    return Symbol ? canBeNamedAnywhere(*Symbol) : !Entry.needsRelocation();
  }
  return Operand.isReg() || Operand.isImm() || Operand.isSymbol() || Operand.isRegMask();
}

bool isMovable(const MachineInstr &MI) {
  const bool IsMarked = MI.getPreInstrSymbol() || MI.getPostInstrSymbol() || MI.getPCSections() ||
                        MI.getCFIType() || MI.getFlag(MachineInstr::NoMerge);
  return !IsMarked && !MI.isBundled() && !MI.isInlineAsm() && !MI.isPosition() &&
         all_of(MI.operands(), isMovableOperand);
}

MachineInstr &appendCopy(const MachineInstr &MI, MachineBasicBlock &Into) {
  MachineFunction &MF = *Into.getParent();
  const MachineInstrBuilder Copy = BuildMI(&Into, DebugLoc(), MI.getDesc());
  while (Copy->getNumOperands() > 0)
    Copy->removeOperand(Copy->getNumOperands() - 1);
  for (const MachineOperand &Operand : MI.operands()) {
    // The first function owns these, and is freed once it has been emitted.
    if (Operand.isSymbol()) {
      Copy.addExternalSymbol(MF.createExternalSymbolName(Operand.getSymbolName()),
                             Operand.getTargetFlags());
    } else if (Operand.isCPI()) {
      const auto &Entry = MI.getMF()->getConstantPool()->getConstants()[Operand.getIndex()];
      Copy.addConstantPoolIndex(
          MF.getConstantPool()->getConstantPoolIndex(Entry.Val.ConstVal, Entry.getAlign()),
          Operand.getOffset(), Operand.getTargetFlags());
    } else if (!Operand.isRegMask()) {
      Copy.add(Operand);
    }
  }
  return *Copy;
}

void appendCFI(MachineBasicBlock &Into, const MCCFIInstruction &Directive) {
  MachineFunction &MF = *Into.getParent();
  if (MF.needsFrameMoves())
    BuildMI(&Into, DebugLoc(), MF.getSubtarget().getInstrInfo()->get(TargetOpcode::CFI_INSTRUCTION))
        .addCFIIndex(MF.addFrameInst(Directive));
}

} // namespace rlopt::functions
