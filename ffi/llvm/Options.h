// The plugin's options. docs/plugin.md describes them.

#ifndef RLOPT_LLVM_OPTIONS_H
#define RLOPT_LLVM_OPTIONS_H

#include "Guard.h"

#include "llvm/Support/CommandLine.h"

namespace rlopt::options {

extern llvm::cl::opt<std::string> Model, Record, Replay, Batch, Tuned, Rules, Key;
extern llvm::cl::opt<uint64_t> Sample;
extern llvm::cl::opt<unsigned> Growth;
extern llvm::cl::opt<bool> Heuristic, KeepHot, GuardTuned;
extern llvm::cl::opt<Guard::Kind> GuardKind;

// Sets options from `name=value+name+...`, with `%XX` for any byte. Returns what is wrong, if any.
std::string apply(llvm::StringRef List);

// Applies the list in LLVM's own -ml-inliner-model-selector, once. lld and clang 19 parse their
// options before they load a plugin, so ours travel in one that they know.
const std::string &applySelector();

} // namespace rlopt::options

#endif
