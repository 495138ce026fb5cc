// Checks the plugin's declarations of the allocator's classes against the running LLVM.

#ifndef RLOPT_LLVM_COMPAT_REGALLOCLAYOUT_H
#define RLOPT_LLVM_COMPAT_REGALLOCLAYOUT_H

#include "compat/RegAllocDeclarations.h"

namespace rlopt::compat {

// Has LLVM's own constructors build each advisor, and returns whether they wrote what the
// declarations expect, and nothing past their end. They need an allocator that is at work.
bool advisorLayoutsMatch(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA);

} // namespace rlopt::compat

#endif
