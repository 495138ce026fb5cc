// What the outliner knows of Thumb-2's instructions.

#ifndef RLOPT_LLVM_FUNCTIONS_THUMB_H
#define RLOPT_LLVM_FUNCTIONS_THUMB_H

#include "functions/Architecture.h"

#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

namespace rlopt::functions {

// clang-format off
#define RLOPT_THUMB_OPCODES(M) \
  M(t2ADDri) M(t2IT) M(t2LDMIA_RET) M(t2LDRDi8) M(t2LDRi12) M(t2LDRpci) \
  M(t2STRDi8) M(t2STRi12) M(tADDrSPi) M(tADDspi) M(tBL) M(tBLXr) \
  M(tBX_RET) M(tCMPhir) M(tLDRpci) M(tLDRspi) M(tMOVr) M(tPOP_RET) \
  M(tPUSH) M(tSTRspi) M(tTAILJMPdND) M(tTAILJMPr)
// clang-format on

struct Thumb {
  static const Thumb &get(const llvm::MachineFunction &MF) {
    static const Thumb Instance = [&] {
      auto Find = [&](llvm::StringRef Name) {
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
  llvm::MCRegister SP, LR, PC, R12, CPSR;
  std::array<llvm::MCRegister, 8> Low;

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
  std::optional<StackOffset> stackOffsetOf(const llvm::MachineInstr &MI) const {
    std::optional<StackOffset> Found;
    if (llvm::is_contained({tADDrSPi, tLDRspi, tSTRspi}, MI.getOpcode()))
      Found = {2, WordBytes, 255};
    else if (llvm::is_contained({t2ADDri, t2LDRi12, t2STRi12}, MI.getOpcode()))
      Found = {2, 1, 255};
    else if (llvm::is_contained({t2LDRDi8, t2STRDi8}, MI.getOpcode()))
      Found = {3, 1, 1020};
    if (!Found || !MI.getOperand(Found->Operand - 1).isReg() ||
        MI.getOperand(Found->Operand - 1).getReg() != SP || MI.getOperand(0).getReg() == SP)
      return std::nullopt;
    return Found;
  }
  bool copiesStackPointer(const llvm::MachineInstr &MI) const {
    return MI.getOpcode() == tMOVr && MI.getOperand(1).getReg() == SP;
  }
};

} // namespace rlopt::functions

#endif
