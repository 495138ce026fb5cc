#include "core/Batch.h"
#include "core/Deduplication.h"
#include "core/Options.h"
#include "core/Process.h"

#include "llvm/Support/MemoryBuffer.h"

#include <fcntl.h>
#include <unistd.h>

using namespace llvm;

namespace rlopt {

Batch::Batch() {
  const auto File = MemoryBuffer::getFile(options::Batch);
  checkSystemCall(bool(File), "cannot read " + options::Batch);
  SmallVector<StringRef> Lines;
  (*File)->getBuffer().split(Lines, '\n');
  for (StringRef Line : Lines)
    OptionLists.push_back(Line.str());
}

std::optional<size_t> Batch::forkFirstRollouts(size_t Count) const {
  for (size_t Rollout = 0; Rollout < Count; ++Rollout) {
    if (forkAndWait() == ForkSide::Child) {
      applyOptionsOrExit(OptionLists[Rollout]);
      return Rollout;
    }
  }
  return std::nullopt;
}

void Batch::forkCompilations() const {
  startDeduplication();
  // The parent has nothing else to do, so it runs the last rollout itself and saves a fork.
  const size_t Last = size() - 1;
  const size_t Rollout = forkFirstRollouts(Last).value_or(Last);
  if (Rollout == Last)
    applyOptionsOrExit(OptionLists[Last]);
  redirectOutput(Rollout);
  setCurrentRollout(Rollout);
}

std::string Batch::objectPath(size_t Rollout) {
  return options::Batch + "." + std::to_string(Rollout);
}

void Batch::redirectOutput(size_t Rollout) {
  const std::string Path = objectPath(Rollout);
  const int Descriptor = open(Path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
  checkSystemCall(Descriptor >= 0 && dup2(Descriptor, STDOUT_FILENO) >= 0, "cannot write " + Path);
}

} // namespace rlopt
