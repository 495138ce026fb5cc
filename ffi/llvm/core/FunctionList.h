// Describes each function of a module, so that a pack can tell which of them an edit has touched.

#ifndef RLOPT_LLVM_CORE_FUNCTIONLIST_H
#define RLOPT_LLVM_CORE_FUNCTIONLIST_H

#include "core/Protocol.gen.h"

#include "llvm/IR/Module.h"

#include <vector>

namespace rlopt {

struct ListedFunction {
  const llvm::Function *F;
  protocol::PackFunction Entry;
};

// Returns an entry for each function that has a body.
//
// Unlike a module's key, an entry must survive edits elsewhere in the module. So it leaves out the
// names of variables, which LLVM numbers, and the attributes that LLVM infers from callees. It
// leaves out the compiler's version too. Packs store entries, so their values must never change.
std::vector<ListedFunction> listFunctions(const llvm::Module &M);

} // namespace rlopt

#endif
