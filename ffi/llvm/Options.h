// The plugin's options. docs/plugin.md describes them.

#ifndef RLOPT_LLVM_OPTIONS_H
#define RLOPT_LLVM_OPTIONS_H

#include "Guard.h"

#include "llvm/Support/CommandLine.h"

namespace rlopt::options {

// What a study of register allocation records.
enum class Subject { Scores, Evict, Priority };

extern llvm::cl::opt<std::string> Model, Evict, Priority, Record, Replay, Batch, Tuned, Rules, Key;
extern llvm::cl::opt<uint64_t> Sample;
extern llvm::cl::opt<unsigned> Growth, Probes, Tokens;
extern llvm::cl::opt<bool> Heuristic, KeepHot, KeepInliner, GuardTuned, AllRanges;
extern llvm::cl::opt<Guard::Kind> GuardKind;
extern llvm::cl::opt<Subject> Studied;

inline bool isStudy() { return Studied.getNumOccurrences(); }

// Sets options from `name=value+name+...`, with `%XX` for any byte. Returns what is wrong, if any.
std::string apply(llvm::StringRef List);
void applyOrEnd(llvm::StringRef List);

// Applies the list in LLVM's own -ml-inliner-model-selector, once. lld and clang 19 parse their
// options before they load a plugin, so ours travel in one that they know.
const std::string &applySelector();

} // namespace rlopt::options

#endif
