// What is known of the optimizer's pipeline that runs on this thread.
//
// Every pipeline that optimizes has an inliner, which is the only pass that LLVM tells about the
// stage of the build. So the inliner's advisor writes these facts, and later passes read them.

#ifndef RLOPT_LLVM_CORE_PIPELINE_H
#define RLOPT_LLVM_CORE_PIPELINE_H

#include "core/Rules.h"

namespace rlopt {

struct PipelineFacts {
  // Whether its result is bitcode for a link that optimizes.
  bool IsBeforeLink = false;
  // The module's key is that at the inliner, and its rules are for all problems.
  std::optional<Rules> TunedRules;
};

inline thread_local PipelineFacts CurrentPipeline;

} // namespace rlopt

#endif
