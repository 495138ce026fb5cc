#include "core/Rules.h"
#include "core/ModuleKey.h"
#include "core/Pack.h"
#include "core/Protocol.gen.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace rlopt {

Rules::Rules(StringRef Bytes)
    : Sorted(reinterpret_cast<const support::ulittle64_t *>(Bytes.data()),
             Bytes.size() / sizeof(uint64_t)) {}

std::optional<bool> Rules::lookup(uint64_t Id) const {
  constexpr uint64_t IdBits = ~protocol::RuleDecisionBit;
  const auto *Found =
      partition_point(Sorted, [&](uint64_t Rule) { return (Rule & IdBits) < (Id & IdBits); });
  if (Found == Sorted.end() || (*Found & IdBits) != (Id & IdBits))
    return std::nullopt;
  return (*Found & protocol::RuleDecisionBit) != 0;
}

// Returns the bytes of the module's rules from a pack, or from a file that has only those rules.
static Expected<std::optional<StringRef>> readRules(StringRef Path, bool IsPack, uint64_t Key) {
  if (sys::fs::exists(Path) && !sys::fs::is_regular_file(Path))
    return createStringError("not a regular file");
  // A process is given only one such file, so it stays mapped for all of its modules.
  static const auto File =
      MemoryBuffer::getFile(Path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!File)
    return errorCodeToError(File.getError());
  if (IsPack)
    return searchPack((*File)->getBuffer(), Key);
  return (*File)->getBuffer();
}

static void writeKeyFile(const Module &M, uint64_t Key, bool IsTuned) {
  Error Failure = writeToOutput(options::Key, [&](raw_ostream &File) {
    File << utohexstr(Key, /*LowerCase=*/true, /*Width=*/16) << " "
         << (IsTuned ? protocol::TunedWord : protocol::UntunedWord) << " "
         << Triple(M.getTargetTriple()).str() << "\n";
    return Error::success();
  });
  if (Failure)
    M.getContext().emitError("rlopt: cannot write the key: " + toString(std::move(Failure)));
}

std::optional<Rules> findRules(const Module &M, uint64_t Settings) {
  // Computing the key takes a walk over the whole module, so it is only done when needed.
  const bool NeedsKey = !options::Tuned.empty() || !options::Key.empty();
  const uint64_t Key = NeedsKey ? moduleKey(M, Settings) : 0;

  const bool IsPack = options::Rules.empty();
  const std::string &Path = IsPack ? options::Tuned : options::Rules;
  std::optional<StringRef> Bytes;
  if (!Path.empty())
    if (Error Failure = readRules(Path, IsPack, Key).moveInto(Bytes))
      M.getContext().emitError("rlopt: '" + Path + "': " + toString(std::move(Failure)));

  if (!options::Key.empty())
    writeKeyFile(M, Key, Bytes.has_value());
  if (!Bytes)
    return std::nullopt;
  return Rules(*Bytes);
}

} // namespace rlopt
