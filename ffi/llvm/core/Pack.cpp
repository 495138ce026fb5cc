#include "core/Pack.h"
#include "core/Errors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"

using namespace llvm;

namespace rlopt {

// Whether a part of a pack is whole and has the checksum that the pack gives for it.
static bool isIntact(StringRef Part, size_t Size, uint32_t Checksum) {
  return Part.size() == Size && crc32(arrayRefFromStringRef(Part)) == Checksum;
}

static Error damagedPack() { return makeError("the pack is damaged"); }

Expected<Pack> Pack::open(StringRef Bytes) {
  using protocol::PackEntry, protocol::PackHeader;
  if (Bytes.size() < sizeof(PackHeader) || !Bytes.starts_with(protocol::PackMagic))
    return makeError("it is not a pack; `rlopt trial` and `rlopt library pack` make one");
  const auto &Header = *reinterpret_cast<const PackHeader *>(Bytes.data());
  if (Header.Version != protocol::PackVersion)
    return makeError("pack version " + Twine(uint32_t(Header.Version)) + " needs a newer rlopt");

  const size_t IndexSize = Header.Modules * sizeof(PackEntry);
  const StringRef Index = Bytes.substr(sizeof(PackHeader), IndexSize);
  if (Header.Size != Bytes.size() || !isIntact(Index, IndexSize, Header.IndexChecksum))
    return damagedPack();
  return Pack(Bytes, {reinterpret_cast<const PackEntry *>(Index.data()), Header.Modules});
}

Expected<std::optional<StringRef>> Pack::find(uint64_t Key) const {
  const protocol::PackEntry *Entry =
      partition_point(Index, [&](const protocol::PackEntry &Other) { return Other.Key < Key; });
  if (Entry == Index.end() || Entry->Key != Key)
    return std::nullopt;

  const StringRef Found = Bytes.substr(Entry->Offset, Entry->Size);
  if (!isIntact(Found, Entry->Size, Entry->Checksum))
    return damagedPack();
  return Found;
}

Expected<uint64_t> Pack::keyAt(uint32_t Position) const {
  if (Position >= Index.size())
    return damagedPack();
  return Index[Position].Key;
}

Expected<ArrayRef<protocol::PackFunction>> Pack::functions() const {
  Expected<std::optional<StringRef>> Found = find(protocol::PackFunctionsKey);
  if (!Found)
    return Found.takeError();
  const StringRef List = Found->value_or("");
  return ArrayRef(reinterpret_cast<const protocol::PackFunction *>(List.data()),
                  List.size() / sizeof(protocol::PackFunction));
}

} // namespace rlopt
