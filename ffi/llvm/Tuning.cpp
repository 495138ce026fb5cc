#include "Tuning.h"
#include "ModuleKey.h"
#include "Options.h"
#include "SymbolId.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;
using namespace rlopt;
using support::ulittle32_t, support::ulittle64_t;

namespace {

struct PackHeader {
  char Magic[8];
  ulittle32_t Version, Modules;
  ulittle64_t Size;
  ulittle32_t IndexChecksum, Reserved;
};

struct PackEntry {
  ulittle64_t Key, Offset;
  ulittle32_t Size, Checksum;
};

Error fault(const Twine &Cause) { return createStringError(inconvertibleErrorCode(), Cause); }

// The rules of the module with this key. Only the index and those rules are read.
Expected<std::optional<StringRef>> searchPack(StringRef Pack, uint64_t Key) {
  const auto *Header = reinterpret_cast<const PackHeader *>(Pack.data());
  if (Pack.size() < sizeof *Header || !Pack.starts_with("RLOPTPAK"))
    return fault("it is not a pack; `trainer library pack` makes one");
  if (Header->Version != 1)
    return fault("pack version " + Twine(uint32_t(Header->Version)) + " needs a newer rlopt");
  const size_t IndexSize = Header->Modules * sizeof(PackEntry);
  const StringRef Index = Pack.substr(sizeof *Header, IndexSize);
  if (Header->Size != Pack.size() || Index.size() != IndexSize ||
      crc32(arrayRefFromStringRef(Index)) != Header->IndexChecksum)
    return fault("the pack is damaged");

  const ArrayRef Entries(reinterpret_cast<const PackEntry *>(Index.data()), Header->Modules);
  const auto *Entry = partition_point(Entries, [&](auto &Entry) { return Entry.Key < Key; });
  if (Entry == Entries.end() || Entry->Key != Key)
    return std::nullopt;
  const StringRef Found = Pack.substr(Entry->Offset, Entry->Size);
  if (Found.size() != Entry->Size || crc32(arrayRefFromStringRef(Found)) != Entry->Checksum)
    return fault("the pack is damaged");
  return Found;
}

// A process has one such file, and keeps it mapped.
Expected<StringRef> mapOnce(StringRef Path) {
  if (sys::fs::exists(Path) && !sys::fs::is_regular_file(Path))
    return fault("not a regular file");
  static const auto File =
      MemoryBuffer::getFile(Path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!File)
    return errorCodeToError(File.getError());
  return (*File)->getBuffer();
}

Expected<std::optional<StringRef>> readRules(StringRef Path, uint64_t Key) {
  Expected<StringRef> File = mapOnce(Path);
  if (!File)
    return File.takeError();
  return options::Rules.empty() ? searchPack(*File, Key) : *File;
}

} // namespace

Rules::Rules(StringRef Bytes)
    : All(reinterpret_cast<const ulittle64_t *>(Bytes.data()), Bytes.size() / 8) {}

std::optional<bool> Rules::next(const CallBase &Site) {
  const uint64_t Caller = symbolId(*Site.getCaller()), Callee = symbolId(*Site.getCalledFunction());
  const ulittle64_t Parts[] = {ulittle64_t(Caller), ulittle64_t(Callee),
                               ulittle64_t(Turns[{Caller, Callee}]++)};
  const auto Own = find(hashName({reinterpret_cast<const char *>(Parts), sizeof Parts}));
  return Own ? Own : find(Callee);
}

std::optional<bool> Rules::find(uint64_t Id) const {
  const auto *Rule = partition_point(All, [&](uint64_t Rule) { return Rule / 2 < Id / 2; });
  return Rule != All.end() && *Rule / 2 == Id / 2 ? std::optional<bool>(*Rule % 2) : std::nullopt;
}

std::optional<Rules> rlopt::findRules(const Module &M, const InlineParams &Params) {
  const bool NeedsKey = !options::Tuned.empty() || !options::Key.empty();
  const uint64_t Key = NeedsKey ? moduleKey(M, Params) : 0;
  const std::string &Path = options::Rules.empty() ? options::Tuned : options::Rules;
  std::optional<StringRef> Found;
  if (!Path.empty())
    if (Error Failure = readRules(Path, Key).moveInto(Found))
      M.getContext().emitError("rlopt: '" + Path + "': " + toString(std::move(Failure)));

  auto Report = [&](raw_ostream &File) {
    File << utohexstr(Key, /*LowerCase=*/true, 16) << (Found ? " tuned " : " untuned ")
         << Triple(M.getTargetTriple()).str() << "\n";
    return Error::success();
  };
  if (!options::Key.empty())
    if (Error Failure = writeToOutput(options::Key, Report))
      M.getContext().emitError("rlopt: cannot write the key: " + toString(std::move(Failure)));
  return Found ? std::optional(Rules(*Found)) : std::nullopt;
}
