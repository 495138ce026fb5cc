#include "Policy.h"
#include "InlineFeatures.h"
#include "Options.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>

using namespace llvm;
using namespace rlopt;

// The build passes the path of the shipped policy.
asm(".pushsection .rodata\n"
    ".balign 64\n"
    "RloptShippedStart: .incbin \"" RLOPT_SHIPPED_POLICY "\"\n"
    "RloptShippedEnd:\n"
    ".popsection");
extern "C" LLVM_LIBRARY_VISIBILITY const char RloptShippedStart[], RloptShippedEnd[];

namespace {

// Returns what is wrong, if anything.
std::string loadPolicy(rlopt_model &Model) {
  rlopt_status Status =
      options::Model.getNumOccurrences()
          ? rlopt_model_open(&Model, options::Model.c_str())
          : rlopt_model_load(&Model, RloptShippedStart, RloptShippedEnd - RloptShippedStart);
  if (Status != RLOPT_OK)
    return Status == RLOPT_ERROR_IO ? std::strerror(errno) : rlopt_status_message(Status);

  const char *Isa = std::getenv("RLOPT_ISA");
  if (Isa && *Isa && (Status = rlopt_model_set_isa(&Model, Isa)) != RLOPT_OK)
    return std::string("RLOPT_ISA=") + Isa + ": " + rlopt_status_message(Status);

  // Models from other tools name no problem; their tensors alone decide.
  const char *Problem = rlopt_model_metadata(&Model, "problem");
  if (Problem && StringRef(Problem) != "inline-size")
    return std::string("the model is for the problem '") + Problem + "', not 'inline-size'";

  // A policy has never seen the sites that its guard took in training.
  const char *Trained = rlopt_model_metadata(&Model, "guard");
  if (Trained && !options::GuardKind.getNumOccurrences() &&
      options::GuardKind.addOccurrence(0, options::GuardKind.ArgStr, Trained))
    return std::string("the model needs the guard '") + Trained + "', which this plugin lacks";
  return "";
}

} // namespace

std::unique_ptr<MLModelRunner> rlopt::createPolicyRunner(LLVMContext &Context) {
  static rlopt_model Model;
  static const std::string LoadFailure = loadPolicy(Model);
  std::string Failure = LoadFailure;
  if (Failure.empty()) {
    auto Runner = ModelRunner::create(Context, &Model, featureSpecs(),
                                      TensorSpec::createSpec<float>("logits", {2}));
    if (Runner)
      return std::move(*Runner);
    Failure = toString(Runner.takeError());
  }
  const std::string Name =
      options::Model.getNumOccurrences() ? "'" + options::Model + "'" : "the shipped policy";
  Context.emitError("rlopt: " + Name + ": " + Failure);
  return nullptr;
}
