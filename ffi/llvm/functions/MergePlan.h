// Chooses which similar functions to merge, by an estimate of the bytes that it saves.

#ifndef RLOPT_LLVM_FUNCTIONS_MERGEPLAN_H
#define RLOPT_LLVM_FUNCTIONS_MERGEPLAN_H

#include "functions/Similarity.h"

namespace rlopt::functions {

// Some functions that one can stand in for.
struct MergePlan {
  std::vector<const SimilarFunction *> Members;
  // For each of their constants, the new parameter that replaces it, if they differ in it.
  std::vector<std::optional<unsigned>> ParameterOf;
  unsigned Parameters = 0;
  int Saving = 0;

  // Returns what a member passes to the new parameters.
  llvm::SmallVector<llvm::Value *> constantsOf(const SimilarFunction &Member) const;
};

// Plans to merge all of these functions, which must be similar.
MergePlan planMerge(std::vector<const SimilarFunction *> Members);

// Divides a group into plans that save bytes. A function may be in none.
std::vector<MergePlan> planMerges(llvm::ArrayRef<SimilarFunction> Group);

// What a function costs that only passes constants on to a merged one, and each of those constants.
int bytesOfThunk(const llvm::Function &F);
int bytesOfArgument(const llvm::Constant &Passed, const llvm::Function &In);

} // namespace rlopt::functions

#endif
