#include "functions/FlatFrequencies.h"
#include "compat/CodeGen.h"
#include "core/PrivateMember.h"
#include "functions/Switches.h"

#include "llvm/Analysis/BlockFrequencyInfoImpl.h"
#include "llvm/CodeGen/MachineFunctionPass.h"

using namespace llvm;

namespace rlopt::functions {

// LLVM has no way to set a frequency.
RLOPT_PRIVATE_POINTER(BlockFrequencyInfoImpl<MachineBasicBlock>, tableOf, MachineBlockFrequencyInfo,
                      MBFI)

namespace {

struct FlatFrequenciesPass final : MachineFunctionPass {
  static inline char ID = 0;
  FlatFrequenciesPass() : MachineFunctionPass(ID) {}

  StringRef getPassName() const override { return "rlopt: flat frequencies"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<compat::FrequenciesPass>();
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!hasSwitch(MF.getFunction(), Switch::FlatFrequencies))
      return false;
    // Only this kind of cast reaches a private base class.
    auto *Table = (BlockFrequencyInfoImplBase *)tableOf(
        compat::resultOf(getAnalysis<compat::FrequenciesPass>()));
    // This is the scale at which LLVM's thresholds expect a function's entry.
    constexpr uint64_t EntryFrequency = 1 << 14;
    for (auto &Block : Table->Freqs)
      Block = {{1, 0}, EntryFrequency};
    return false;
  }
};

} // namespace

Pass *createFlatFrequenciesPass() { return new FlatFrequenciesPass; }

} // namespace rlopt::functions
