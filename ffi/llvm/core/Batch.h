// Runs several rollouts of a module from one start of the compiler.
//
// Up to their first decision all rollouts do the same work: they load LLVM, parse the bitcode and
// run the earlier passes. A batch does that work once, and then forks for each rollout.
//
// The file of -rlopt-batch has a line of options for each rollout. The compiler must be told to
// write its object to standard output, which the batch redirects to `FILE.INDEX`.

#ifndef RLOPT_LLVM_CORE_BATCH_H
#define RLOPT_LLVM_CORE_BATCH_H

#include "core/Protocol.gen.h"

#include <optional>
#include <string>
#include <vector>

namespace rlopt {

class Batch {
public:
  static bool isRequested() { return !options::Batch.empty(); }

  // Reads the batch's file, and ends the process if it cannot.
  Batch();

  size_t size() const { return OptionLists.size(); }

  // Forks a child for each rollout in turn. In a child, this applies the rollout's options and
  // returns its index. In the parent it returns nothing, after all children have exited. The
  // parent's options stay as they were, so it can fork the batch again.
  std::optional<size_t> forkRollouts() const { return forkFirstRollouts(size()); }

  // Splits the rest of the compilation into the rollouts. This returns once for each of them, with
  // its options applied and with standard output sent to its object file.
  void forkCompilations() const;

  // Returns the name of a rollout's object file.
  static std::string objectPath(size_t Rollout);

  // Sends standard output to a rollout's object file.
  static void redirectOutput(size_t Rollout);

private:
  std::optional<size_t> forkFirstRollouts(size_t Count) const;

  // The line of each rollout. There is always at least one.
  std::vector<std::string> OptionLists;
};

} // namespace rlopt

#endif
