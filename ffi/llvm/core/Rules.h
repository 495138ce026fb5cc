// The decisions that tuning has found for one module.

#ifndef RLOPT_LLVM_CORE_RULES_H
#define RLOPT_LLVM_CORE_RULES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Endian.h"

#include <optional>

namespace rlopt {

// A sorted list of rules. Each rule is a 64-bit id whose lowest bit is replaced by a decision. The
// problem defines what an id stands for.
class Rules {
public:
  // The bytes must outlive the rules.
  explicit Rules(llvm::StringRef Bytes);

  // Returns the decision for this id, if there is a rule for it.
  std::optional<bool> lookup(uint64_t Id) const;

private:
  llvm::ArrayRef<llvm::support::ulittle64_t> Sorted;
};

// Returns the rules that -rlopt-rules or -rlopt-tuned has for this module, if any, and writes the
// file of -rlopt-key. An error fails the compilation.
std::optional<Rules> findRules(const llvm::Module &M, llvm::function_ref<uint64_t()> ComputeKey);

// Opens the pack of -rlopt-tuned, if there is one, for a compilation that leaves its use to the
// link. An error fails the compilation.
void openPack(llvm::LLVMContext &Context);

} // namespace rlopt

#endif
