// Turns the lines of Registry.def into the list of problems that the rest of the plugin uses.

#include "core/Problem.h"

namespace rlopt {

#define RLOPT_PROBLEM(Folder)                                                                      \
  namespace Folder {                                                                               \
  const Problem &problem();                                                                        \
  }
#include "Registry.def"
#undef RLOPT_PROBLEM

llvm::ArrayRef<const Problem *> registeredProblems() {
  static const Problem *const All[] = {
#define RLOPT_PROBLEM(Folder) &Folder::problem(),
#include "Registry.def"
#undef RLOPT_PROBLEM
  };
  return All;
}

} // namespace rlopt
