// The switches that a policy sets for each function. docs/switches.md says what each one does.

#ifndef RLOPT_LLVM_FUNCTIONS_SWITCHES_H
#define RLOPT_LLVM_FUNCTIONS_SWITCHES_H

#include "llvm/IR/Function.h"
#include "llvm/Support/Error.h"

#include <bitset>

// Each switch, with its name and its lever. A pack names a switch by its position, so new ones go
// to the end.
#define RLOPT_SWITCHES(M)                                                                          \
  M(Sink, "sink", "passes")                                                                        \
  M(Simplify, "simplify", "passes")                                                                \
  M(SkipLSR, "skip-lsr", "codegen")                                                                \
  M(SkipConstantHoisting, "skip-constant-hoisting", "codegen")                                     \
  M(SkipLICM, "skip-licm", "codegen")                                                              \
  M(SkipCSE, "skip-cse", "codegen")                                                                \
  M(SkipSinking, "skip-sinking", "codegen")                                                        \
  M(SkipAddressing, "skip-addressing", "codegen")                                                  \
  M(SkipScheduling, "skip-scheduling", "codegen")                                                  \
  M(SkipShrinkWrapping, "skip-shrink-wrapping", "codegen")                                         \
  M(SkipPlacement, "skip-placement", "codegen")                                                    \
  M(PlainConstants, "plain-constants", "codegen")                                                  \
  M(Layout, "layout", "codegen")                                                                   \
  M(ChainBranches, "chain-branches", "codegen")                                                    \
  M(FramePointer, "frame-pointer", "registers")                                                    \
  M(FlatFrequencies, "flat-frequencies", "registers")                                              \
  M(Recolor, "recolor", "registers")                                                               \
  M(Outline, "outline", "outlining")                                                               \
  M(ShareFrames, "share-frames", "outlining")                                                      \
  M(Merge, "merge", "merging")

namespace rlopt::functions {

enum class Switch {
#define RLOPT_ENUMERATOR(Id, Name, Lever) Id,
  RLOPT_SWITCHES(RLOPT_ENUMERATOR)
#undef RLOPT_ENUMERATOR
};

struct SwitchInfo {
  Switch Id;
  const char *Name;
  const char *Lever;
};

inline constexpr SwitchInfo AllSwitches[] = {
#define RLOPT_ENTRY(Id, Name, Lever) {Switch::Id, Name, Lever},
    RLOPT_SWITCHES(RLOPT_ENTRY)
#undef RLOPT_ENTRY
};

class SwitchSet {
public:
  // Reads a list of switches and levers, separated by commas. The word `all` names every switch.
  static llvm::Expected<SwitchSet> parse(llvm::StringRef List);

  // The switches reach the code generator as an attribute of the function, because it may run on
  // another thread, or on a copy of the module.
  static SwitchSet of(const llvm::Function &F);
  void attachTo(llvm::Function &F) const;

  bool has(Switch Id) const { return Bits[size_t(Id)]; }
  void set(Switch Id, bool IsSet = true) { Bits[size_t(Id)] = IsSet; }
  bool empty() const { return Bits.none(); }

private:
  std::bitset<std::size(AllSwitches)> Bits;
};

inline bool hasSwitch(const llvm::Function &F, Switch Id) { return SwitchSet::of(F).has(Id); }

} // namespace rlopt::functions

#endif
