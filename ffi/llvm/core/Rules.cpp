#include "core/Rules.h"
#include "core/Errors.h"
#include "core/InputDigest.h"
#include "core/KeyFile.h"
#include "core/Pack.h"
#include "core/Protocol.gen.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace rlopt {

Rules::Rules(StringRef Bytes, std::shared_ptr<const Edits> Since)
    : Sorted(reinterpret_cast<const support::ulittle64_t *>(Bytes.data()),
             Bytes.size() / sizeof(uint64_t)),
      Since(std::move(Since)) {}

std::optional<bool> Rules::lookup(uint64_t Id) const {
  constexpr uint64_t IdBits = ~protocol::RuleDecisionBit;
  const auto *Found =
      partition_point(Sorted, [&](uint64_t Rule) { return (Rule & IdBits) < (Id & IdBits); });
  if (Found == Sorted.end() || (*Found & IdBits) != (Id & IdBits))
    return std::nullopt;
  return (*Found & protocol::RuleDecisionBit) != 0;
}

static Expected<StringRef> mapRulesFile(StringRef Path) {
  if (sys::fs::exists(Path) && !sys::fs::is_regular_file(Path))
    return makeError("not a regular file");
  // A process is given only one such file, so it stays mapped for all of its modules.
  static const auto File =
      MemoryBuffer::getFile(Path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!File)
    return errorCodeToError(File.getError());
  return (*File)->getBuffer();
}

static Expected<Pack> mapPack() {
  Expected<StringRef> Bytes = mapRulesFile(options::Tuned);
  if (!Bytes)
    return Bytes.takeError();
  // The header has a checksum of the index, which has one of each module's rules.
  noteInput(Bytes->take_front(sizeof(protocol::PackHeader)));
  return Pack::open(*Bytes);
}

// Looks for the module with this key, and then for the one that M is an edit of. `Key` becomes the
// key of the module that was found.
static Expected<std::optional<Rules>> searchPack(const Module &M, uint64_t &Key) {
  Expected<Pack> Tuned = mapPack();
  if (!Tuned)
    return Tuned.takeError();
  std::optional<StringRef> Bytes;
  if (Error Failure = Tuned->find(Key).moveInto(Bytes))
    return Failure;
  if (Bytes)
    return Rules(*Bytes);

  ArrayRef<protocol::PackFunction> Functions;
  if (Error Failure = Tuned->functions().moveInto(Functions))
    return Failure;
  std::optional<Edits> Since = findEdits(listFunctions(M), Functions);
  if (!Since)
    return std::nullopt;
  if (Error Failure = Tuned->keyAt(Since->Origin).moveInto(Key))
    return Failure;
  if (Error Failure = Tuned->find(Key).moveInto(Bytes))
    return Failure;
  return Rules(Bytes.value_or(""), std::make_shared<Edits>(std::move(*Since)));
}

// Tells the user that the pack was tuned on other code. A build may have modules of other programs
// too, so one that the pack knows nothing of is reported only under -rlopt-strict.
static void reportStalePack(const Module &M, const Edits *Since) {
  const StringRef Source = M.getSourceFileName();
  const std::string Name = Source == "ld-temp.o" ? "the program" : "'" + Source.str() + "'";
  std::string Message = "'" + options::Tuned + "' ";
  if (Since) {
    Message +=
        formatv("was tuned before {0} changed: {1} of {2} functions differ; {3}% of the code "
                "is unchanged, and {4}% keeps its tuned decisions",
                Name, Since->ChangedFunctions, Since->Functions,
                100 * Since->UnchangedInstructions / Since->Instructions,
                100 * Since->KeptInstructions / Since->Instructions);
  } else {
    Message += "has no decisions for " + Name;
  }
  if (options::Strict)
    reportError(M.getContext(), Message + "; tune again, or build without --strict");
  else if (Since && Since->ChangedFunctions > 0)
    printWarning(Message);
}

std::optional<Rules> findRules(const Module &M, function_ref<uint64_t()> ComputeKey) {
  // Computing the key takes a walk over the whole module, so it is only done when needed.
  const bool NeedsKey = !options::Tuned.empty() || !options::Key.empty();
  const uint64_t Key = NeedsKey ? ComputeKey() : 0;
  auto Fail = [&](const std::string &Path, Error Failure) {
    reportError(M.getContext(), "'" + Path + "': " + toString(std::move(Failure)));
  };

  std::optional<Rules> Found;
  uint64_t TunedKey = Key;
  if (!options::Rules.empty()) {
    if (Expected<StringRef> Bytes = mapRulesFile(options::Rules))
      Found.emplace(*Bytes);
    else
      Fail(options::Rules, Bytes.takeError());
  } else if (!options::Tuned.empty()) {
    const bool HasCode = any_of(M, [](const Function &F) { return !F.isDeclarationForLinker(); });
    if (Error Failure = searchPack(M, TunedKey).moveInto(Found))
      Fail(options::Tuned, std::move(Failure));
    else if (HasCode && (!Found || Found->edits()))
      reportStalePack(M, Found ? Found->edits() : nullptr);
  }
  if (!options::Key.empty())
    writeKeyFile(M, Key, Found, TunedKey);
  return Found;
}

void openPack(LLVMContext &Context) {
  if (options::Tuned.empty() || !options::Rules.empty())
    return;
  if (Error Failure = mapPack().takeError())
    reportError(Context, "'" + options::Tuned + "': " + toString(std::move(Failure)));
}

} // namespace rlopt
