// Finds the functions that are equal except for some constants and callees.

#ifndef RLOPT_LLVM_FUNCTIONS_SIMILARITY_H
#define RLOPT_LLVM_FUNCTIONS_SIMILARITY_H

#include "llvm/IR/Function.h"

namespace rlopt::functions {

struct SimilarFunction {
  llvm::Function *F;
  // Its operands that could become parameters. Similar functions have them in the same places.
  std::vector<llvm::Use *> Constants;
};

// Returns the groups of two or more.
std::vector<std::vector<SimilarFunction>>
findSimilarFunctions(llvm::ArrayRef<llvm::Function *> All);

// Returns the attributes that decide how a function is called, without those that only promise
// something to the optimizer. Similar functions and their calls may differ in the latter.
llvm::AttributeList withoutPromises(llvm::AttributeList Attributes, llvm::LLVMContext &Context);

} // namespace rlopt::functions

#endif
