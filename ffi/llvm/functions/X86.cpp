#include "functions/X86.h"
#include "functions/Architecture.h"

#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCExpr.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace rlopt::functions {

const X86 &X86::get(const MachineFunction &MF) {
  static const X86 Instance = [&] {
    const TargetRegisterInfo &TRI = *MF.getSubtarget().getRegisterInfo();
#define RLOPT_NAME(Name) #Name,
    const Opcodes Found(*MF.getSubtarget().getInstrInfo(), {RLOPT_X86_OPCODES(RLOPT_NAME)});
#undef RLOPT_NAME
#define RLOPT_OPCODE(Name) Found[#Name],
    return X86{RLOPT_X86_OPCODES(RLOPT_OPCODE) findRegister(TRI, "RSP"), findRegister(TRI, "R11"),
               findRegister(TRI, "EFLAGS")};
#undef RLOPT_OPCODE
  }();
  return Instance;
}

static StringRef opcodeName(const MachineInstr &MI) {
  return MI.getMF()->getSubtarget().getInstrInfo()->getName(MI.getOpcode());
}

std::optional<unsigned> X86::addressOf(const MachineInstr &MI) {
  const ArrayRef<MCOperandInfo> Operands = MI.getDesc().operands();
  for (unsigned First = 0; First + AddressOperands <= Operands.size(); ++First)
    if (Operands[First].OperandType == MCOI::OPERAND_MEMORY)
      return First;
  if (Operands.size() == 1 + AddressOperands && opcodeName(MI).starts_with("LEA"))
    return 1;
  return std::nullopt;
}

bool X86::isPseudo(const MachineInstr &MI) {
  // These bits give the form of the encoding.
  constexpr uint64_t FormMask = 127;
  return MI.isPseudo() || (MI.getDesc().TSFlags & FormMask) == 0;
}

X86Encoder::X86Encoder(const MachineFunction &MF)
    : Emitter(MF.getTarget().getTarget().createMCCodeEmitter(*MF.getTarget().getMCInstrInfo(),
                                                             MF.getContext())),
      Address(MCConstantExpr::create(INT32_MAX, MF.getContext())) {}

// The assembly printer gives arithmetic an immediate of one byte where that is enough.
static int bytesSavedByShortImmediate(const MachineInstr &MI) {
  if (MI.getNumExplicitOperands() == 0)
    return 0;
  const MachineOperand &Last = MI.getOperand(MI.getNumExplicitOperands() - 1);
  if (!Last.isImm() || !isInt<8>(Last.getImm()))
    return 0;
  StringRef Name = opcodeName(MI);
  if (!Name.ends_with("i") && !Name.ends_with("i32"))
    return 0;
  for (const StringRef Operation :
       {"ADC", "ADD", "AND", "CMP", "IMUL", "OR", "PUSH", "SBB", "SUB", "XOR"})
    if (Name.consume_front(Operation))
      return Name.starts_with("16") ? 1 : Name.starts_with("32") || Name.starts_with("64") ? 3 : 0;
  return 0;
}

int X86Encoder::bytes(const MachineInstr &MI) const {
  if (MI.isMetaInstruction())
    return 0;
  if (MI.getOpcode() == X86::get(*MI.getMF()).TAILJMPr64)
    return 2;
  if (X86::isPseudo(MI) || MI.isConditionalBranch() || MI.isUnconditionalBranch())
    return X86::CallBytes;
  MCInst Lowered;
  Lowered.setOpcode(MI.getOpcode());
  for (const MachineOperand &Operand : MI.explicit_operands()) {
    if (Operand.isReg())
      Lowered.addOperand(MCOperand::createReg(Operand.getReg()));
    else if (Operand.isImm())
      Lowered.addOperand(MCOperand::createImm(Operand.getImm()));
    else if (!Operand.isRegMask())
      Lowered.addOperand(MCOperand::createExpr(Address));
  }
  SmallVector<char, 16> Bytes;
  SmallVector<MCFixup, 2> Fixups;
  Emitter->encodeInstruction(Lowered, Bytes, Fixups, MI.getMF()->getSubtarget());
  return Bytes.size() - bytesSavedByShortImmediate(MI);
}

} // namespace rlopt::functions
