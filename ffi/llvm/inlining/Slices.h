// Cuts the module of full LTO along its call graph, so that a rollout can compile a part of it.
//
// A function shares a slice with its callers if it has few of them, because inlining it into all of
// them deletes it. Whatever the other slices do with a function, a stand-in does in this one. So
// the inliner sees it with as many uses as it has in the whole program.

#ifndef RLOPT_LLVM_INLINING_SLICES_H
#define RLOPT_LLVM_INLINING_SLICES_H

#include "llvm/IR/Module.h"

namespace rlopt::inlining {

// Calls `Visit` with a new module for each slice, which has about so many instructions. A slice is
// for measuring only: it cannot be linked.
void forEachSlice(const llvm::Module &M, size_t Instructions,
                  llvm::function_ref<void(llvm::Module &)> Visit);

} // namespace rlopt::inlining

#endif
