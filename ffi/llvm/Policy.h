// An inlining policy, and the runner through which LLVM feeds it.

#ifndef RLOPT_LLVM_POLICY_H
#define RLOPT_LLVM_POLICY_H

#include "rlopt.h"

#include "llvm/Analysis/MLModelRunner.h"

#include <optional>
#include <string>
#include <vector>

namespace rlopt {

// A model that has been checked to be an inlining policy for this compiler's features.
class Policy {
public:
  // Without a path, the shipped policy. Check error() before any other use.
  explicit Policy(const std::optional<std::string> &Path);
  Policy(const Policy &) = delete;
  ~Policy() { rlopt_model_close(&Model); }

  // What is wrong with the model, naming its file; empty if nothing is.
  const std::string &error() const { return Error; }
  const rlopt_model *model() const { return &Model; }
  const rlopt_tensor &logits() const { return Logits; }

private:
  std::string load(const std::optional<std::string> &Path);
  std::string check();

  rlopt_model Model{};
  rlopt_tensor Logits{};
  std::string Error;
};

// Features that the model takes are written straight into its scratch memory.
class PolicyRunner final : public llvm::MLModelRunner {
public:
  // Without a policy it only holds the features. With a seed it draws its decisions.
  PolicyRunner(llvm::LLVMContext &Context, const Policy *Model, std::optional<uint64_t> Seed);

private:
  struct alignas(64) CacheLine {
    char Bytes[64];
  };

  void *evaluateUntyped() override;
  char *scratch() { return reinterpret_cast<char *>(Scratch.data()); }

  const Policy *Model;
  std::optional<uint64_t> RandomState;
  std::vector<CacheLine> Scratch;
  int64_t Decision = 0;
};

} // namespace rlopt

#endif
