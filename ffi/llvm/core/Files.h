// Writes files, and returns a failure such as a full disk as an error. LLVM's own streams end the
// process with the report of a crash instead.

#ifndef RLOPT_LLVM_CORE_FILES_H
#define RLOPT_LLVM_CORE_FILES_H

#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"

namespace rlopt {

// Writes straight into the file. With OF_Append, the bytes are added to its end.
llvm::Error writeFile(llvm::StringRef Path, llvm::StringRef Bytes,
                      llvm::sys::fs::OpenFlags Flags = llvm::sys::fs::OF_None);

// Replaces the file in one step, so that a reader never sees a part of it.
llvm::Error replaceFile(llvm::StringRef Path, llvm::StringRef Bytes);

} // namespace rlopt

#endif
