// The processors for which switches are set, and how their instructions are found.

#ifndef RLOPT_LLVM_FUNCTIONS_ARCHITECTURE_H
#define RLOPT_LLVM_FUNCTIONS_ARCHITECTURE_H

#include "llvm/ADT/StringMap.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

namespace rlopt::functions {

enum class Architecture { Other, X86, Arm, AArch64, RISCV };

// Other object formats have unwind tables of their own, with rules for what a function may look
// like. X86 stands for x86-64 alone.
inline Architecture architectureOf(const llvm::Triple &Target) {
  if (!Target.isOSBinFormatELF())
    return Architecture::Other;
  if (Target.getArch() == llvm::Triple::x86_64 && !Target.isX32())
    return Architecture::X86;
  if (Target.isARM() || Target.isThumb())
    return Architecture::Arm;
  if (Target.isAArch64())
    return Architecture::AArch64;
  return Target.isRISCV() ? Architecture::RISCV : Architecture::Other;
}

inline Architecture architectureOf(const llvm::Module &M) {
  return architectureOf(llvm::Triple(M.getTargetTriple()));
}

// LLVM installs no header with a target's opcodes and registers, so they are found by name.
class Opcodes {
public:
  Opcodes(const llvm::TargetInstrInfo &TII, llvm::ArrayRef<llvm::StringRef> Names) {
    for (const llvm::StringRef Name : Names)
      ByName[Name] = 0;
    for (unsigned Opcode = 0; Opcode < TII.getNumOpcodes(); ++Opcode)
      if (auto Found = ByName.find(TII.getName(Opcode)); Found != ByName.end())
        Found->second = Opcode;
  }

  // Returns zero, which no target's instruction has, if this LLVM lacks the name.
  unsigned operator[](llvm::StringRef Name) const { return ByName.lookup(Name); }

private:
  llvm::StringMap<unsigned> ByName;
};

inline llvm::MCRegister findRegister(const llvm::TargetRegisterInfo &TRI, llvm::StringRef Name) {
  for (unsigned Register = 1; Register < TRI.getNumRegs(); ++Register)
    if (Name == TRI.getName(Register))
      return Register;
  return {};
}

} // namespace rlopt::functions

#endif
