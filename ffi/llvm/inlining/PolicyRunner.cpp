#include "inlining/PolicyRunner.h"
#include "compat/Host.h"
#include "inlining/Protocol.gen.h"

using namespace llvm;

namespace rlopt::inlining {

RLOPT_EMBED_MODEL(shippedInliningModel, "inline-size.rlopt")
RLOPT_EMBED_MODEL(shippedRustInliningModel, "inline-size-rust.rlopt")

// A policy has never seen the sites that its guard decided during training, so it needs the same
// guard when it is used.
static void selectTrainedGuard(Policy &Model) {
  const char *Name = Model.metadata(protocol::GuardKey);
  if (!Name || options::Guard.getNumOccurrences())
    return;
  if (options::Guard.addOccurrence(0, options::Guard.ArgStr, Name))
    Model.reject(Twine("the model needs the guard '") + Name + "', which this plugin lacks");
}

static Policy loadPolicy() {
  std::optional<std::string> Path;
  if (options::Model.getNumOccurrences())
    Path = options::Model;
  Policy Model(protocol::Problem, Path,
               options::InRustc ? shippedRustInliningModel() : shippedInliningModel());
  selectTrainedGuard(Model);

  std::vector<FeatureSpec> Features;
  for (const char *Name : featureNames())
    Features.push_back({Name, RLOPT_TYPE_I64, 1, "a single int64, as the feature is"});
  Model.bindInputs(Features, "it cannot have in LLVM " + compat::hostVersion());
  if (Model.bindOutput(protocol::LogitsOutput) != std::tuple_size_v<Logits>)
    Model.reject(Twine("the model has no output '") + protocol::LogitsOutput + "' of 2 f32");
  return Model;
}

const Policy &inliningPolicy() {
  static const Policy Model = loadPolicy();
  return Model;
}

Logits PolicyRunner::run(const SiteFeatures &Features, LLVMContext &Context) {
  const FeatureValues Values = Features.values();
  for (size_t Index = 0; Index < Values.size(); ++Index)
    if (const std::optional<size_t> Offset = Model.inputOffset(Index))
      *Memory.at<int64_t>(*Offset) = Values[Index];
  const float *Output = Model.run(Memory, Context);
  return {Output[0], Output[1]};
}

} // namespace rlopt::inlining
