// Keeps the callee-saved registers that a function has not used yet away from the allocator.
//
// Such a register still holds the caller's value. The first range that takes it costs a store in
// the prologue and a load in the epilogue, each time the function runs. LLVM regards the register
// as free and asks no advisor, although it is often cheaper to split the range around a rare call.
//
// So these registers are marked as live throughout the function. A range that needs one then finds
// no free register, and the eviction policy decides whether the caller's value is evicted.

#ifndef RLOPT_LLVM_ALLOCATION_UNSAVEDREGISTERS_H
#define RLOPT_LLVM_ALLOCATION_UNSAVEDREGISTERS_H

#include "compat/RegAllocDeclarations.h"

namespace rlopt::allocation {

class UnsavedRegisters {
public:
  UnsavedRegisters(const llvm::MachineFunction &MF, llvm::LiveIntervals &LIS,
                   llvm::LiveRegMatrix &Matrix)
      : MF(MF), LIS(LIS), Matrix(Matrix) {}

  // Withholds each callee-saved register that the function does not mention. This must be called
  // before any range is allocated.
  void withhold();

  // Returns the first of these registers that `Range` could have if it were not withheld, or none.
  llvm::MCRegister findFor(const llvm::LiveInterval &Range, llvm::ArrayRef<llvm::MCPhysReg> Order);

  // Gives the allocator every withheld register that overlaps this one.
  void release(llvm::MCRegister PhysReg);
  void releaseAll();

  bool empty() const { return Withheld.empty(); }
  unsigned releasedCount() const { return Released; }

private:
  void setLive(llvm::MCRegister PhysReg, bool IsLive);

  const llvm::MachineFunction &MF;
  llvm::LiveIntervals &LIS;
  llvm::LiveRegMatrix &Matrix;
  llvm::SmallVector<llvm::MCRegister, 16> Withheld;
  unsigned Released = 0;
};

} // namespace rlopt::allocation

#endif
