// Puts the advisor for functions' switches into the optimizer and the code generator.

#include "core/Batch.h"
#include "core/Options.h"
#include "core/PrivateMember.h"
#include "core/Problem.h"
#include "functions/Advisor.h"
#include "functions/CodeGenPipeline.h"
#include "functions/Protocol.gen.h"
#include "functions/SwitchPass.h"

#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace llvm;

namespace rlopt::functions {

RLOPT_PRIVATE_POINTER(TargetMachine, targetMachineOf, PassBuilder, TM)

namespace {

struct FunctionsProblem final : Problem {
  void registerCallbacks(PassBuilder &PB) const override {
    // What a pack says of a module is known only once that module is being compiled.
    const bool MayBeNeeded = areSwitchesRequested(std::nullopt) || !options::Tuned.empty();
    if (!MayBeNeeded || !applyCarriedOptions().empty())
      return;
    static std::once_flag Once;
    std::call_once(Once, installCodeGenHooks);

    const TargetMachine *Machine = targetMachineOf(PB);
    const bool HasSections = Machine && Machine->getFunctionSections();
    auto AddPass = [=](bool IsWholeProgram) {
      return [=](ModulePassManager &MPM, OptimizationLevel Level, auto...) {
        if (Level != OptimizationLevel::O0)
          MPM.addPass(SwitchPass(IsWholeProgram, HasSections));
      };
    };
    PB.registerOptimizerLastEPCallback(AddPass(/*IsWholeProgram=*/false));
    PB.registerFullLinkTimeOptimizationLastEPCallback(AddPass(/*IsWholeProgram=*/true));
  }

  bool checkPolicies(LLVMContext &Context) const override {
    // The rollouts of a batch are given their policies later, when they are forked.
    return (claimsBatch() && Batch::isRequested()) || checkOptions(Context);
  }

  bool claimsBatch() const override { return options::RecordFunctions; }
};

} // namespace

const Problem &problem() {
  static const FunctionsProblem Instance;
  return Instance;
}

} // namespace rlopt::functions
