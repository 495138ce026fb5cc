// Finds the bitcode that the linker was given. LLVM tells a plugin of one module at a time, so this
// reads the command line of the process.

#ifndef RLOPT_LLVM_CORE_LINKINPUTS_H
#define RLOPT_LLVM_CORE_LINKINPUTS_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <string>
#include <vector>

namespace rlopt {

class LinkInputs {
public:
  // In a process that is no linker, there is no bitcode to be found.
  LinkInputs();

  // Whether the linker takes a module's code from a cache unless its own inputs have changed.
  bool hasCache() const;
  // Whether other programs can call what the output exports.
  bool exportsSymbols() const;

  // Visits each file of bitcode in the link's order, with every member of each archive. A file
  // that cannot be read is passed over, since the linker reports that.
  void forEachBitcode(llvm::function_ref<void(llvm::MemoryBufferRef)> Visit) const;

private:
  std::vector<std::string> Arguments;
};

} // namespace rlopt

#endif
