#include "functions/OutlinedBodies.h"
#include "compat/CodeGen.h"
#include "core/StableHash.h"
#include "functions/Protocol.gen.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace rlopt::functions {

static bool mayThrow(const MachineInstr &MI) {
  return MI.isCall() && none_of(MI.operands(), [](const MachineOperand &Operand) {
           const auto *Callee =
               Operand.isGlobal() ? dyn_cast<Function>(Operand.getGlobal()) : nullptr;
           return Callee && Callee->doesNotThrow();
         });
}

std::string OutlinedBodies::nextName() {
  return protocol::OutlinedPrefix + ("rlopt_" + utostr(Names++));
}

// A caller's exception table has an entry for a call unless the callee is declared not to throw.
Function &OutlinedBodies::declare(Steps Sequence) {
  Function &Body = *Function::Create(FunctionType::get(Type::getVoidTy(M.getContext()), false),
                                     GlobalValue::ExternalLinkage, nextName(), M);
  Body.setDSOLocal(true);
  if (none_of(codeOf(Sequence), mayThrow))
    Body.setDoesNotThrow();
  return Body;
}

// Names a body after its code.
void OutlinedBodies::shareAmongModules(Function &Body, Steps Sequence) {
  const TargetSubtargetInfo &Subtarget = Sequence.front().First->getMF()->getSubtarget();
  StableHash Code;
  Code << Body.hasUWTable();
  for (const MachineInstr &MI : codeOf(Sequence)) {
    Code << Subtarget.getInstrInfo()->getName(MI.getOpcode());
    for (const MachineOperand &Operand : MI.explicit_operands())
      Operand.isReg() ? Code << Subtarget.getRegisterInfo()->getName(Operand.getReg())
                      : Code << Operand.getImm();
  }
  const std::string Name =
      protocol::OutlinedPrefix + ("rlopt_frame_" + utohexstr(Code.Value, true));
  if (M.getNamedValue(Name))
    return;
  Body.setName(Name);
  Body.setLinkage(GlobalValue::LinkOnceODRLinkage);
  Body.setVisibility(GlobalValue::HiddenVisibility);
  Body.setComdat(M.getOrInsertComdat(Name));
}

GlobalValue &OutlinedBodies::define(Steps Sequence, bool IsCommon, MachineBasicBlock *&Block) {
  const Function &Original = Sequence.front().First->getMF()->getFunction();
  Function &Body = declare(Sequence);
  Body.setLinkage(GlobalValue::InternalLinkage);
  Body.setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  Body.addFnAttr(Attribute::MinSize);
  Body.addFnAttr(Attribute::OptimizeForSize);
  Body.addFnAttr("nooutline");
  for (const char *Name : {"target-cpu", "tune-cpu", "target-features", "use-soft-float"})
    if (Original.hasFnAttribute(Name))
      Body.addFnAttr(Original.getFnAttribute(Name));
  ReturnInst::Create(M.getContext(), BasicBlock::Create(M.getContext(), "", &Body));

  // No exception passes through the body, which jumps to a callee that may throw. So it needs no
  // unwind entry unless every instruction must have one. Its callers must still expect the
  // exception, which they do if they call an alias.
  GlobalValue *Called = &Body;
  if (Original.hasUWTable()) {
    Body.setUWTableKind(Original.getUWTableKind());
  } else {
    if (!Body.doesNotThrow() && MayCatch)
      Called = GlobalAlias::create(nextName(), &Body);
    Body.setDoesNotThrow();
  }
  if (IsCommon)
    shareAmongModules(Body, Sequence);

  MachineFunction &MF = MMI.getOrCreateMachineFunction(Body);
  using Property = MachineFunctionProperties::Property;
  MF.getProperties().reset(Property::IsSSA).set(Property::NoPHIs).set(Property::NoVRegs);
  compat::freezeReservedRegisters(MF);
  MF.push_back(Block = MF.CreateMachineBasicBlock());
  Target.appendBody(Sequence, *Block);
  return *Called;
}

GlobalValue &OutlinedBodies::append(Steps Sequence, MachineBasicBlock &Block) {
  // The label defines the symbol that this declares.
  Function &Body = declare(Sequence);
  MachineInstr &Previous = Block.back();
  Target.appendBody(Sequence, Block);
  Previous.getNextNode()->setPreInstrSymbol(*Block.getParent(), MMI.getTarget().getSymbol(&Body));
  return Body;
}

} // namespace rlopt::functions
