// Which registers give an instruction its shortest encoding.
//
// Thumb and RISC-V have forms of two bytes for eight of their registers, and x86-64 needs a prefix
// for half of its own. A copy between equal registers vanishes.

#ifndef RLOPT_LLVM_FUNCTIONS_SHORTFORMS_H
#define RLOPT_LLVM_FUNCTIONS_SHORTFORMS_H

#include "llvm/CodeGen/MachineFunction.h"

namespace rlopt::functions {

// A general-purpose register with all of its parts, by its number in the instruction set.
using Color = unsigned;
using ColorSet = uint32_t;
inline constexpr Color MaxColors = 32;

inline bool contains(ColorSet Colors, Color Member) { return Colors >> Member & 1; }

// A condition under which an instruction is shorter.
struct ShortForm {
  int BytesSaved = 0;
  // Each of these registers must have one of its colors.
  llvm::SmallVector<std::pair<llvm::Register, ColorSet>, 3> Limits;
  // If there is a result here, it must have the color of one of the sources.
  llvm::Register Result;
  llvm::SmallVector<llvm::Register, 2> Sources;
  // Whether it is enough to meet either of those two conditions.
  bool EitherSuffices = false;
};

class ShortForms {
public:
  // Returns null for a target whose forms are not known.
  static std::unique_ptr<ShortForms> of(const llvm::MachineFunction &MF);
  virtual ~ShortForms() = default;

  // The widest register of each color.
  llvm::SmallVector<llvm::MCRegister, MaxColors> Registers;

  // Adds the forms of an instruction whose registers are still virtual.
  virtual void add(const llvm::MachineInstr &MI, llvm::SmallVectorImpl<ShortForm> &Forms) const = 0;

  // The bytes that it takes to save and restore these colors, all of which a callee must save.
  virtual int bytesToSave(ColorSet Saved) const = 0;
};

} // namespace rlopt::functions

#endif
