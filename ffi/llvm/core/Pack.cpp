#include "core/Pack.h"
#include "core/Errors.h"
#include "core/Protocol.gen.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"

using namespace llvm;

namespace rlopt {

// Whether a part of a pack is whole and has the checksum that the pack gives for it.
static bool isIntact(StringRef Part, size_t Size, uint32_t Checksum) {
  return Part.size() == Size && crc32(arrayRefFromStringRef(Part)) == Checksum;
}

Expected<std::optional<StringRef>> searchPack(StringRef Pack, uint64_t Key) {
  using protocol::PackEntry, protocol::PackHeader;
  if (Pack.size() < sizeof(PackHeader) || !Pack.starts_with(protocol::PackMagic))
    return makeError("it is not a pack; `trainer library pack` makes one");
  const auto &Header = *reinterpret_cast<const PackHeader *>(Pack.data());
  if (Header.Version != protocol::PackVersion)
    return makeError("pack version " + Twine(uint32_t(Header.Version)) + " needs a newer rlopt");

  const size_t IndexSize = Header.Modules * sizeof(PackEntry);
  const StringRef Index = Pack.substr(sizeof(PackHeader), IndexSize);
  if (Header.Size != Pack.size() || !isIntact(Index, IndexSize, Header.IndexChecksum))
    return makeError("the pack is damaged");

  const ArrayRef Entries(reinterpret_cast<const PackEntry *>(Index.data()), Header.Modules);
  const PackEntry *Entry =
      partition_point(Entries, [&](const PackEntry &Other) { return Other.Key < Key; });
  if (Entry == Entries.end() || Entry->Key != Key)
    return std::nullopt;

  const StringRef Found = Pack.substr(Entry->Offset, Entry->Size);
  if (!isIntact(Found, Entry->Size, Entry->Checksum))
    return makeError("the pack is damaged");
  return Found;
}

} // namespace rlopt
