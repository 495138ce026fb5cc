#include "core/Edits.h"

#include "llvm/ADT/MapVector.h"

using namespace llvm;

namespace rlopt {

using protocol::PackFunction;

static ArrayRef<PackFunction> namesakes(const PackFunction &Own, ArrayRef<PackFunction> Tuned) {
  const PackFunction *First =
      partition_point(Tuned, [&](const PackFunction &Each) { return Each.Symbol < Own.Symbol; });
  return ArrayRef(First, Tuned.end()).take_while([&](const PackFunction &Each) {
    return Each.Symbol == Own.Symbol;
  });
}

static bool isUnchanged(const PackFunction &Own, const PackFunction &Tuned) {
  return Own.Settings == Tuned.Settings && Own.Code == Tuned.Code;
}

// Whether two counts are within a quarter of each other. Below four, that means equal.
static bool isClose(uint64_t A, uint64_t B) { return 4 * std::max(A, B) <= 5 * std::min(A, B); }

// Returns the tuned module that has most in common with this one. Of two that have the same, it is
// the one that the pack lists first, which was tuned later.
static std::optional<uint32_t> findNearest(ArrayRef<ListedFunction> Own,
                                           ArrayRef<PackFunction> Tuned) {
  MapVector<uint32_t, uint64_t> Votes;
  for (const auto &[F, Entry] : Own)
    for (const PackFunction &Namesake : namesakes(Entry, Tuned))
      if (!F->isDeclarationForLinker())
        Votes[Namesake.Module] += isUnchanged(Entry, Namesake) ? 2 : 1;
  if (Votes.empty())
    return std::nullopt;
  return std::max_element(Votes.begin(), Votes.end(), less_second())->first;
}

std::optional<Edits> findEdits(ArrayRef<ListedFunction> Own, ArrayRef<PackFunction> Tuned) {
  const std::optional<uint32_t> Nearest = findNearest(Own, Tuned);
  if (!Nearest)
    return std::nullopt;

  Edits Found;
  Found.Origin = *Nearest;
  // Unrelated modules share inline functions and `main`, so those prove little.
  bool SharesUniqueName = false;
  uint64_t SharedNames = 0;
  for (const auto &[F, Entry] : Own) {
    const ArrayRef<PackFunction> Candidates = namesakes(Entry, Tuned);
    const PackFunction *Old =
        find_if(Candidates, [&](const PackFunction &Each) { return Each.Module == *Nearest; });
    const bool IsKnown = Old != Candidates.end();
    // A function that was edited a little does better with its old decisions than with the policy.
    const bool IsAlike = IsKnown && Entry.Settings == Old->Settings &&
                         isClose(Entry.Instructions, Old->Instructions);
    if (!IsAlike)
      Found.Rewritten.insert(Entry.Symbol);
    if (!IsAlike || !isClose(Entry.Uses, Old->Uses))
      Found.UnsettledCallees.insert(Entry.Symbol);
    if (F->isDeclarationForLinker())
      continue;

    ++Found.Functions;
    Found.Instructions += Entry.Instructions;
    if (IsAlike)
      Found.KeptInstructions += Entry.Instructions;
    if (IsKnown && isUnchanged(Entry, *Old))
      Found.UnchangedInstructions += Entry.Instructions;
    else
      ++Found.ChangedFunctions;
    SharedNames += IsKnown && F->getName() != "main";
    SharesUniqueName |= IsKnown && F->hasExternalLinkage() && F->getName() != "main";
  }
  if (!SharesUniqueName && 2 * SharedNames < Found.Functions)
    return std::nullopt;
  return Found;
}

} // namespace rlopt
