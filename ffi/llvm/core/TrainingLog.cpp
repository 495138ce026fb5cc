#include "core/TrainingLog.h"
#include "core/Errors.h"

using namespace llvm;

namespace rlopt {

TrainingLog::TrainingLog(const Module &M, const std::vector<TensorSpec> &Tensors,
                         StringRef ContextName)
    : Context(M.getContext()), Path(recordPath(M)),
      Logger(Contents.openStream(), Tensors, TensorSpec::createSpec<int64_t>("unused_reward", {1}),
             /*IncludeReward=*/false) {
  Logger.switchContext(ContextName);
}

TrainingLog::~TrainingLog() {
  Logger.flush();
  if (Error Failure = Contents.save(Path))
    reportError(Context, "cannot record the episode: " + toString(std::move(Failure)));
}

void TrainingLog::addObservation(ArrayRef<const void *> Tensors) {
  Logger.startObservation();
  for (size_t Index = 0; Index < Tensors.size(); ++Index)
    Logger.logTensorValue(Index, static_cast<const char *>(Tensors[Index]));
  Logger.endObservation();
}

} // namespace rlopt
