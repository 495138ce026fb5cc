// Tells the user what is wrong. Every message starts with "rlopt: ".

#ifndef RLOPT_LLVM_CORE_ERRORS_H
#define RLOPT_LLVM_CORE_ERRORS_H

#include "llvm/ADT/Twine.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/Support/Error.h"

namespace rlopt {

// Returns an error for a caller to report, which adds the prefix.
inline llvm::Error makeError(const llvm::Twine &Message) {
  return llvm::createStringError(llvm::inconvertibleErrorCode(), Message);
}

// Fails the compilation. The pipeline may run on, but the compiler throws away its result.
void reportError(llvm::LLVMContext &Context, const llvm::Twine &Message);

// Ends the process at once with status 1, and without the report of a crash.
[[noreturn]] void exitWithError(const llvm::Twine &Message);

// Prints a warning that -Werror does not turn into an error.
void printWarning(const llvm::Twine &Message);

} // namespace rlopt

#endif
