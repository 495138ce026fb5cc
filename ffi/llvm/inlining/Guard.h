// Limits the harm that an inlining policy can do, whatever it has learned.
//
// The guard does two things. It leaves some sites to LLVM without asking the policy, and it refuses
// to let the policy grow the module by more than an allowance. The simple guard has no allowance,
// and needs none of the plugin's features, so the interactive channel can apply it too.

#ifndef RLOPT_LLVM_INLINING_GUARD_H
#define RLOPT_LLVM_INLINING_GUARD_H

#include "inlining/Features.h"
#include "inlining/Protocol.gen.h"

#include <algorithm>

namespace rlopt::inlining {

// All sizes here are counted in IR instructions.
class Guard {
public:
  Guard(protocol::GuardKind Kind, int64_t ModuleSize, unsigned GrowthPercent)
      : Kind(Kind), Allowance(MinAllowance + ModuleSize * GrowthPercent / 100),
        SiteLimit(std::max(MinAllowance, SiteLimitPerPercent * GrowthPercent)) {}

  // Whether the site is in one of the huge functions that full LTO builds out of many. A small
  // change there can add or save hundreds of bytes, so LLVM's decision stands.
  bool isUnpredictable(const SiteFeatures &Site) const {
    return Kind == protocol::GuardKind::Full && Site.in_full_lto &&
           Site.caller_instructions > HugeCaller;
  }

  // Whether the site is inlined without asking the policy. Under the full guard, that is when LLVM
  // would inline it and there is no known reason to keep the call: the callee is no larger than a
  // call, or it has no other use and is an inline function or is large and cheap to move. Most
  // sites in C++ are of this kind.
  bool isObvious(const SiteFeatures &Site) const {
    if (Kind == protocol::GuardKind::None || !Site.inlining_default)
      return false;
    return Kind == protocol::GuardKind::Simple || calleeSize(Site) <= CallAndReturnSize ||
           (isLastUse(Site) && (Site.callee_is_linkonce || isLargeAndCheapToMove(Site)));
  }

  // Whether LLVM would keep the call, and no allowance would cover inlining it. A caller with twins
  // does as the first of them did, so its sites are judged one by one.
  bool isOversized(const SiteFeatures &Site) const {
    return Kind == protocol::GuardKind::Full && !Site.inlining_default && Site.caller_twins == 1 &&
           growth(Site) > SiteLimit;
  }

  // Charges the allowance for inlining a site that LLVM would not inline, in the caller and in all
  // its twins. Returns false, and charges nothing, if the allowance does not cover it.
  bool tryCharge(const SiteFeatures &Site) {
    const int64_t Growth = growth(Site) * Site.caller_twins;
    const bool IsTooLarge = growth(Site) > SiteLimit || (Growth > 0 && Growth > Allowance);
    if (Kind == protocol::GuardKind::Full && IsTooLarge)
      return false;
    Allowance -= Growth;
    return true;
  }

private:
  // Even the smallest module may fold a small function into a few callers.
  static constexpr int64_t MinAllowance = 32;
  // A policy learns nothing about sites that were always refused in its training. Without a limit
  // for each site, the allowance of a much larger module would let those through.
  static constexpr int64_t SiteLimitPerPercent = 16;
  // A call is this much larger than another instruction.
  static constexpr int64_t ExtraCallSize = 2;
  // Inlining removes the call and the callee's return.
  static constexpr int64_t CallAndReturnSize = 2 + ExtraCallSize;
  // The sizes at which a wrong guess of the policy costs too much.
  static constexpr int64_t LargeCallee = 256, HugeCaller = 2000;

  static int64_t calleeSize(const SiteFeatures &Site) {
    return Site.callee_instructions + ExtraCallSize * Site.callee_calls;
  }

  // What inlining the site adds to the program, if the caller has no twins.
  static int64_t growth(const SiteFeatures &Site) {
    // The linker folds a callee into its twins, so deleting it saves nothing, unless the caller's
    // twins take in all the others.
    const bool IsSaved = isLastUse(Site) && Site.callee_twins <= Site.caller_twins;
    return (IsSaved ? 0 : calleeSize(Site)) - (CallAndReturnSize + Site.callee_arguments);
  }

  // Whether the callee can be deleted once this site is inlined.
  static bool isLastUse(const SiteFeatures &Site) {
    return Site.callee_sites == 1 && !Site.callee_address_taken &&
           (Site.callee_outside_users == 0 || Site.callee_is_linkonce);
  }

  // Moving a function into its only caller costs bytes if it has twins, enlarges the caller's stack
  // frame, or needs exception tables there. Otherwise the outcome turns on register allocation,
  // which no feature foretells, and for a large callee a wrong guess costs hundreds of bytes.
  static bool isLargeAndCheapToMove(const SiteFeatures &Site) {
    return Site.callee_instructions >= LargeCallee && Site.callee_twins == 1 &&
           Site.callee_stack_bytes == 0 && !Site.site_is_invoke;
  }

  const protocol::GuardKind Kind;
  int64_t Allowance;
  const int64_t SiteLimit;
};

} // namespace rlopt::inlining

#endif
