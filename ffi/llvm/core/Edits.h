// Finds the tuned module that a module is an edit of, and which of its decisions still hold.

#ifndef RLOPT_LLVM_CORE_EDITS_H
#define RLOPT_LLVM_CORE_EDITS_H

#include "core/FunctionList.h"

#include <optional>
#include <set>

namespace rlopt {

// How a module differs from a tuned one. Functions go by their symbol ids.
struct Edits {
  // The tuned module's position in the pack's index.
  uint32_t Origin = 0;
  // The functions that are new, or so different that their old switches say nothing.
  std::set<uint64_t> Rewritten;
  // Those, and the functions that are called much more or less often than they were.
  std::set<uint64_t> UnsettledCallees;
  // These count only the functions that the module itself defines.
  uint64_t Functions = 0, ChangedFunctions = 0;
  // The size of them all, of those that are unchanged, and of those that are not rewritten.
  uint64_t Instructions = 0, UnchangedInstructions = 0, KeptInstructions = 0;
};

// Compares a module's functions with a pack's, which are sorted by symbol. Returns nothing if the
// module is no edit of any of the pack's.
std::optional<Edits> findEdits(llvm::ArrayRef<ListedFunction> Own,
                               llvm::ArrayRef<protocol::PackFunction> Tuned);

} // namespace rlopt

#endif
