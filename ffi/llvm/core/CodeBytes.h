// Guesses how many bytes of machine code an instruction becomes at -Oz.
//
// LLVM's cost model was made for speed: it charges a call as much as six other instructions, and a
// constant nothing. These figures are rough averages for x86-64. On other targets they still rank
// code well enough, and a policy learns the scale.

#ifndef RLOPT_LLVM_CORE_CODEBYTES_H
#define RLOPT_LLVM_CORE_CODEBYTES_H

#include "llvm/IR/Instruction.h"

namespace rlopt {

// For a call, this includes putting its arguments in place.
int64_t estimateBytes(const llvm::Instruction &I);

} // namespace rlopt

#endif
