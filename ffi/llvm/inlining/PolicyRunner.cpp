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

  Model.bindInputs(FeatureSpec::integers(featureNames()),
                   "it cannot have in LLVM " + compat::hostVersion());
  Model.bindTwoLogits();
  return Model;
}

const Policy &inliningPolicy() {
  static const Policy Model = loadPolicy();
  return Model;
}

Logits PolicyRunner::run(const SiteFeatures &Features, LLVMContext &Context) {
  const float *Output = Model.run(Features.values(), Memory, Context);
  return {Output[0], Output[1]};
}

} // namespace rlopt::inlining
