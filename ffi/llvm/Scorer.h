// An allocation policy: a model that gives each candidate a number.

#ifndef RLOPT_LLVM_SCORER_H
#define RLOPT_LLVM_SCORER_H

#include "Candidate.h"
#include "ModelFile.h"

#include "llvm/ADT/StringMap.h"

namespace rlopt {

// One serves all threads.
class Scorer {
public:
  // Binds the model's inputs to the features by name; it may leave any of them unused.
  Scorer(const ModelFile &File, llvm::ArrayRef<const char *> Features, const char *Output);

  // Null after an error, which has been reported and fails the compilation.
  const Scorer *checked(llvm::LLVMContext &Context) const;

  // A model with fewer rows than there are candidates runs several times.
  llvm::SmallVector<float, 33> scores(const llvm::MachineFunction &MF,
                                      llvm::ArrayRef<Candidate> Candidates) const;

private:
  enum Extra { Mask, Opcodes, IsUse, IsDef, Frequency, Extras };

  std::string bind(llvm::ArrayRef<const char *> Features, const char *Output);
  void fill(char *Scratch, const llvm::MachineFunction &MF, llvm::ArrayRef<Candidate> Rows) const;

  const ModelFile &File;
  size_t Rows = 0, Tokens = 0, OutputOffset = 0;
  // The index of each feature that the model takes, and its offset in the scratch memory.
  std::vector<std::pair<size_t, size_t>> Bindings;
  std::optional<size_t> Offsets[Extras];
  llvm::StringMap<float> Vocabulary;
  std::string Failure;
};

} // namespace rlopt

#endif
