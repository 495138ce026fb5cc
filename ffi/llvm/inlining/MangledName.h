// What a C++ function's mangled name tells about it. None of this changes when it is renamed.

#ifndef RLOPT_LLVM_INLINING_MANGLEDNAME_H
#define RLOPT_LLVM_INLINING_MANGLEDNAME_H

#include "llvm/ADT/StringRef.h"

namespace rlopt::inlining {

// Whether the name is in the namespace std or __gnu_cxx.
bool isInStd(llvm::StringRef Name);

// The more particular a template's instance is, the fewer modules are likely to have it too.
struct NameShape {
  // The identifiers, and the references to earlier parts of the name.
  int64_t Parts = 0;
  // The lists of template arguments, nested ones included.
  int64_t TemplateLists = 0;
  // The lists that start with a pointer. Instances over different pointers tend to fold.
  int64_t TemplatePointers = 0;
};

// This skims the name, since a full parse at every call site would take too long.
NameShape shapeOfName(llvm::StringRef Name);

} // namespace rlopt::inlining

#endif
