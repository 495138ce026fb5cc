#include "Options.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace rlopt::options {

cl::opt<std::string> Model("rlopt-model", cl::value_desc("file"),
                           cl::desc("The inlining policy (default: the shipped one)"));
cl::opt<std::string> Evict("rlopt-evict", cl::value_desc("file"), cl::ValueOptional,
                           cl::desc("Use an eviction policy (default: the shipped one)"));
cl::opt<std::string> Priority("rlopt-priority", cl::value_desc("file"),
                              cl::desc("Use a policy for the allocator's priorities"));
cl::opt<bool> KeepInliner("rlopt-keep-inliner", cl::desc("Leave all inlining to LLVM"));
cl::opt<std::string> Record("rlopt-record", cl::value_desc("path"),
                            cl::desc("Record the episode in this file, or under this folder"));
cl::opt<std::string> Replay("rlopt-replay", cl::value_desc("0s and 1s"),
                            cl::desc("The first decisions; the policy makes the rest"));
cl::opt<std::string> Tuned("rlopt-tuned", cl::value_desc("file"),
                           cl::desc("A pack of tuned modules; the policy takes the others"));
cl::opt<std::string> Key("rlopt-key", cl::value_desc("file"),
                         cl::desc("Write the module's key here, and whether it is tuned"));
// For the trainer: several rollouts at once, rules for whatever module it is, and a guard on rules.
cl::opt<std::string> Batch("rlopt-batch", cl::Hidden);
cl::opt<std::string> Rules("rlopt-rules", cl::Hidden);
cl::opt<bool> GuardTuned("rlopt-guard-tuned", cl::Hidden);
// Also for the trainer: a study of register allocation, its probes of each function when it
// samples, and the tokens that it records of each candidate.
cl::opt<Subject> Studied("rlopt-study", cl::Hidden,
                         cl::values(clEnumValN(Subject::Scores, "scores", ""),
                                    clEnumValN(Subject::Evict, "evict", ""),
                                    clEnumValN(Subject::Priority, "priority", "")));
cl::opt<unsigned> Probes("rlopt-probes", cl::Hidden), Tokens("rlopt-tokens", cl::Hidden);
// And whether it records the tokens of every live range, for the encoder.
cl::opt<bool> AllRanges("rlopt-all-ranges", cl::Hidden);
cl::opt<uint64_t>
    Sample("rlopt-sample", cl::value_desc("seed"),
           cl::desc("Draw decisions from the policy instead of taking the likeliest"));
cl::opt<unsigned> Growth("rlopt-growth", cl::value_desc("percent"), cl::init(2),
                         cl::desc("How far the policy may grow a module by overruling LLVM"));
cl::opt<bool> Heuristic("rlopt-heuristic", cl::desc("Make LLVM's own decisions, to record them"));
cl::opt<bool> KeepHot("rlopt-keep-hot", cl::desc("Leave a profile's hot callers to LLVM"));
cl::opt<Guard::Kind> GuardKind(
    "rlopt-guard", cl::init(Guard::Full),
    cl::desc("What the policy may not do (default: as it was trained)"),
    cl::values(clEnumValN(Guard::Full, "full", "Refuse an obvious site, or pass its allowance"),
               clEnumValN(Guard::Simple, "simple", "Refuse what LLVM would inline"),
               clEnumValN(Guard::None, "none", "It may do anything")));
// Has no effect: it makes the command line, and so a cache's key, depend on the model.
static cl::opt<std::string> Digest("rlopt-digest", cl::Hidden);

static std::string decode(StringRef Text) {
  std::string Decoded;
  for (uint8_t Byte; !Text.empty();) {
    const bool Escaped =
        Text.size() >= 3 && Text[0] == '%' && tryGetHexFromNibbles(Text[1], Text[2], Byte);
    Decoded += Escaped ? char(Byte) : Text[0];
    Text = Text.drop_front(Escaped ? 3 : 1);
  }
  return Decoded;
}

std::string apply(StringRef List) {
  for (StringRef Item : split(List, '+')) {
    auto [Name, Value] = Item.split('=');
    cl::Option *Option =
        Name.starts_with("rlopt-") ? cl::getRegisteredOptions().lookup(Name) : nullptr;
    if (!Item.empty() && (!Option || Option->addOccurrence(0, Name, decode(Value))))
      return "rlopt: '" + Item.str() + "' is not a valid option of the plugin";
  }
  return "";
}

void applyOrEnd(StringRef List) {
  if (const std::string Failure = apply(List); !Failure.empty())
    report_fatal_error(Twine(Failure), /*gen_crash_diag=*/false);
}

const std::string &applySelector() {
  static const std::string Failure = [] {
    cl::Option *Selector = cl::getRegisteredOptions().lookup("ml-inliner-model-selector");
    return Selector ? apply(static_cast<cl::opt<std::string> *>(Selector)->getValue())
                    : "rlopt: this LLVM has no -ml-inliner-model-selector";
  }();
  return Failure;
}

} // namespace rlopt::options
