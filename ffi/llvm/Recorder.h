// Records a module's decisions as an LLVM training log. docs/plugin.md has the format.

#ifndef RLOPT_LLVM_RECORDER_H
#define RLOPT_LLVM_RECORDER_H

#include "llvm/Analysis/MLModelRunner.h"
#include "llvm/Analysis/Utils/TrainingLogger.h"
#include "llvm/IR/InstrTypes.h"

namespace rlopt {

class Recorder {
public:
  // `Path` is the file, or a folder in which the module gets a file of its own.
  Recorder(const llvm::Module &M, llvm::StringRef Path);
  // Writes the file, atomically.
  ~Recorder();

  void record(const llvm::CallBase &Site, const llvm::MLModelRunner &Features, bool Forced,
              bool Inline);

private:
  llvm::LLVMContext &Context;
  std::string Path;
  std::string Text;
  llvm::Logger Log;
};

} // namespace rlopt

#endif
