#include "allocation/ScorePass.h"
#include "allocation/TrainingSession.h"
#include "compat/RegAllocPasses.h"
#include "core/PassReplacement.h"

#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/IR/LegacyPassManagers.h"

using namespace llvm;

namespace rlopt::allocation {
namespace {

// LLVM's own training builds compute the score just before stack slots are coloured. This pass
// takes the place of the colouring pass, and schedules that one to run after itself.
struct ScorePass final : MachineFunctionPass {
  static inline char ID;
  static inline PassInfo::NormalCtor_t CreateReplacedPass;

  ScorePass() : MachineFunctionPass(ID) {}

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
    const auto &Frequencies = compat::blockFrequencies(*this);
    TrainingSession::get()->endFunction(MF, calculateRegAllocScore(MF, Frequencies).getScore());
    return false;
  }
};

} // namespace

void installScorePass() {
  ScorePass::CreateReplacedPass = replaceCodeGenPass<ScorePass>(StackSlotColoringID);
}

} // namespace rlopt::allocation
