#include "Recorder.h"
#include "InlineFeatures.h"
#include "SymbolId.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace rlopt;

namespace {

// The log's one context, which is also its version.
constexpr const char *EpisodeContext = "rlopt-episode-1";

std::vector<TensorSpec> loggedSpecs() {
  std::vector<TensorSpec> Specs = featureSpecs();
  Specs.push_back(TensorSpec::createSpec<int64_t>("caller_id", {1}));
  Specs.push_back(TensorSpec::createSpec<int64_t>("callee_id", {1}));
  Specs.push_back(TensorSpec::createSpec<int64_t>("forced", {1}));
  Specs.push_back(InlineDecisionSpec);
  return Specs;
}

std::string fileFor(const Module &M, StringRef Path) {
  if (!sys::fs::is_directory(Path))
    return Path.str();
  SmallString<256> Source(M.getSourceFileName()), File(Path);
  if (sys::fs::make_absolute(Source))
    Source = M.getSourceFileName();
  sys::path::append(File, sys::path::filename(Source) + "." + utohexstr(hashName(Source), true) +
                              ".episode");
  return File.str().str();
}

} // namespace

Recorder::Recorder(const Module &M, StringRef Path)
    : Context(M.getContext()), Path(fileFor(M, Path)),
      Log(std::make_unique<raw_string_ostream>(Text), loggedSpecs(),
          TensorSpec::createSpec<int64_t>(RewardName, {1}), /*IncludeReward=*/false) {
  Log.switchContext(EpisodeContext);
}

Recorder::~Recorder() {
  Log.flush();
  Error Failure = writeToOutput(Path, [&](raw_ostream &File) {
    File << Text;
    return Error::success();
  });
  if (Failure)
    Context.emitError("rlopt: cannot record the episode: " + toString(std::move(Failure)));
}

void Recorder::record(const CallBase &Site, const MLModelRunner &Features, bool Forced,
                      bool Inline) {
  Log.startObservation();
  size_t Index = 0;
  for (; Index < featureSpecs().size(); ++Index)
    Log.logTensorValue(Index, Features.getTensor<char>(Index));
  for (uint64_t Value : {symbolId(*Site.getCaller()), symbolId(*Site.getCalledFunction()),
                         uint64_t(Forced), uint64_t(Inline)})
    Log.logTensorValue(Index++, reinterpret_cast<const char *>(&Value));
  Log.endObservation();
}
