#include "core/Errors.h"
#include "core/Protocol.gen.h"

#include "llvm/Support/Signals.h"

#include <unistd.h>

using namespace llvm;

namespace rlopt {

void reportError(LLVMContext &Context, const Twine &Message) {
  // rustc drops the diagnostics that it does not know, and would go on as if nothing had happened.
  if (options::InRustc)
    exitWithError(Message);
  Context.emitError("rlopt: " + Message);
}

void exitWithError(const Twine &Message) {
  errs() << ("error: rlopt: " + Message + "\n").str();
  // This removes the compiler's unfinished output.
  sys::RunInterruptHandlers();
  _exit(1);
}

void printWarning(const Twine &Message) { errs() << ("rlopt: warning: " + Message + "\n").str(); }

} // namespace rlopt
