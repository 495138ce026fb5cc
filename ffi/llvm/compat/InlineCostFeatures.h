// The features that LLVM's cost model computes for a call site, which differ between releases.

#ifndef RLOPT_LLVM_COMPAT_INLINECOSTFEATURES_H
#define RLOPT_LLVM_COMPAT_INLINECOSTFEATURES_H

#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Config/llvm-config.h"

namespace rlopt::compat {

// The name of each element of llvm::InlineCostFeatures. After those come the names that only later
// releases have, so that one model fits all releases. Their value is 0.
inline constexpr const char *InlineCostFeatureNames[] = {
#define RLOPT_NAME(Type, Shape, Name, Description) #Name,
    INLINE_COST_FEATURE_ITERATOR(RLOPT_NAME)
#undef RLOPT_NAME
#if LLVM_VERSION_MAJOR < 19
        "switch_default_dest_penalty",
#endif
};

} // namespace rlopt::compat

#endif
