#include "Policy.h"
#include "InlineFeatures.h"
#include "ModelFile.h"
#include "Options.h"

using namespace llvm;
using namespace rlopt;

RLOPT_EMBED(RloptInlining, "inline-size.rlopt");

static ModelFile loadInliningPolicy() {
  ModelFile File("inline-size",
                 options::Model.getNumOccurrences() ? std::optional(options::Model.getValue())
                                                    : std::nullopt,
                 {RloptInliningStart, size_t(RloptInliningEnd - RloptInliningStart)});
  // A policy has never seen the sites that its guard took in training.
  const char *Trained = File.Failure.empty() ? rlopt_model_metadata(&File.Model, "guard") : nullptr;
  if (Trained && !options::GuardKind.getNumOccurrences() &&
      options::GuardKind.addOccurrence(0, options::GuardKind.ArgStr, Trained))
    File.Failure =
        std::string("the model needs the guard '") + Trained + "', which this plugin lacks";
  return File;
}

std::unique_ptr<MLModelRunner> rlopt::createPolicyRunner(LLVMContext &Context) {
  static const ModelFile File = loadInliningPolicy();
  if (!File.Failure.empty()) {
    File.report(Context, File.Failure);
    return nullptr;
  }
  auto Runner = ModelRunner::create(Context, &File.Model, featureSpecs(),
                                    TensorSpec::createSpec<float>("logits", {2}));
  if (Runner)
    return std::move(*Runner);
  File.report(Context, toString(Runner.takeError()));
  return nullptr;
}
