#include "core/Record.h"
#include "core/Errors.h"
#include "core/Files.h"
#include "core/SymbolId.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace rlopt {

void Record::addLine(const json::Value &Line) { raw_string_ostream(Bytes) << Line << "\n"; }

Error Record::save(StringRef Path) const { return replaceFile(Path, Bytes); }

static void writeOrExit(StringRef Path, sys::fs::OpenFlags Flags, StringRef Bytes) {
  if (Error Failure = writeFile(Path, Bytes, Flags))
    exitWithError("cannot record the episode: " + toString(std::move(Failure)));
}

void Record::writeFirstPart(StringRef Path) const { writeOrExit(Path, sys::fs::OF_None, Bytes); }

void Record::writeNextPart(StringRef Path) const { writeOrExit(Path, sys::fs::OF_Append, Bytes); }

std::string recordPath(const Module &M) {
  if (!sys::fs::is_directory(options::Record))
    return options::Record;
  SmallString<256> Source(M.getSourceFileName());
  if (sys::fs::make_absolute(Source))
    Source = M.getSourceFileName();
  // The hash tells apart sources of the same name in different folders.
  const std::string Hash = utohexstr(fnv1aHash(Source), /*LowerCase=*/true);
  SmallString<256> File(options::Record.getValue());
  sys::path::append(File, sys::path::filename(Source) + "." + Hash + ".episode");
  return File.str().str();
}

} // namespace rlopt
