// The ways in which an advisor gets an action: the best by a policy's scores, one that is sampled
// from them, or one that is replayed or reversed.

#ifndef RLOPT_LLVM_CORE_ACTIONS_H
#define RLOPT_LLVM_CORE_ACTIONS_H

#include "core/Protocol.gen.h"

#include "rlopt.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <unordered_set>

namespace rlopt {

// Whether the options ask for a rollout that explores, instead of taking the best actions.
inline bool isSampling() { return options::Sample.getNumOccurrences() > 0; }

// Returns the index of the highest score.
llvm::Expected<size_t> bestAction(llvm::ArrayRef<float> Scores);

// Chooses the actions of one episode as -rlopt-sample says.
class ActionSampler {
public:
  // Draws an action from the softmax of the logits if the options ask for sampling. Otherwise
  // returns the best action.
  llvm::Expected<size_t> choose(llvm::ArrayRef<float> Logits);

private:
  uint64_t RandomState = options::Sample;
};

// Reads the actions of -rlopt-replay in order.
class ActionReplay {
public:
  // Returns nothing once all actions have been replayed.
  std::optional<bool> next();

private:
  size_t Position = 0;
};

// Returns the ids in -rlopt-reverse.
std::unordered_set<uint64_t> decisionsToReverse();

} // namespace rlopt

#endif
