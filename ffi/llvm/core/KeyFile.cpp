#include "core/KeyFile.h"
#include "core/Errors.h"
#include "core/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace rlopt {

// tuning/src/module_key.rs reads this.
static json::Object keyDetails(const Module &M, const Edits *Since, uint64_t TunedKey) {
  std::string Functions;
  uint64_t Instructions = 0;
  for (const auto &[F, Entry] : listFunctions(M)) {
    Functions +=
        toHex(StringRef(reinterpret_cast<const char *>(&Entry), sizeof Entry), /*LowerCase=*/true);
    Instructions += F->isDeclarationForLinker() ? 0 : uint32_t(Entry.Instructions);
  }
  json::Object Details{{"functions", Functions}, {"instructions", Instructions}};
  if (Since)
    Details["edits"] = json::Object{{"origin", TunedKey},
                                    {"rewritten", json::Array(Since->Rewritten)},
                                    {"kept_instructions", Since->KeptInstructions},
                                    {"unchanged_instructions", Since->UnchangedInstructions}};
  return Details;
}

void writeKeyFile(const Module &M, uint64_t Key, const std::optional<Rules> &Found,
                  uint64_t TunedKey) {
  const Edits *Since = Found ? Found->edits() : nullptr;
  const std::string Digits = utohexstr(Key, /*LowerCase=*/true, /*Width=*/16);
  std::string Text;
  raw_string_ostream Out(Text);
  Out << Digits << " " << (Found && !Since ? protocol::TunedWord : protocol::UntunedWord) << " "
      << Triple(M.getTargetTriple()).str() << "\n";
  if (options::KeyDetails)
    Out << json::Value(keyDetails(M, Since, TunedKey)) << "\n";
  // A link has many modules, so each gets a file of its own in a folder.
  const std::string Name = sys::fs::is_directory(options::Key) ? "/" + Digits : "";
  if (Error Failure = replaceFile(options::Key + Name, Text))
    reportError(M.getContext(), "cannot write the key: " + toString(std::move(Failure)));
}

} // namespace rlopt
