// The parts of the code generator that have changed their names or their signatures.

#ifndef RLOPT_LLVM_COMPAT_CODEGEN_H
#define RLOPT_LLVM_COMPAT_CODEGEN_H

#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/LiveRegMatrix.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/VirtRegMap.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/OptBisect.h"

namespace rlopt::compat {

// LLVM has split one analysis after another from the pass that computes it.
#if LLVM_VERSION_MAJOR >= 19
using FrequenciesPass = llvm::MachineBlockFrequencyInfoWrapperPass;
using IntervalsPass = llvm::LiveIntervalsWrapperPass;
inline llvm::MachineBlockFrequencyInfo &resultOf(FrequenciesPass &P) { return P.getMBFI(); }
inline llvm::LiveIntervals &resultOf(IntervalsPass &P) { return P.getLIS(); }
#else
using FrequenciesPass = llvm::MachineBlockFrequencyInfo;
using IntervalsPass = llvm::LiveIntervals;
#endif

#if LLVM_VERSION_MAJOR >= 20
using AssignmentsPass = llvm::VirtRegMapWrapperLegacy;
using MatrixPass = llvm::LiveRegMatrixWrapperLegacy;
inline llvm::VirtRegMap &resultOf(AssignmentsPass &P) { return P.getVRM(); }
inline llvm::LiveRegMatrix &resultOf(MatrixPass &P) { return P.getLRM(); }
#else
using AssignmentsPass = llvm::VirtRegMap;
using MatrixPass = llvm::LiveRegMatrix;
template <typename Analysis> Analysis &resultOf(Analysis &P) { return P; }
#endif

// What the pass manager asks before it runs an optional pass.
class PassGate : public llvm::OptPassGate {
public:
  // Before LLVM 21 a pass is named by its description, and since then by its argument.
  virtual bool allows(llvm::StringRef Pass) const = 0;

  bool isEnabled() const override { return true; }
#if LLVM_VERSION_MAJOR >= 21
  bool shouldRunPass(llvm::StringRef Pass, llvm::StringRef) const override { return allows(Pass); }
#else
  bool shouldRunPass(llvm::StringRef Pass, llvm::StringRef) override { return allows(Pass); }
#endif
};

inline void freezeReservedRegisters(llvm::MachineFunction &MF) {
#if LLVM_VERSION_MAJOR >= 19
  MF.getRegInfo().freezeReservedRegs();
#else
  MF.getRegInfo().freezeReservedRegs(MF);
#endif
}

// Erases an instruction, and what the debug information knows of it if it is a call.
inline void eraseInstruction(llvm::MachineInstr &MI) {
#if LLVM_VERSION_MAJOR >= 20
  if (MI.shouldUpdateAdditionalCallInfo())
    MI.getMF()->eraseAdditionalCallInfo(&MI);
#else
  if (MI.shouldUpdateCallSiteInfo())
    MI.getMF()->eraseCallSiteInfo(&MI);
#endif
  MI.eraseFromParent();
}

} // namespace rlopt::compat

#endif
