// What the plugin's passes know of x86-64's instructions.

#ifndef RLOPT_LLVM_FUNCTIONS_X86_H
#define RLOPT_LLVM_FUNCTIONS_X86_H

#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/MC/MCCodeEmitter.h"

namespace rlopt::functions {

// clang-format off
#define RLOPT_X86_OPCODES(M) \
  M(ADD64ri32) M(CALL64m) M(CALL64pcrel32) M(CALL64r) M(LEA64r) M(MOV32ImmSExti8) \
  M(MOV32ri) M(MOV64ImmSExti8) M(MOV64ri32) M(MOV64rr) M(OR32ri) M(OR64ri32) \
  M(POP64r) M(PUSH64i32) M(PUSH64r) M(RET64) M(TAILJMPd64) M(TAILJMPm64) \
  M(TAILJMPr64)
// clang-format on

struct X86 {
  // There is one object for the whole process. The function must be for x86-64.
  static const X86 &get(const llvm::MachineFunction &MF);

#define RLOPT_FIELD(Name) unsigned Name;
  RLOPT_X86_OPCODES(RLOPT_FIELD)
#undef RLOPT_FIELD
  llvm::MCRegister RSP, R11, EFLAGS;

  // The size of a call, and of a jump to another function.
  static constexpr int CallBytes = 5;
  // The size of a pushed register, and of a return address.
  static constexpr int SlotBytes = 8;
  // What an unwind table spends on one change of the stack pointer.
  static constexpr int StackChangeBytes = 3;

  // An address takes five operands. These are the positions of its parts after the first.
  enum { Base, Scale, Index, Displacement, Segment, AddressOperands };

  // Returns the first operand of the instruction's address, if it has one.
  static std::optional<unsigned> addressOf(const llvm::MachineInstr &MI);

  // Whether the assembly printer turns the instruction into others.
  static bool isPseudo(const llvm::MachineInstr &MI);
};

// Measures instructions, which LLVM cannot do for this target before it has emitted them.
class X86Encoder {
public:
  explicit X86Encoder(const llvm::MachineFunction &MF);

  // The instruction's registers and stack slots must have been allocated. A branch counts in its
  // long form, and a pseudo-instruction as a call.
  int bytes(const llvm::MachineInstr &MI) const;

private:
  std::unique_ptr<llvm::MCCodeEmitter> Emitter;
  // This stands for any address that the linker fills in.
  const llvm::MCExpr *Address;
};

} // namespace rlopt::functions

#endif
