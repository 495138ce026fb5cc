// The passes that give the training session each function's score and the allocator's cost.

#ifndef RLOPT_LLVM_ALLOCATION_SCOREPASS_H
#define RLOPT_LLVM_ALLOCATION_SCOREPASS_H

namespace rlopt::allocation {

// Adds the passes to every later pipeline of this process.
void installScorePasses();

} // namespace rlopt::allocation

#endif
