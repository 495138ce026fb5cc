#include "functions/ShortForms.h"
#include "functions/Architecture.h"
#include "functions/X86.h"

#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;

namespace rlopt::functions {
namespace {

using RegisterList = SmallVector<MCRegister, MaxColors>;

RegisterList findRegisters(const MachineFunction &MF, StringRef Names) {
  RegisterList Found;
  for (const StringRef Name : split(Names, ' '))
    Found.push_back(findRegister(*MF.getSubtarget().getRegisterInfo(), Name));
  return Found;
}

ShortForm vanishingCopy(const MachineInstr &Copy, int Bytes) {
  return {Bytes, {}, Copy.getOperand(0).getReg(), {Copy.getOperand(1).getReg()}};
}

// An instruction that has a form of two bytes on Thumb or RISC-V.
struct CompressionRule {
  // The names of the opcodes.
  const char *Names;
  // A letter for each of the first operands:
  //   L  one of the eight registers of the short forms
  //   B  the same, or a stack slot, for which the range of the immediate does not count
  //   S  a stack slot
  //   Z  RISC-V's register that is zero
  //   I  an immediate in the rule's range
  //   .  anything
  const char *Operands;
  // Which operands the result may share its register with, as digits. It must, if there are any.
  const char *Tied = "";
  int Least = 0, Most = 0, Multiple = 1;
  // Whether a result that is tied needs none of the eight registers.
  bool TieSuffices = false;
};

// The first rule that fits an instruction is taken.
constexpr CompressionRule ThumbRules[] = {
    {"t2ADDrr", "LLL", "12", 0, 0, 1, true},
    {"t2SUBrr t2SUBSrr t2ADDSrr", "LLL"},
    {"t2ADDri", "LS"},
    {"t2ADDri t2SUBri", "LLI", "", 0, 7},
    {"t2ADDri t2SUBri", "LLI", "1", 0, 255},
    {"t2ANDrr t2EORrr t2ORRrr t2ADCrr t2MUL", "LLL", "12"},
    {"t2BICrr t2SBCrr t2LSLrr t2LSRrr t2ASRrr t2RORrr", "LLL", "1"},
    {"t2LSLri t2LSRri t2ASRri t2MVNr t2TSTrr t2CMNzrr t2REV t2REV16 t2REVSH", "LL"},
    {"t2SXTB t2SXTH t2UXTB t2UXTH t2RSBri", "LLI"},
    {"t2MOVi t2CMPri", "LI", "", 0, 255},
    {"t2MOVCCi", "L.I", "", 0, 255},
    {"t2LDRpci t2LDRpci_pic t2LEApcrel tLDRLIT_ga_abs", "L"},
    {"t2LDRi12 t2STRi12", "LBI", "", 0, 124, 4},
    {"t2LDRHi12 t2STRHi12", "LLI", "", 0, 62, 2},
    {"t2LDRBi12 t2STRBi12", "LLI", "", 0, 31},
    {"t2LDRs t2LDRHs t2LDRBs t2LDRSHs t2LDRSBs t2STRs t2STRHs t2STRBs", "LLLI"},
    {"t2LDR_POST", "LL.I", "", 4, 4},
};

constexpr CompressionRule RISCVRules[] = {
    {"ADDI", "LS"},
    {"ADDI", ".Z"},
    {"ADDI ADDIW", "..I", "1", -32, 31},
    {"SLLI", "..", "1"},
    {"ADD", "...", "12"},
    {"AND OR XOR ADDW", "LLL", "12"},
    {"SUB SUBW", "LLL", "1"},
    {"ANDI", "LLI", "1", -32, 31},
    {"SRLI SRAI", "LL", "1"},
    {"LW SW LD SD", ".S"},
    {"LW SW", "LLI", "", 0, 124, 4},
    {"LD SD", "LLI", "", 0, 248, 8},
    {"BEQ BNE", "LZ"},
};

// What is found by name, once for each process.
struct CompressionTable {
  CompressionTable(const MachineFunction &MF, StringRef RegisterNames,
                   ArrayRef<CompressionRule> Rules)
      : Registers(findRegisters(MF, RegisterNames)) {
    SmallVector<StringRef> Names;
    for (const CompressionRule &Rule : Rules)
      append_range(Names, split(Rule.Names, ' '));
    const Opcodes Found(*MF.getSubtarget().getInstrInfo(), Names);
    for (const CompressionRule &Rule : Rules)
      for (const StringRef Name : split(Rule.Names, ' '))
        if (Found[Name])
          ByOpcode[Found[Name]].push_back(&Rule);
  }

  RegisterList Registers;
  DenseMap<unsigned, SmallVector<const CompressionRule *, 2>> ByOpcode;
};

class CompressedForms : public ShortForms {
public:
  CompressedForms(const CompressionTable &Table, ColorSet Low) : Table(Table), Low(Low) {
    Registers = Table.Registers;
  }

  void add(const MachineInstr &MI, SmallVectorImpl<ShortForm> &Forms) const override {
    if (MI.isCopy())
      return Forms.push_back(vanishingCopy(MI, 2));
    if (const auto Rules = Table.ByOpcode.find(MI.getOpcode()); Rules != Table.ByOpcode.end())
      for (const CompressionRule *Rule : Rules->second)
        if (const std::optional<ShortForm> Form = match(MI, *Rule))
          return Forms.push_back(*Form);
  }

protected:
  const CompressionTable &Table;
  const ColorSet Low;

private:
  std::optional<ShortForm> match(const MachineInstr &MI, const CompressionRule &Rule) const {
    ShortForm Form;
    Form.BytesSaved = 2;
    Form.EitherSuffices = Rule.TieSuffices;
    bool HasSlot = false;
    for (const auto [Letter, Operand] : zip(StringRef(Rule.Operands), MI.operands())) {
      if ((Letter == 'B' || Letter == 'S') && Operand.isFI()) {
        HasSlot = true;
      } else if ((Letter == 'L' || Letter == 'B') && Operand.isReg()) {
        Form.Limits.emplace_back(Operand.getReg(), Low);
      } else if (Letter == 'I' && Operand.isImm()) {
        const int64_t Value = Operand.getImm();
        if (!HasSlot && (Value < Rule.Least || Value > Rule.Most || Value % Rule.Multiple != 0))
          return std::nullopt;
      } else if (Letter == 'Z' ? !Operand.isReg() || Operand.getReg() != Registers[0]
                               : Letter != '.') {
        return std::nullopt;
      }
    }
    for (const char Digit : StringRef(Rule.Tied)) {
      if (!MI.getOperand(Digit - '0').isReg())
        return std::nullopt;
      Form.Result = MI.getOperand(0).getReg();
      Form.Sources.push_back(MI.getOperand(Digit - '0').getReg());
    }
    // Thumb can often fuse a test for zero with its branch.
    if (MI.isCompare() && MI.getOperand(1).isImm() && MI.getOperand(1).getImm() == 0)
      ++Form.BytesSaved;
    return Form;
  }
};

struct ThumbForms final : CompressedForms {
  explicit ThumbForms(const MachineFunction &MF) : CompressedForms(table(MF), 0xff) {}

  static const CompressionTable &table(const MachineFunction &MF) {
    static const CompressionTable Table(MF, "R0 R1 R2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12 SP LR",
                                        ThumbRules);
    return Table;
  }

  // One push and one pop save any number of registers. They are long if a high one is among them.
  int bytesToSave(ColorSet Saved) const override {
    constexpr ColorSet LinkRegister = 1 << 14;
    return Saved & ~Low & ~LinkRegister ? 6 : Saved ? 2 : 0;
  }
};

struct RISCVForms final : CompressedForms {
  explicit RISCVForms(const MachineFunction &MF) : CompressedForms(table(MF), 0xff00) {}

  static const CompressionTable &table(const MachineFunction &MF) {
    static const CompressionTable Table(
        MF,
        "X0 X1 X2 X3 X4 X5 X6 X7 X8 X9 X10 X11 X12 X13 X14 X15 X16 X17 X18 X19 X20 X21 X22 X23 X24 "
        "X25 X26 X27 X28 X29 X30 X31",
        RISCVRules);
    return Table;
  }

  int bytesToSave(ColorSet Saved) const override { return 4 * popcount(Saved); }
};

class X86Forms final : public ShortForms {
public:
  explicit X86Forms(const MachineFunction &MF) : MF(MF), TRI(*MF.getSubtarget().getRegisterInfo()) {
    static const RegisterList All =
        findRegisters(MF, "RAX RCX RDX RBX RSP RBP RSI RDI R8 R9 R10 R11 R12 R13 R14 R15");
    Registers = All;
  }

  void add(const MachineInstr &MI, SmallVectorImpl<ShortForm> &Forms) const override {
    const std::optional<unsigned> Address = X86::addressOf(MI);
    if (Address)
      addBase(MI, *Address, Forms);

    ShortForm WithoutPrefix;
    WithoutPrefix.BytesSaved = 1;
    bool IsWide = false;
    for (const MachineOperand &Operand : MI.explicit_operands()) {
      if (!Operand.isReg() || !Operand.getReg())
        continue;
      const unsigned Position = Operand.getOperandNo(), Bits = bitsOf(Operand);
      const bool IsInAddress =
          Address && Position >= *Address && Position < *Address + X86::AddressOperands;
      IsWide |= Bits == 64 && !IsInAddress;
      WithoutPrefix.Limits.emplace_back(Operand.getReg(), Bits == 8 ? WithByteParts : Legacy);
    }
    // An operation on 64 bits has the prefix anyway.
    const StringRef Name = MF.getSubtarget().getInstrInfo()->getName(MI.getOpcode());
    IsWide |= Name.contains("64m");
    if (MI.isCall() || MI.isIndirectBranch() || Name.ends_with("ImmSExti8"))
      IsWide = false;
    if (MI.isCopy()) {
      Forms.push_back(vanishingCopy(MI, IsWide ? 3 : 2));
      WithoutPrefix.Result = Forms.back().Result;
      WithoutPrefix.Sources = Forms.back().Sources;
      WithoutPrefix.EitherSuffices = true;
    }
    if (!IsWide && !MI.isMetaInstruction() && !WithoutPrefix.Limits.empty())
      Forms.push_back(WithoutPrefix);
  }

  // A push and a pop, and in an unwind table their effects and the register's place.
  int bytesToSave(ColorSet Saved) const override {
    const int Each = MF.getFunction().needsUnwindTableEntry() ? 6 : 2;
    return Each * popcount(Saved) + 2 * popcount(Saved & ~Legacy);
  }

private:
  static constexpr ColorSet Legacy = 0xff, WithByteParts = 0xf;
  static constexpr ColorSet RBP = 1 << 5, R12 = 1 << 12, R13 = 1 << 13;

  unsigned bitsOf(const MachineOperand &Operand) const {
    if (Operand.getSubReg())
      return TRI.getSubRegIdxSize(Operand.getSubReg());
    if (Operand.getReg().isVirtual())
      return TRI.getRegSizeInBits(*MF.getRegInfo().getRegClass(Operand.getReg()));
    return is_contained(Registers, Operand.getReg().asMCReg()) ? 64 : 32;
  }

  // As a base, r12 needs a byte for an index, and rbp and r13 need one for a displacement.
  void addBase(const MachineInstr &MI, unsigned Address, SmallVectorImpl<ShortForm> &Forms) const {
    const MachineOperand &Base = MI.getOperand(Address + X86::Base);
    const MachineOperand &Displacement = MI.getOperand(Address + X86::Displacement);
    ColorSet Longer = MI.getOperand(Address + X86::Index).getReg() ? 0 : R12;
    if (Displacement.isImm() && Displacement.getImm() == 0)
      Longer |= RBP | R13;
    if (Base.isReg() && Base.getReg() && Longer)
      Forms.push_back({1, {{Base.getReg(), ~Longer}}, {}, {}});
  }

  const MachineFunction &MF;
  const TargetRegisterInfo &TRI;
};

} // namespace

std::unique_ptr<ShortForms> ShortForms::of(const MachineFunction &MF) {
  const TargetSubtargetInfo &Subtarget = MF.getSubtarget();
  switch (architectureOf(*MF.getFunction().getParent())) {
  case Architecture::X86:
    return std::make_unique<X86Forms>(MF);
  case Architecture::Arm:
    if (Subtarget.checkFeatures("+thumb-mode,+thumb2"))
      return std::make_unique<ThumbForms>(MF);
    return nullptr;
  case Architecture::RISCV:
    if (Subtarget.checkFeatures("+c") || Subtarget.checkFeatures("+zca"))
      return std::make_unique<RISCVForms>(MF);
    return nullptr;
  default:
    return nullptr;
  }
}

} // namespace rlopt::functions
