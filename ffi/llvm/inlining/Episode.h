// Records a module's inlining decisions. docs/plugin.md describes the format.

#ifndef RLOPT_LLVM_INLINING_EPISODE_H
#define RLOPT_LLVM_INLINING_EPISODE_H

#include "core/TrainingLog.h"
#include "inlining/Decision.h"
#include "inlining/Features.h"

namespace rlopt::inlining {

// The episode is saved when this object is destroyed.
class Episode {
public:
  Episode(const llvm::Module &M, const Twins &Folding);

  void add(const llvm::CallBase &Site, const SiteFeatures &Features, Decision Made);

private:
  const Twins &Folding;
  TrainingLog Log;
};

} // namespace rlopt::inlining

#endif
