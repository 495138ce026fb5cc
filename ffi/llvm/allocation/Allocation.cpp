// Puts the eviction and priority advisors into the greedy register allocator.

#include "allocation/AllocatorCost.h"
#include "allocation/EvictionAdvisor.h"
#include "allocation/PriorityAdvisor.h"
#include "allocation/ScorePass.h"
#include "allocation/TrainingSession.h"
#include "compat/Host.h"
#include "compat/RegAllocLayout.h"
#include "compat/RegAllocPasses.h"
#include "core/Batch.h"
#include "core/Errors.h"
#include "core/Options.h"
#include "core/PassReplacement.h"
#include "core/Problem.h"
#include "core/Targets.h"

#include "llvm/Passes/PassBuilder.h"

#include <mutex>

using namespace llvm;

namespace rlopt::allocation {
namespace {

// A function's two advisors share what is known of its live ranges. The allocator creates the
// eviction advisor first, and gives the block frequencies only to that one.
thread_local std::weak_ptr<LiveRanges> CurrentRanges;

[[noreturn]] void refuseAllocator(const Twine &Cause) {
  exitWithError("policies for register allocation cannot run in this build of LLVM " +
                compat::hostVersion() + ", because " + Cause + "; inlining policies can");
}

std::unique_ptr<RegAllocEvictionAdvisor>
createEvictionAdvisor(const MachineFunction &MF, const RAGreedy &RA,
                      const MachineBlockFrequencyInfo &Frequencies) {
  static const bool LayoutsMatch = compat::advisorLayoutsMatch(MF, RA);
  if (!LayoutsMatch)
    refuseAllocator("its allocator's classes have another layout than the plugin knows");
  if (TrainingSession *Session = TrainingSession::get())
    Session->noteCostBefore(costOfCode(MF, Frequencies));
  if (isTargetLeftToLLVM(*MF.getFunction().getParent())) {
    CurrentRanges.reset();
    return std::make_unique<DefaultEvictionAdvisor>(MF, RA);
  }
  auto Advisor = std::make_unique<EvictionAdvisor>(MF, RA, Frequencies);
  CurrentRanges = Advisor->ranges();
  return Advisor;
}

std::unique_ptr<RegAllocPriorityAdvisor>
createPriorityAdvisor(const MachineFunction &MF, const RAGreedy &RA, SlotIndexes &Indexes) {
  if (CurrentRanges.expired())
    return std::make_unique<DefaultPriorityAdvisor>(MF, RA, &Indexes);
  return std::make_unique<PriorityAdvisor>(MF, RA, CurrentRanges.lock());
}

// Makes all later code generation in this process use the plugin's advisors.
void installAdvisors() {
  // GCC hides every function that has a private class of the allocator among its parameters.
  if (compat::missingAllocatorSymbol())
    refuseAllocator("it does not export its allocator's advisors, as no build by GCC does");
  using EvictionPass = compat::EvictionAdvisorPass<createEvictionAdvisor>;
  using PriorityPass = compat::PriorityAdvisorPass<createPriorityAdvisor>;
  replaceCodeGenPass<EvictionPass>(EvictionPass::ID);
  replaceCodeGenPass<PriorityPass>(PriorityPass::ID);
  if (TrainingSession::isRequested())
    installScorePasses();
}

// Starts the session before code generation, so that a module without functions has a record too.
struct StartSessionPass : PassInfoMixin<StartSessionPass> {
  PreservedAnalyses run(Module &, ModuleAnalysisManager &) {
    TrainingSession::get();
    return PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
};

struct AllocationProblem final : Problem {
  void registerCallbacks(PassBuilder &PB) const override {
    const bool NeedsAdvisors = evictionPolicyIsRequested() || priorityPolicyIsRequested() ||
                               TrainingSession::isRequested();
    if (NeedsAdvisors && applyCarriedOptions().empty()) {
      static std::once_flag Once;
      std::call_once(Once, installAdvisors);
    }
    if (TrainingSession::isRequested())
      PB.registerOptimizerLastEPCallback(
          [](ModulePassManager &MPM, auto...) { MPM.addPass(StartSessionPass()); });
  }

  bool checkPolicies(LLVMContext &Context) const override {
    // The rollouts of a batch are given their policies later, when they are forked.
    if (Batch::isRequested())
      return true;
    const bool CanEvict = !evictionPolicyIsRequested() || evictionPolicy(Context);
    const bool CanPrioritize = !priorityPolicyIsRequested() || priorityPolicy(Context);
    return CanEvict && CanPrioritize;
  }

  bool claimsBatch() const override { return TrainingSession::isRequested(); }
};

} // namespace

const Problem &problem() {
  static const AllocationProblem Instance;
  return Instance;
}

} // namespace rlopt::allocation
