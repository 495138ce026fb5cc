#include "functions/Switches.h"
#include "core/Errors.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace rlopt::functions {

static constexpr const char *SwitchesAttribute = "rlopt-switches";

static Error unknownSwitch(StringRef Word) {
  SmallVector<StringRef> Names, Levers;
  for (const SwitchInfo &Info : AllSwitches) {
    Names.push_back(Info.Name);
    if (!is_contained(Levers, Info.Lever))
      Levers.push_back(Info.Lever);
  }
  return makeError("'" + Word + "' is neither a lever (" + join(Levers, ", ") +
                   ", all) nor a switch (" + join(Names, ", ") + ")");
}

Expected<SwitchSet> SwitchSet::parse(StringRef List) {
  SwitchSet Named;
  for (StringRef Item : split(List, ',')) {
    const std::string Word = Item.trim().lower();
    bool IsKnown = Word.empty();
    for (const SwitchInfo &Info : AllSwitches) {
      if (Word == Info.Name || Word == Info.Lever || Word == "all") {
        Named.set(Info.Id);
        IsKnown = true;
      }
    }
    if (!IsKnown)
      return unknownSwitch(Item);
  }
  return Named;
}

SwitchSet SwitchSet::of(const Function &F) {
  SwitchSet Attached;
  Attached.Bits = F.getFnAttributeAsParsedInteger(SwitchesAttribute);
  return Attached;
}

void SwitchSet::attachTo(Function &F) const {
  if (empty())
    F.removeFnAttr(SwitchesAttribute);
  else
    F.addFnAttr(SwitchesAttribute, utostr(Bits.to_ullong()));
}

} // namespace rlopt::functions
