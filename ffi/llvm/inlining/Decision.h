// The advisor's answer for one call site.

#ifndef RLOPT_LLVM_INLINING_DECISION_H
#define RLOPT_LLVM_INLINING_DECISION_H

namespace rlopt::inlining {

// Who had the last word on a site.
enum class DecidedBy {
  // The callee has the always_inline attribute.
  Attribute,
  // The build may count on LLVM's decision, so that stands whichever it is.
  FragileCode,
  // The guard found the site obvious or unpredictable, so LLVM's decision stands.
  GuardedSite,
  // The guard would refuse to inline so large a callee, so nobody was asked.
  OversizedSite,
  Heuristic,
  Policy,
  Replay,
  // A trial takes the action that the policy thinks worse.
  Reversal,
  Rule,
  // The policy, a replay or a rule chose to inline, and the guard kept the call.
  GuardRefusal,
};

struct Decision {
  bool Inline;
  DecidedBy Source;

  // Whether no policy, replay or rule could have decided otherwise.
  bool isForced() const {
    return Source == DecidedBy::FragileCode || Source == DecidedBy::GuardedSite ||
           Source == DecidedBy::OversizedSite;
  }
};

} // namespace rlopt::inlining

#endif
