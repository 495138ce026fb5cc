// The interface through which LLVM loads a plugin.

#ifndef RLOPT_LLVM_COMPAT_PASSPLUGIN_H
#define RLOPT_LLVM_COMPAT_PASSPLUGIN_H

#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Module.h"

#if LLVM_VERSION_MAJOR >= 22
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

namespace rlopt::compat {

// Has the compiler call `Callback` on each module just before it generates code. Releases before
// LLVM 22 have no such hook, so the callback must be an optimization that can be left out.
template <void (*Callback)(llvm::Module &)>
void callBeforeCodeGen([[maybe_unused]] llvm::PassPluginLibraryInfo &Info) {
#if LLVM_VERSION_MAJOR >= 22
  Info.PreCodeGenCallback = [](llvm::Module &M, llvm::TargetMachine &, llvm::CodeGenFileType,
                               llvm::raw_pwrite_stream &) {
    Callback(M);
    // The compiler must still generate the code itself.
    return false;
  };
#endif
}

} // namespace rlopt::compat

#endif
