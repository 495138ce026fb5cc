// Decisions that a search has found for one module. docs/tuning.md has the format of a pack.

#ifndef RLOPT_LLVM_TUNING_H
#define RLOPT_LLVM_TUNING_H

#include "llvm/Analysis/InlineCost.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/Support/Endian.h"

namespace rlopt {

// Each rule is the id of a site or of a callee, with the decision in its lowest bit. They are
// sorted.
class Rules {
public:
  explicit Rules(llvm::StringRef Bytes);

  // The rule for this site, or else for its callee. Must be asked once about each site, in order.
  std::optional<bool> next(const llvm::CallBase &Site);

private:
  std::optional<bool> find(uint64_t Id) const;

  llvm::ArrayRef<llvm::support::ulittle64_t> All;
  // How often each caller has been asked about each callee.
  llvm::DenseMap<std::pair<uint64_t, uint64_t>, uint64_t> Turns;
};

// The rules that the options give this module, if any. A fault is reported, and fails the
// compilation.
std::optional<Rules> findRules(const llvm::Module &M, const llvm::InlineParams &Params);

} // namespace rlopt

#endif
