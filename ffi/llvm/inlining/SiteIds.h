// Names each call site in a way that a change in another function does not disturb.

#ifndef RLOPT_LLVM_INLINING_SITEIDS_H
#define RLOPT_LLVM_INLINING_SITEIDS_H

#include "core/SymbolId.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/InstrTypes.h"

namespace rlopt::inlining {

class SiteIds {
public:
  // A site is identified by how often its caller and callee have come up before, so this must be
  // called exactly once for each site, in the inliner's order.
  uint64_t next(const llvm::CallBase &Site) {
    const uint64_t Caller = symbolId(*Site.getCaller());
    const uint64_t Callee = symbolId(*Site.getCalledFunction());
    return siteId(Caller, Callee, Occurrences[{Caller, Callee}]++);
  }

private:
  llvm::DenseMap<std::pair<uint64_t, uint64_t>, uint64_t> Occurrences;
};

} // namespace rlopt::inlining

#endif
