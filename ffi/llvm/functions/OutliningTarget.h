// What the outliner needs to know of an instruction set.

#ifndef RLOPT_LLVM_FUNCTIONS_OUTLININGTARGET_H
#define RLOPT_LLVM_FUNCTIONS_OUTLININGTARGET_H

#include "llvm/CodeGen/MachineFunction.h"

namespace rlopt::functions {

// An instruction, or a few that must stay together.
struct Step {
  enum RoleKind : uint8_t {
    // It stays where it is.
    Fixed,
    Plain,
    Call,
    // The pushes that save registers. They are outlined on their own.
    Prologue,
    // It takes down the frame, and can only be outlined with all that follows it.
    Epilogue,
    // A return, or a jump to another function.
    Exit
  };

  llvm::MachineInstr *First, *Last;
  RoleKind Role = Fixed;
  // Its size where it is, and as a part of an outlined function. Both include unwind tables.
  int16_t Bytes = 0, BodyBytes = 0;
  // Whether a call can take the place of a sequence that starts here.
  bool MayCall = false;
  // Whether it still works when an outlined function has pushed a frame.
  bool AllowsFrame = false;

  auto instructions() const {
    return llvm::make_range(First->getIterator(), std::next(Last->getIterator()));
  }
};

using Steps = llvm::ArrayRef<Step>;

// Returns the instructions of a sequence that become machine code.
inline auto codeOf(Steps Sequence) {
  return llvm::make_filter_range(
      llvm::make_range(Sequence.front().First->getIterator(),
                       std::next(Sequence.back().Last->getIterator())),
      [](const llvm::MachineInstr &MI) { return !MI.isMetaInstruction(); });
}

class OutliningTarget {
public:
  virtual ~OutliningTarget() = default;

  // Appends the steps of each block, and a fixed one after each block.
  virtual void describe(llvm::MachineFunction &MF, std::vector<Step> &All) = 0;

  struct Cost {
    int Bytes;
    // What the unwind tables spend on a function.
    int EntryBytes;
    // Whether it can follow another body in one function.
    bool CanShareEntry;
    // Whether most modules have the same body, which then names only registers and numbers.
    bool IsCommon = false;
  };
  // Returns nothing if the sequence cannot be a function.
  virtual std::optional<Cost> costOfBody(Steps Sequence) const = 0;

  // Returns the size of the call that would replace the sequence, or nothing if none can.
  virtual std::optional<int> bytesOfCall(Steps Sequence) const = 0;

  // Appends the code of the outlined function to a block.
  virtual void appendBody(Steps Sequence, llvm::MachineBasicBlock &Into) const = 0;

  // Inserts the call before the sequence, and returns it.
  virtual llvm::MachineInstr &insertCall(Steps Sequence, const llvm::GlobalValue &Body) const = 0;
};

std::unique_ptr<OutliningTarget> createX86Outlining();
std::unique_ptr<OutliningTarget> createThumbOutlining();

// Whether the instruction means the same in any function. Its constant pool entry may be copied.
bool isMovable(const llvm::MachineInstr &MI);

// Appends a copy of an instruction of another function to a block.
llvm::MachineInstr &appendCopy(const llvm::MachineInstr &MI, llvm::MachineBasicBlock &Into);

// Appends a directive for the unwind table, if the function has one.
void appendCFI(llvm::MachineBasicBlock &Into, const llvm::MCCFIInstruction &Directive);

} // namespace rlopt::functions

#endif
