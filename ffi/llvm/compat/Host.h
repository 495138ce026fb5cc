// The LLVM that has loaded the plugin. It need not be the one whose headers built the plugin.
//
// The plugin's references to LLVM's symbols are weak, so any compiler can load it. Before any of
// them is used, Host.cpp checks that the compiler fits, and otherwise ends it with a plain message.

#ifndef RLOPT_LLVM_COMPAT_HOST_H
#define RLOPT_LLVM_COMPAT_HOST_H

#include <string>

namespace rlopt::compat {

// Returns the full version of the running LLVM, such as "22.1.8".
std::string hostVersion();

// Returns the name of a symbol of the register allocator that the plugin needs and the running LLVM
// does not export, or null. Inlining works without these, so their absence does not end the load.
const char *missingAllocatorSymbol();

} // namespace rlopt::compat

#endif
