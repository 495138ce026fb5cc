#include "core/Actions.h"
#include "core/Errors.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace rlopt {

static Expected<size_t> actionOrError(rlopt_status Status, size_t Action) {
  if (Status != RLOPT_OK)
    return makeError(Twine(rlopt_status_message(Status)));
  return Action;
}

Expected<size_t> bestAction(ArrayRef<float> Scores) {
  size_t Action = 0;
  const rlopt_status Status = rlopt_argmax(Scores.data(), Scores.size(), &Action);
  return actionOrError(Status, Action);
}

Expected<size_t> ActionSampler::choose(ArrayRef<float> Logits) {
  if (!isSampling())
    return bestAction(Logits);
  size_t Action = 0;
  const rlopt_status Status = rlopt_sample(Logits.data(), Logits.size(), &RandomState, &Action);
  return actionOrError(Status, Action);
}

std::optional<bool> ActionReplay::next() {
  if (Position >= options::Replay.size())
    return std::nullopt;
  return options::Replay[Position++] == '1';
}

std::unordered_set<uint64_t> decisionsToReverse() {
  std::unordered_set<uint64_t> Ids;
  for (StringRef Text : split(options::Reverse.getValue(), ','))
    if (uint64_t Id; to_integer(Text, Id, 10))
      Ids.insert(Id);
  return Ids;
}

} // namespace rlopt
