#include "inlining/MangledName.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace rlopt::inlining {

bool isInStd(StringRef Name) {
  if (!Name.consume_front("_Z"))
    return false;
  Name = Name.ltrim("ZNKRO");
  return Name.starts_with("S") || Name.starts_with("9__gnu_cxx");
}

// Skips the digits after a code letter that are not the length of an identifier.
static StringRef skipNumber(char Letter, StringRef Rest) {
  // A constructor or a destructor, as in `C2`.
  if (Letter == 'C' || Letter == 'D')
    return Rest.drop_front(!Rest.empty() && isDigit(Rest.front()));
  // A literal of a built-in type, as in `Lm16E`.
  if (Letter == 'L' && !Rest.empty() && isLower(Rest.front()))
    return Rest.drop_until([](char C) { return C == 'E'; });
  // An earlier part, a template's parameter, an array's length or a lambda's number, as in `S1A_`.
  const bool IsReference = Letter == 'S' || Letter == 'T';
  const StringRef After =
      Rest.drop_while([&](char C) { return isDigit(C) || (IsReference && isUpper(C)); });
  return After.starts_with("_") && (IsReference || Letter == 'A') ? After : Rest;
}

NameShape shapeOfName(StringRef Name) {
  NameShape Shape;
  if (!Name.consume_front("_Z"))
    return Shape;
  // What follows a dot was added by the compiler.
  for (Name = Name.split('.').first; !Name.empty();) {
    if (size_t Length; isDigit(Name.front()) && !Name.consumeInteger(10, Length)) {
      ++Shape.Parts;
      Name = Name.substr(Length);
      continue;
    }
    const char Letter = Name.front();
    Name = skipNumber(Letter, Name.drop_front());
    Shape.Parts += Letter == 'S';
    Shape.TemplateLists += Letter == 'I';
    Shape.TemplatePointers += Letter == 'I' && Name.starts_with("P");
  }
  return Shape;
}

} // namespace rlopt::inlining
