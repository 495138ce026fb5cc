#include "compat/RegAllocQueries.h"

#include "llvm/Analysis/TensorSpec.h"
#include "llvm/CodeGen/CalcSpillWeights.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;

namespace rlopt::compat {

StageReader::StageReader(const MachineFunction &MF, const RAGreedy &RA, SlotIndexes *Indexes)
    : MLModelRunner(MF.getFunction().getContext(), Kind::NoOp, InputCount),
      Advisor(MF, RA, Indexes, this) {
  static const TensorSpec Spec = TensorSpec::createSpec<int64_t>("", {1});
  for (size_t Index = 0; Index < InputCount; ++Index)
    setUpBufferForTensor(Index, Spec, &Inputs[Index]);
}

namespace {

// LLVM exports the default advisor's test, but declares it private. C++ checks no access in an
// explicit instantiation of a template, so the friend function below may call it.
bool callPrivateTest(const DefaultEvictionAdvisor &, const LiveInterval &, MCRegister,
                     EvictionCost &);

template <auto Test> struct PrivateTestCaller {
  friend bool callPrivateTest(const DefaultEvictionAdvisor &Advisor, const LiveInterval &VirtReg,
                              MCRegister PhysReg, EvictionCost &MaxCost) {
    return (Advisor.*Test)(VirtReg, PhysReg, /*IsHint=*/false, MaxCost, /*FixedRegisters=*/{});
  }
};

template struct PrivateTestCaller<&DefaultEvictionAdvisor::canEvictInterferenceBasedOnCost>;

} // namespace

bool canEvictInterference(const DefaultEvictionAdvisor &Advisor, const LiveInterval &VirtReg,
                          MCRegister PhysReg) {
  EvictionCost MaxCost;
  MaxCost.BrokenHints = ~0u;
  return callPrivateTest(Advisor, VirtReg, PhysReg, MaxCost);
}

bool isRematerializable(const LiveInterval &Range, const LiveIntervals &LIS, const VirtRegMap &VRM,
                        const MachineFunction &MF) {
  const TargetInstrInfo &TII = *MF.getSubtarget().getInstrInfo();
#if LLVM_VERSION_MAJOR >= 22
  return VirtRegAuxInfo::isRematerializable(Range, LIS, VRM, MF.getRegInfo(), TII);
#else
  return VirtRegAuxInfo::isRematerializable(Range, LIS, VRM, TII);
#endif
}

} // namespace rlopt::compat
