// Records a module's decisions in the format of LLVM's training logs, without rewards.

#ifndef RLOPT_LLVM_CORE_TRAININGLOG_H
#define RLOPT_LLVM_CORE_TRAININGLOG_H

#include "core/Record.h"

#include "llvm/Analysis/TensorSpec.h"
#include "llvm/Analysis/Utils/TrainingLogger.h"

namespace rlopt {

class TrainingLog {
public:
  // Starts a log whose observations have these tensors. `ContextName` is the log's only context,
  // by which a reader knows the version of the format.
  TrainingLog(const llvm::Module &M, const std::vector<llvm::TensorSpec> &Tensors,
              llvm::StringRef ContextName);

  // Saves the log where -rlopt-record says. A failure to do so fails the compilation.
  ~TrainingLog();

  // Adds one decision, given a pointer to the data of each tensor, in order.
  void addObservation(llvm::ArrayRef<const void *> Tensors);

private:
  llvm::LLVMContext &Context;
  const std::string Path;
  Record Contents;
  llvm::Logger Logger;
};

} // namespace rlopt

#endif
