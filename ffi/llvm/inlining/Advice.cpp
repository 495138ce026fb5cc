#include "inlining/Advice.h"

#include "llvm/Analysis/OptimizationRemarkEmitter.h"

using namespace llvm;

namespace rlopt::inlining {

static const char *nameInRemarks(DecidedBy Source) {
  switch (Source) {
  case DecidedBy::Attribute:
    return "always_inline";
  case DecidedBy::GuardedSite:
  case DecidedBy::Heuristic:
    return "LLVM's heuristic";
  case DecidedBy::FragileCode:
    return "LLVM's heuristic, which this code counts on";
  case DecidedBy::Policy:
    return "rlopt's policy";
  case DecidedBy::Replay:
  case DecidedBy::Reversal:
    return "rlopt's replay";
  case DecidedBy::Rule:
    return "rlopt's tuning";
  case DecidedBy::OversizedSite:
  case DecidedBy::GuardRefusal:
    return "rlopt's guard";
  }
  llvm_unreachable("the switch covers every source");
}

Advice::Advice(InlineAdvisor *Advisor, CallGraphState &State, CallBase &Site,
               OptimizationRemarkEmitter &ORE, Decision Made)
    : InlineAdvice(Advisor, Site, ORE, Made.Inline), State(State),
      CalleeCounts(State.counts(*Callee)), Source(Made.Source) {
  // The caller's counts must be known from before it changes.
  State.counts(*Caller);
}

void Advice::onInlined(bool CalleeWasDeleted) {
  auto AddSource = [&](OptimizationRemark &Remark) {
    Remark << " by " << ore::NV("By", nameInRemarks(Source));
  };
  emitInlinedInto(ORE, DLoc, Block, *Callee, *Caller, /*IsMandatory=*/false, AddSource, "inline");
  State.noteInlining(*Caller, *Callee, CalleeCounts, CalleeWasDeleted);
}

void Advice::recordUnsuccessfulInliningImpl(const InlineResult &Result) {
  ORE.emit([&] {
    return OptimizationRemarkMissed("inline", "NotInlined", DLoc, Block)
           << "'" << ore::NV("Callee", Callee) << "' cannot be inlined into '"
           << ore::NV("Caller", Caller) << "': " << ore::NV("Reason", Result.getFailureReason());
  });
}

void Advice::recordUnattemptedInliningImpl() {
  ORE.emit([&] {
    return OptimizationRemarkMissed("inline", "NotInlined", DLoc, Block)
           << "'" << ore::NV("Callee", Callee) << "' not inlined into '"
           << ore::NV("Caller", Caller) << "' by " << ore::NV("By", nameInRemarks(Source));
  });
}

} // namespace rlopt::inlining
