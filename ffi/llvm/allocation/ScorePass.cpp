#include "allocation/ScorePass.h"
#include "allocation/AllocatorCost.h"
#include "allocation/TrainingSession.h"
#include "compat/RegAllocPasses.h"
#include "core/PassReplacement.h"

#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/IR/LegacyPassManagers.h"

using namespace llvm;

namespace rlopt::allocation {
namespace {

using Measurement = void (*)(const MachineFunction &, const MachineBlockFrequencyInfo &);

// This pass takes the place of another, and schedules that one to run after itself.
template <Measurement Measure> struct MeasuringPass final : MachineFunctionPass {
  static inline char ID;
  static inline PassInfo::NormalCtor_t CreateReplacedPass;

  static void installBefore(const char &Replaced) {
    CreateReplacedPass = replaceCodeGenPass<MeasuringPass>(Replaced);
  }

  MeasuringPass() : MachineFunctionPass(ID) {}

  StringRef getPassName() const override { return "rlopt's allocation score"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<compat::BlockFrequencyPass>().setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  void assignPassManager(PMStack &Managers, PassManagerType Type) override {
    MachineFunctionPass::assignPassManager(Managers, Type);
    Managers.top()->getTopLevelManager()->schedulePass(CreateReplacedPass());
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    Measure(MF, compat::blockFrequencies(*this));
    return false;
  }
};

void measureScore(const MachineFunction &MF, const MachineBlockFrequencyInfo &Frequencies) {
  TrainingSession::get()->noteScore(calculateRegAllocScore(MF, Frequencies).getScore());
}

void measureCost(const MachineFunction &MF, const MachineBlockFrequencyInfo &Frequencies) {
  TrainingSession::get()->endFunction(MF, costOfCode(MF, Frequencies));
}

} // namespace

void installScorePasses() {
  // LLVM's own training builds compute the score just before stack slots are coloured.
  MeasuringPass<measureScore>::installBefore(StackSlotColoringID);
  // This is the first pass after the prologue and the epilogue are inserted.
  MeasuringPass<measureCost>::installBefore(MachineLateInstrsCleanupID);
}

} // namespace rlopt::allocation
