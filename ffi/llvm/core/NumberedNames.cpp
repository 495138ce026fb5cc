#include "core/NumberedNames.h"

#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;

namespace rlopt {

StringRef withoutNumbers(StringRef Name) {
  for (;;) {
    // The hash that -funique-internal-linkage-names appends is too long for this type, and stays.
    uint32_t Number;
    const auto [Start, End] = Name.rsplit('.');
    if (End.getAsInteger(10, Number))
      return Name;
    Name = Start;
  }
}

void renumberLocalFunctions(Module &M) {
  // Assembly may know these by name.
  SmallVector<GlobalValue *> Used;
  collectUsedGlobalVariables(M, Used, /*CompilerUsed=*/false);
  collectUsedGlobalVariables(M, Used, /*CompilerUsed=*/true);
  const SmallPtrSet<GlobalValue *, 8> Pinned(Used.begin(), Used.end());

  // All old names go first, so that no new one is taken.
  StringMap<unsigned> Counts;
  std::vector<std::pair<GlobalValue *, std::string>> NewNames;
  for (GlobalValue &G : M.global_values()) {
    const StringRef Name = withoutNumbers(G.getName());
    const bool NamesItsComdat = G.hasComdat() && G.getComdat()->getName() == G.getName();
    if (isa<GlobalVariable>(G) || !G.hasLocalLinkage() || Name == G.getName() || NamesItsComdat ||
        Pinned.contains(&G))
      continue;
    NewNames.emplace_back(&G, (Name + "." + Twine(++Counts[Name])).str());
    G.setName("");
  }
  for (const auto &[G, Name] : NewNames)
    G->setName(Name);
}

} // namespace rlopt
