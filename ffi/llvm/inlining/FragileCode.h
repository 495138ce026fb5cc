// The code that counts on being inlined as LLVM would, and in which LLVM's decisions stand.
//
// To follow LLVM at a hazard's own call is not enough. LLVM judges a callee by what was inlined
// into it before, and the constant that resolves a check may come from any caller above it, or from
// any helper that such a caller uses. So a fragile region reaches up from each hazard to the
// functions that are always emitted, and from all of those down to the leaves.

#ifndef RLOPT_LLVM_INLINING_FRAGILECODE_H
#define RLOPT_LLVM_INLINING_FRAGILECODE_H

#include "inlining/Hazards.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/InstrTypes.h"

namespace rlopt::inlining {

class FragileCode {
public:
  explicit FragileCode(const Hazards &Found);

  bool contains(const llvm::CallBase &Site) const;
  bool contains(const llvm::Function &F) const { return Region.contains(F.getName()); }

private:
  // These hold names, because a pass may replace a function by a new one of the same name.
  // The functions that have a hazard, or may get one by inlining.
  llvm::StringSet<> Carriers;
  // Those, and all that they refer to.
  llvm::StringSet<> Region;
};

} // namespace rlopt::inlining

#endif
