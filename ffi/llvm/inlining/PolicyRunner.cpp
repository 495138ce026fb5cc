#include "inlining/PolicyRunner.h"
#include "compat/Version.h"
#include "inlining/Features.h"
#include "inlining/Protocol.gen.h"

using namespace llvm;

namespace rlopt::inlining {

RLOPT_EMBED_MODEL(shippedInliningModel, "inline-size.rlopt")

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
  Policy Model(protocol::Problem, Path, shippedInliningModel());
  selectTrainedGuard(Model);

  std::vector<FeatureSpec> Features;
  for (const TensorSpec &Tensor : featureTensors())
    Features.push_back({Tensor.name(), RLOPT_TYPE_I64, 1, "a single int64, as the feature is"});
  Model.bindInputs(Features, std::string("it cannot have in LLVM ") + compat::LLVMVersion);
  if (Model.bindOutput(protocol::LogitsOutput) != std::tuple_size_v<Logits>)
    Model.reject(Twine("the model has no output '") + protocol::LogitsOutput + "' of 2 f32");
  return Model;
}

const Policy &inliningPolicy() {
  static const Policy Model = loadPolicy();
  return Model;
}

PolicyRunner::PolicyRunner(LLVMContext &Context, const Policy &Model)
    : MLModelRunner(Context, Kind::Release, featureTensors().size()), Model(Model) {
  Memory.reserve(Model.scratchSize());
  for (const auto &[Index, Tensor] : enumerate(featureTensors())) {
    // For a feature that the model does not use, the base class allocates a buffer of its own.
    const std::optional<size_t> Offset = Model.inputOffset(Index);
    setUpBufferForTensor(Index, Tensor, Offset ? Memory.at<int64_t>(*Offset) : nullptr);
  }
}

} // namespace rlopt::inlining
