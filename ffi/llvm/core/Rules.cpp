#include "core/Rules.h"
#include "core/Errors.h"
#include "core/Files.h"
#include "core/InputDigest.h"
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
    return makeError("not a regular file");
  // A process is given only one such file, so it stays mapped for all of its modules.
  static const auto File =
      MemoryBuffer::getFile(Path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!File)
    return errorCodeToError(File.getError());
  if (!IsPack)
    return (*File)->getBuffer();
  // The header has a checksum of the index, which has one of each module's rules.
  noteInput((*File)->getBuffer().take_front(sizeof(protocol::PackHeader)));
  return searchPack((*File)->getBuffer(), Key);
}

static void writeKeyFile(const Module &M, uint64_t Key, bool IsTuned) {
  const std::string Digits = utohexstr(Key, /*LowerCase=*/true, /*Width=*/16);
  const std::string Line = Digits + " " + (IsTuned ? protocol::TunedWord : protocol::UntunedWord) +
                           " " + Triple(M.getTargetTriple()).str() + "\n";
  // A link has many modules, so each gets a file of its own in a folder.
  const std::string Name = sys::fs::is_directory(options::Key) ? "/" + Digits : "";
  if (Error Failure = replaceFile(options::Key + Name, Line))
    reportError(M.getContext(), "cannot write the key: " + toString(std::move(Failure)));
}

std::optional<Rules> findRules(const Module &M, function_ref<uint64_t()> ComputeKey) {
  // Computing the key takes a walk over the whole module, so it is only done when needed.
  const bool NeedsKey = !options::Tuned.empty() || !options::Key.empty();
  const uint64_t Key = NeedsKey ? ComputeKey() : 0;

  const bool IsPack = options::Rules.empty();
  const std::string &Path = IsPack ? options::Tuned : options::Rules;
  std::optional<StringRef> Bytes;
  if (!Path.empty())
    if (Error Failure = readRules(Path, IsPack, Key).moveInto(Bytes))
      reportError(M.getContext(), "'" + Path + "': " + toString(std::move(Failure)));

  if (!options::Key.empty())
    writeKeyFile(M, Key, Bytes.has_value());
  if (!Bytes)
    return std::nullopt;
  return Rules(*Bytes);
}

void openPack(LLVMContext &Context) {
  if (options::Tuned.empty() || !options::Rules.empty())
    return;
  if (Error Failure = readRules(options::Tuned, /*IsPack=*/true, /*Key=*/0).takeError())
    reportError(Context, "'" + options::Tuned + "': " + toString(std::move(Failure)));
}

} // namespace rlopt
