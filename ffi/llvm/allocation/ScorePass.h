// Computes each function's allocation score for the training session.

#ifndef RLOPT_LLVM_ALLOCATION_SCOREPASS_H
#define RLOPT_LLVM_ALLOCATION_SCOREPASS_H

namespace rlopt::allocation {

// Makes all later code generation in this process report its scores to the training session.
void installScorePass();

} // namespace rlopt::allocation

#endif
