#include "core/Problem.h"
#include "core/Errors.h"
#include "core/Options.h"

#include "llvm/IR/LLVMContext.h"

using namespace llvm;

namespace rlopt {

bool checkConfiguration(LLVMContext &Context) {
  if (const std::string &Failure = applyCarriedOptions(); !Failure.empty()) {
    reportError(Context, Failure);
    return false;
  }
  bool AllAreUsable = true;
  for (const Problem *P : registeredProblems())
    AllAreUsable &= P->checkPolicies(Context);
  return AllAreUsable;
}

bool isBatchClaimed() {
  return any_of(registeredProblems(), [](const Problem *P) { return P->claimsBatch(); });
}

} // namespace rlopt
