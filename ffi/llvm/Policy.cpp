#include "Policy.h"
#include "InlineFeatures.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/LLVMContext.h"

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

Policy::Policy(const std::optional<std::string> &Path) {
  std::string Cause = load(Path);
  if (Cause.empty())
    Cause = check();
  if (!Cause.empty())
    Error = "rlopt: " + (Path ? "'" + *Path + "'" : "the shipped policy") + ": " + Cause;
}

std::string Policy::load(const std::optional<std::string> &Path) {
  rlopt_status Status =
      Path ? rlopt_model_open(&Model, Path->c_str())
           : rlopt_model_load(&Model, RloptShippedStart, RloptShippedEnd - RloptShippedStart);
  if (Status != RLOPT_OK)
    return Status == RLOPT_ERROR_IO ? std::strerror(errno) : rlopt_status_message(Status);

  const char *Isa = std::getenv("RLOPT_ISA");
  if (Isa && *Isa && (Status = rlopt_model_set_isa(&Model, Isa)) != RLOPT_OK)
    return std::string("RLOPT_ISA=") + Isa + ": " + rlopt_status_message(Status);
  return "";
}

std::string Policy::check() {
  // Models from other tools name no problem; their tensors alone decide.
  const char *Problem = rlopt_model_metadata(&Model, "problem");
  if (Problem && StringRef(Problem) != "inline-size")
    return std::string("the model is for the problem '") + Problem + "', not 'inline-size'";

  rlopt_tensor Input;
  for (size_t I = 0; rlopt_model_input_at(&Model, I, &Input) == RLOPT_OK; ++I) {
    std::string Name = Input.name;
    if (none_of(featureSpecs(), [&](const TensorSpec &Spec) { return Spec.name() == Name; }))
      return "the model needs the feature '" + Name +
             "', which the plugin for LLVM " LLVM_VERSION_STRING " does not have";
    if (Input.type != RLOPT_TYPE_I64 || Input.elements != 1)
      return "the model's input '" + Name + "' is not a single int64, as the feature is";
  }

  if (rlopt_model_output(&Model, "logits", &Logits) != RLOPT_OK || Logits.type != RLOPT_TYPE_F32 ||
      Logits.elements != 2)
    return "the model has no output 'logits' of two floats";
  return "";
}

PolicyRunner::PolicyRunner(LLVMContext &Context, const Policy *Model, std::optional<uint64_t> Seed)
    : MLModelRunner(Context, Kind::Release, featureSpecs().size()), Model(Model),
      RandomState(Seed) {
  if (Model)
    Scratch.resize(divideCeil(rlopt_model_scratch_size(Model->model()), sizeof(CacheLine)));
  for (auto [Index, Spec] : enumerate(featureSpecs())) {
    rlopt_tensor Input;
    bool Used = Model && rlopt_model_input(Model->model(), Spec.name().c_str(), &Input) == RLOPT_OK;
    setUpBufferForTensor(Index, Spec, Used ? scratch() + Input.offset : nullptr);
  }
}

void *PolicyRunner::evaluateUntyped() {
  const auto *Logits = reinterpret_cast<const float *>(scratch() + Model->logits().offset);
  size_t Count = Model->logits().elements, Choice = 0;
  rlopt_status Status =
      rlopt_model_run(Model->model(), scratch(), Scratch.size() * sizeof(CacheLine));
  if (Status == RLOPT_OK)
    Status = RandomState ? rlopt_sample(Logits, Count, &*RandomState, &Choice)
                         : rlopt_argmax(Logits, Count, &Choice);
  if (Status != RLOPT_OK)
    Ctx.emitError(Twine("rlopt: the policy made no decision: ") + rlopt_status_message(Status));
  Decision = Choice;
  return &Decision;
}
