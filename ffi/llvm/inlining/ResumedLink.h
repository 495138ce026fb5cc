// Lets clang compile a module that a link has saved as that link would have: from its inliner on,
// and with the link's passes instead of clang's own.

#ifndef RLOPT_LLVM_INLINING_RESUMEDLINK_H
#define RLOPT_LLVM_INLINING_RESUMEDLINK_H

#include "llvm/Passes/PassBuilder.h"

namespace rlopt::inlining {

// This has no effect on any other module.
void resumeLinkModules(llvm::PassBuilder &PB);

} // namespace rlopt::inlining

#endif
