// Facts about the release of LLVM that the plugin is built for.
//
// Only the files in this folder test LLVM's version or declare LLVM's private classes.

#ifndef RLOPT_LLVM_COMPAT_VERSION_H
#define RLOPT_LLVM_COMPAT_VERSION_H

#include "llvm/Config/llvm-config.h"

namespace rlopt::compat {

// Whether the values of a switch's cases are among its operands. LLVM 22 stores them apart.
inline constexpr bool SwitchCasesAreOperands = LLVM_VERSION_MAJOR < 22;

} // namespace rlopt::compat

#endif
