// Remembers the decisions in a function, so that its twins can get the same.
//
// A policy sees slightly different features in each twin, such as fewer remaining calls of a shared
// callee. If that changed one decision, the twins would no longer fold, and nor would their
// callers.

#ifndef RLOPT_LLVM_INLINING_PRECEDENTS_H
#define RLOPT_LLVM_INLINING_PRECEDENTS_H

#include "core/SymbolId.h"
#include "inlining/Twins.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/InstrTypes.h"

namespace rlopt::inlining {

class Precedents {
public:
  explicit Precedents(const Twins &Folding) : Folding(Folding) {}

  // Returns the place that this site shares with the same site of its caller's twins, which is
  // empty until the first of them fills it. It is null if the caller has no twins. Sites are
  // counted as they come, so this must be called once for each, in the inliner's order.
  std::optional<bool> *next(const llvm::CallBase &Site) {
    const Twins::Entry Caller = Folding.of(*Site.getCaller());
    if (Caller.Count == 1)
      return nullptr;
    const uint64_t Callee = Folding.of(*Site.getCalledFunction()).Id;
    const uint64_t Occurrence = Occurrences[{symbolId(*Site.getCaller()), Callee}]++;
    return &Decisions[{Caller.Id, Callee, Occurrence}];
  }

private:
  const Twins &Folding;
  llvm::DenseMap<std::pair<uint64_t, uint64_t>, uint64_t> Occurrences;
  llvm::DenseMap<std::tuple<uint64_t, uint64_t, uint64_t>, std::optional<bool>> Decisions;
};

} // namespace rlopt::inlining

#endif
