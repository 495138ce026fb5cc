// The sizes of branches, on the targets where a near one is shorter than a far one.

#ifndef RLOPT_LLVM_FUNCTIONS_BRANCHES_H
#define RLOPT_LLVM_FUNCTIONS_BRANCHES_H

#include "functions/X86.h"

#include "llvm/CodeGen/TargetInstrInfo.h"

namespace rlopt::functions {

struct BranchForm {
  int ShortBytes, LongBytes;
  // How far the short form reaches from its own end, in either direction.
  int Reach;

  bool reaches(int Distance) const { return Distance >= -Reach && Distance < Reach; }
  int bytes(int Distance) const { return reaches(Distance) ? ShortBytes : LongBytes; }
};

// How a block ends.
struct BlockExit {
  // The block's size without the branches that are described here.
  int BodyBytes = 0;
  // Where a conditional branch leads, and the condition in the target's terms.
  llvm::MachineBasicBlock *Taken = nullptr;
  llvm::SmallVector<llvm::MachineOperand, 4> Condition;
  // Where the block goes otherwise, by a jump or by falling through.
  llvm::MachineBasicBlock *Otherwise = nullptr;
  // Whether the target can rewrite its branches. If not, they are part of the body.
  bool IsAnalyzable = false;
  // Whether it ends in a test for zero that Thumb can fuse with a short branch forward.
  bool CanFuseTest = false;
};

class Branches {
public:
  // Returns nothing unless the function is for x86-64 or Thumb-2, and has a size that is worth it.
  static std::optional<Branches> of(llvm::MachineFunction &MF);

  BlockExit exitOf(llvm::MachineBasicBlock &Block) const;

  BranchForm Jump, Conditional;
  // How far forward a fused test and branch reaches, and the bytes that it saves.
  static constexpr int FusedReach = 126, FusedSaving = 2;

  bool isX86() const { return Encoder.has_value(); }

private:
  int bytes(const llvm::MachineInstr &MI) const;
  bool canFuseTest(llvm::MachineBasicBlock &Block, const BlockExit &Exit) const;

  const llvm::TargetInstrInfo *TII = nullptr;
  std::optional<X86Encoder> Encoder;
};

} // namespace rlopt::functions

#endif
