// An llvm::MLModelRunner on librlopt_runtime, for LLVM 19 to 22.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception

#ifndef RLOPT_LLVM_HPP
#define RLOPT_LLVM_HPP

#include "rlopt.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Analysis/MLModelRunner.h"
#include "llvm/Analysis/TensorSpec.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <string>
#include <vector>

namespace rlopt {

// An advisor writes its features straight into the model's scratch memory. A runner serves one
// thread; many may share a model.
class ModelRunner final : public llvm::MLModelRunner {
public:
  // Binds the model's inputs to `Features` by name; it may leave any of them unused. `evaluate`
  // gives the output that `Advice` names. The model must outlive the runner.
  static llvm::Expected<std::unique_ptr<ModelRunner>>
  create(llvm::LLVMContext &Context, const rlopt_model *Model,
         llvm::ArrayRef<llvm::TensorSpec> Features, const llvm::TensorSpec &Advice) {
    rlopt_tensor Tensor;
    for (size_t I = 0; rlopt_model_input_at(Model, I, &Tensor) == RLOPT_OK; ++I) {
      const std::string Name = Tensor.name;
      const auto *Spec = llvm::find_if(Features, [&](auto &Spec) { return Spec.name() == Name; });
      if (Spec == Features.end())
        return error("the model needs the feature '" + Name +
                     "', which it cannot have in LLVM " LLVM_VERSION_STRING);
      if (!fits(Tensor, *Spec))
        return error("the model's input '" + Name + "' is not " + describe(*Spec) +
                     ", as the feature is");
    }
    if (rlopt_model_output(Model, Advice.name().c_str(), &Tensor) != RLOPT_OK ||
        !fits(Tensor, Advice))
      return error("the model has no output '" + Advice.name() + "' of " + describe(Advice));
    return std::unique_ptr<ModelRunner>(new ModelRunner(Context, Model, Features, Tensor.offset));
  }

private:
  struct alignas(64) CacheLine {
    char Bytes[64];
  };

  ModelRunner(llvm::LLVMContext &Context, const rlopt_model *Model,
              llvm::ArrayRef<llvm::TensorSpec> Features, size_t AdviceOffset)
      : MLModelRunner(Context, Kind::Release, Features.size()), Model(Model),
        Scratch(rlopt_model_scratch_size(Model) / sizeof(CacheLine) + 1),
        AdviceOffset(AdviceOffset) {
    for (size_t I = 0; I < Features.size(); ++I) {
      rlopt_tensor Input;
      const bool Used = rlopt_model_input(Model, Features[I].name().c_str(), &Input) == RLOPT_OK;
      setUpBufferForTensor(I, Features[I], Used ? scratch() + Input.offset : nullptr);
    }
  }

  void *evaluateUntyped() override {
    rlopt_status Status = rlopt_model_run(Model, scratch(), Scratch.size() * sizeof(CacheLine));
    if (Status != RLOPT_OK)
      Ctx.emitError(llvm::Twine("rlopt: ") + rlopt_status_message(Status));
    return scratch() + AdviceOffset;
  }

  char *scratch() { return reinterpret_cast<char *>(Scratch.data()); }

  struct ElementType {
    rlopt_type Type;
    const char *Name;
  };

  static ElementType typeOf(const llvm::TensorSpec &Spec) {
    return Spec.isElementType<float>()     ? ElementType{RLOPT_TYPE_F32, "f32"}
           : Spec.isElementType<double>()  ? ElementType{RLOPT_TYPE_F64, "f64"}
           : Spec.isElementType<int32_t>() ? ElementType{RLOPT_TYPE_I32, "int32"}
           : Spec.isElementType<int64_t>() ? ElementType{RLOPT_TYPE_I64, "int64"}
           : Spec.isElementType<uint8_t>() ? ElementType{RLOPT_TYPE_U8, "uint8"}
           : Spec.isElementType<int8_t>()  ? ElementType{RLOPT_TYPE_I8, "int8"}
                                           : ElementType{0, "of a type that models lack"};
  }

  static bool fits(const rlopt_tensor &Tensor, const llvm::TensorSpec &Spec) {
    return Tensor.type == typeOf(Spec).Type && Tensor.elements == Spec.getElementCount();
  }

  static std::string describe(const llvm::TensorSpec &Spec) {
    const size_t Count = Spec.getElementCount();
    return (Count == 1 ? "a single" : std::to_string(Count)) + " " + typeOf(Spec).Name;
  }

  static llvm::Error error(const std::string &Message) {
    return llvm::createStringError(llvm::inconvertibleErrorCode(), llvm::Twine(Message));
  }

  const rlopt_model *Model;
  std::vector<CacheLine> Scratch;
  size_t AdviceOffset;
};

} // namespace rlopt

#endif
