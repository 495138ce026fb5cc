// Generates a web server's log, and parses, searches, classifies and rewrites its lines.

#include "digest.h"

#include "re2/re2.h"
#include "re2/set.h"

#include <string>
#include <vector>

namespace {

std::string makeLine() {
  const char *Methods[] = {"GET", "POST", "PUT"};
  const char *Paths[] = {"/index.html", "/Caf\u00e9/menu.PNG", "/api/v2/users?id=7&page=12"};
  std::string Line = "10.0." + std::to_string(random_below(256));
  Line += "." + std::to_string(random_below(256));
  Line += std::string(" \"") + Methods[random_below(3)];
  Line += std::string(" ") + Paths[random_below(3)];
  Line += "\" " + std::to_string(200 + 101 * random_below(4));
  return Line + " " + std::to_string(random_below(50000));
}

} // namespace

int main() {
  RE2 Entry(R"re((\d+(?:\.\d+){3}) "(?P<method>[A-Z]+) (\S+)" (\d{3}) (\d+))re");
  RE2 Parameter(R"([?&](\w+)=(\d+))"), Address(R"(\b(\d+)\.(\d+)\.\d+\.\d+\b)");
  RE2 Word(R"((\p{Lu}\p{Ll}+).*?(\w+)$)");
  RE2::Set Kinds(RE2::DefaultOptions, RE2::UNANCHORED);
  for (const char *Pattern :
       {R"((?i)\.(png|jpe?g)\b)", R"(" [45]\d\d )", "POST|PUT", "/api/v[0-9]+/"})
    require(Kinds.Add(Pattern, nullptr) >= 0, Pattern);
  require(Entry.ok() && Kinds.Compile(), "compiling");

  unsigned long Bytes = 0, Counts[4] = {};
  for (int Index = 0; Index < 60000; ++Index) {
    std::string Line = makeLine(), Host, Method, Name;
    re2::StringPiece Path;
    int Status, Size, Value;
    require(RE2::FullMatch(Line, Entry, &Host, &Method, &Path, &Status, &Size), "matching");
    Bytes += Status == 200 ? Size : 0;
    if (RE2::PartialMatch(Path, Word, &Name))
      add_text(Name.c_str());
    while (RE2::FindAndConsume(&Path, Parameter, &Name, &Value))
      add_number(Value + Name.size());

    std::vector<int> Matches;
    Kinds.Match(Line, &Matches);
    for (int Kind : Matches)
      ++Counts[Kind];
    if (Index % 50 == 0)
      require(RE2::PartialMatch(Line, "^" + RE2::QuoteMeta(Host) + "\\s"), "quoting");
    RE2::GlobalReplace(&Line, Address, R"(\1.\2.x.x)");
    add_text(Line.c_str());
  }

  puts(RE2("(unclosed", RE2::Quiet).error().c_str());
  printf("the method is group %d\n", Entry.NamedCapturingGroups().at("method"));
  printf("%lu images, %lu errors, %lu writes, %lu calls\n", Counts[0], Counts[1], Counts[2],
         Counts[3]);
  printf("%lu bytes, digest %x\n", Bytes, digest);
}
