// The point of a build at which an inliner runs.

#ifndef RLOPT_LLVM_INLINING_STAGE_H
#define RLOPT_LLVM_INLINING_STAGE_H

#include "llvm/Analysis/InlineAdvisor.h"

namespace rlopt::inlining {

enum class Stage { Separate, BeforeLink, ThinLink, FullLink };

inline Stage stageOf(llvm::InlineContext Context) {
  switch (Context.LTOPhase) {
  case llvm::ThinOrFullLTOPhase::ThinLTOPreLink:
  case llvm::ThinOrFullLTOPhase::FullLTOPreLink:
    return Stage::BeforeLink;
  case llvm::ThinOrFullLTOPhase::ThinLTOPostLink:
    return Stage::ThinLink;
  case llvm::ThinOrFullLTOPhase::FullLTOPostLink:
    return Stage::FullLink;
  default:
    return Stage::Separate;
  }
}

} // namespace rlopt::inlining

#endif
