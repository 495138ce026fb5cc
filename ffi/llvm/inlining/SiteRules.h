// Finds the tuned decision for each call site of a module.

#ifndef RLOPT_LLVM_INLINING_SITERULES_H
#define RLOPT_LLVM_INLINING_SITERULES_H

#include "core/Rules.h"
#include "core/SymbolId.h"
#include "inlining/Protocol.gen.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/InstrTypes.h"

namespace rlopt::inlining {

// A rule is either for one site, or for all other sites of a callee.
class SiteRules {
public:
  explicit SiteRules(Rules All) : All(All) {}

  // Returns the rule for this site, or else the rule for its callee. A site is identified by how
  // often its caller and callee have come up before, so this must be called exactly once for each
  // site, in the inliner's order.
  std::optional<bool> next(const llvm::CallBase &Site) {
    const uint64_t Caller = symbolId(*Site.getCaller());
    const uint64_t Callee = symbolId(*Site.getCalledFunction());
    protocol::SiteKey Key;
    Key.Caller = Caller;
    Key.Callee = Callee;
    Key.Occurrence = Occurrences[{Caller, Callee}]++;
    const uint64_t SiteId = fnv1aHash({reinterpret_cast<const char *>(&Key), sizeof Key});
    if (const std::optional<bool> Rule = All.lookup(SiteId))
      return Rule;
    return All.lookup(Callee);
  }

private:
  const Rules All;
  llvm::DenseMap<std::pair<uint64_t, uint64_t>, uint64_t> Occurrences;
};

} // namespace rlopt::inlining

#endif
