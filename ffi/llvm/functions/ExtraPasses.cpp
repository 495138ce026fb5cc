#include "functions/ExtraPasses.h"
#include "functions/Sinking.h"
#include "functions/Switches.h"

#include "llvm/Transforms/InstCombine/InstCombine.h"
#include "llvm/Transforms/Scalar/ADCE.h"
#include "llvm/Transforms/Scalar/CorrelatedValuePropagation.h"
#include "llvm/Transforms/Scalar/DeadStoreElimination.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/JumpThreading.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"

using namespace llvm;

namespace rlopt::functions {

void runExtraPasses(Function &F, FunctionAnalysisManager &FAM) {
  const SwitchSet Switches = SwitchSet::of(F);
  FunctionPassManager Passes;
  if (Switches.has(Switch::Simplify)) {
    Passes.addPass(EarlyCSEPass(/*UseMemorySSA=*/true));
    Passes.addPass(JumpThreadingPass());
    Passes.addPass(CorrelatedValuePropagationPass());
    Passes.addPass(InstCombinePass());
    Passes.addPass(DSEPass());
    Passes.addPass(ADCEPass());
  }
  if (Switches.has(Switch::Sink))
    Passes.addPass(SinkingPass());
  if (Passes.isEmpty())
    return;
  Passes.addPass(SimplifyCFGPass(SimplifyCFGOptions()
                                     .convertSwitchRangeToICmp(true)
                                     .needCanonicalLoops(false)
                                     .hoistCommonInsts(true)
                                     .sinkCommonInsts(true)));
  Passes.run(F, FAM);
}

} // namespace rlopt::functions
