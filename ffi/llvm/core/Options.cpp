#include "core/Options.h"
#include "core/Errors.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace rlopt {

static std::string percentDecode(StringRef Text) {
  std::string Decoded;
  while (!Text.empty()) {
    uint8_t Byte = 0;
    const bool IsEscaped =
        Text.size() >= 3 && Text[0] == '%' && tryGetHexFromNibbles(Text[1], Text[2], Byte);
    Decoded += IsEscaped ? char(Byte) : Text[0];
    Text = Text.drop_front(IsEscaped ? 3 : 1);
  }
  return Decoded;
}

// Returns an error message for the first wrong option, or an empty string.
static std::string applyOptions(StringRef List) {
  for (StringRef Item : split(List, '+')) {
    if (Item.empty())
      continue;
    auto [Name, Value] = Item.split('=');
    cl::Option *Option = Name.starts_with(protocol::OptionPrefix)
                             ? cl::getRegisteredOptions().lookup(Name)
                             : nullptr;
    if (!Option || Option->addOccurrence(0, Name, percentDecode(Value)))
      return "'" + Item.str() + "' is not a valid option of the plugin";
  }
  return "";
}

void applyOptionsOrExit(StringRef List) {
  if (const std::string Failure = applyOptions(List); !Failure.empty())
    exitWithError(Failure);
}

const std::string &applyCarriedOptions() {
  static const std::string Failure = [] {
    std::string List;
    for (const char *Name : {protocol::CarrierOption, protocol::OlderCarrierOption}) {
      const auto *Carrier =
          static_cast<cl::opt<std::string> *>(cl::getRegisteredOptions().lookup(Name));
      // A build may also use the option for what LLVM means by it.
      if (Carrier && StringRef(Carrier->getValue()).starts_with(protocol::OptionPrefix))
        List += Carrier->getValue() + "+";
    }
    return applyOptions(List);
  }();
  return Failure;
}

} // namespace rlopt
