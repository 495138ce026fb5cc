// Saves the modules of a link as its inliner finds them. All that rustc does counts as a link.
//
// To train on a link, or to tune it, rlopt needs thousands of rollouts, and a whole link for each
// would be far too slow. Clang can take up a saved module instead: see ResumedLink.h.

#ifndef RLOPT_LLVM_INLINING_LINKMODULES_H
#define RLOPT_LLVM_INLINING_LINKMODULES_H

#include "inlining/Stage.h"

#include "llvm/Analysis/InlineCost.h"

namespace rlopt::inlining {

// What a saved module says of the link that it came from.
struct LinkModule {
  Stage Where;
  // The threshold of LLVM's heuristic, which tells the link's optimization level.
  int Threshold;
  uint64_t Key;
};

// Returns nothing for any other module.
std::optional<LinkModule> readLinkModule(const llvm::Module &M);

// Returns the key by which a pack knows the module. A saved module has the key that it had in its
// link.
uint64_t keyAtInliner(const llvm::Module &M, Stage Where, const llvm::InlineParams &Params);

// Writes the module, or its slices, under the folder of -rlopt-save-link-modules. The module stays
// as it is. An error fails the link.
void saveLinkModules(llvm::Module &M, Stage Where, const llvm::InlineParams &Params);

} // namespace rlopt::inlining

#endif
