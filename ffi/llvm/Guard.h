// Bounds the harm that a policy can do, whatever it has learned.

#ifndef RLOPT_LLVM_GUARD_H
#define RLOPT_LLVM_GUARD_H

#include "InlineFeatures.h"

namespace rlopt {

// Sizes are in IR instructions.
class Guard {
public:
  // The simple one needs none of the plugin's features, so rustc can have it too.
  enum Kind { Full, Simple, None };

  Guard(Kind Chosen, int64_t ModuleInstructions, unsigned Percent)
      : Chosen(Chosen), Allowance(SmallestAllowance + ModuleInstructions * Percent / 100) {}

  // Whether LLVM would inline, and keeping the call could only cost: the callee is no larger than
  // a call, or is an inline function with no other use. In C++ most sites are of this kind.
  bool isObvious(const SiteFeatures &Site) const {
    if (Chosen == None || !Site.inlining_default)
      return false;
    return Chosen == Simple || body(Site) <= 2 + CallWeight ||
           (Site.callee_is_linkonce && dies(Site));
  }

  // Whether the policy may inline where LLVM would not. Each copy of a callee is charged to the
  // module's allowance, less the call that it replaces.
  bool admit(const SiteFeatures &Site) {
    // The call, its arguments, and the callee's return.
    const int64_t Charge = (dies(Site) ? 0 : body(Site)) - (2 + CallWeight + Site.callee_arguments);
    if (Chosen == Full && Charge > 0 && Charge > Allowance)
      return false;
    Allowance -= Charge;
    return true;
  }

private:
  // So that a small module can still fold a small function into a few callers.
  static constexpr int64_t SmallestAllowance = 32;
  // What a call costs beyond another instruction.
  static constexpr int64_t CallWeight = 2;

  static int64_t body(const SiteFeatures &Site) {
    return Site.callee_instructions + CallWeight * Site.callee_calls;
  }

  static bool dies(const SiteFeatures &Site) {
    return Site.callee_sites == 1 && !Site.callee_address_taken &&
           (Site.callee_is_local || Site.callee_is_linkonce);
  }

  const Kind Chosen;
  int64_t Allowance;
};

} // namespace rlopt

#endif
