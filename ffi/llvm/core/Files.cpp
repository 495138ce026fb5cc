#include "core/Files.h"

#include "llvm/Support/Threading.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;

namespace rlopt {

static std::error_code writeBytes(StringRef Path, StringRef Bytes, sys::fs::OpenFlags Flags) {
  std::error_code Failure;
  raw_fd_ostream File(Path, Failure, Flags);
  if (Failure)
    return Failure;
  File << Bytes;
  File.flush();
  Failure = File.error();
  File.clear_error();
  return Failure;
}

static Error failureOfFile(StringRef Path, std::error_code Failure) {
  return Failure ? createFileError(Path, Failure) : Error::success();
}

Error writeFile(StringRef Path, StringRef Bytes, sys::fs::OpenFlags Flags) {
  return failureOfFile(Path, writeBytes(Path, Bytes, Flags));
}

Error replaceFile(StringRef Path, StringRef Bytes) {
  // Standard output and devices are not ours to replace.
  if (Path == "-" || (sys::fs::exists(Path) && !sys::fs::is_regular_file(Path)))
    return writeFile(Path, Bytes);

  // LLVM's temporary files will not do, because they replace each '%' in the path, even a folder's.
  const std::string Partial = (Path + ".partial" + Twine(get_threadid())).str();
  std::error_code Failure = writeBytes(Partial, Bytes, sys::fs::OF_None);
  if (!Failure)
    Failure = sys::fs::rename(Partial, Path);
  if (Failure)
    std::ignore = sys::fs::remove(Partial);
  return failureOfFile(Path, Failure);
}

} // namespace rlopt
