// Sets the plugin's options from a list. The options themselves are defined in each folder's
// protocol.toml.
//
// A list has the form `name=value+name+...`, and `%XX` in a value stands for any byte.

#ifndef RLOPT_LLVM_CORE_OPTIONS_H
#define RLOPT_LLVM_CORE_OPTIONS_H

#include "core/Protocol.gen.h"

namespace rlopt {

// Applies a list of options, and ends the process if one of them is wrong.
void applyOptionsOrExit(llvm::StringRef List);

// Applies the list that one of LLVM's own options carries. lld, rustc and older clangs parse their
// command line before they load a plugin, so our options have to travel in one that they know.
//
// Only the first call applies the list. Every call returns the error message, which is empty if
// all options were valid.
const std::string &applyCarriedOptions();

} // namespace rlopt

#endif
