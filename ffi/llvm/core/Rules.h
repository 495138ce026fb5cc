// The decisions that tuning has found for one module.

#ifndef RLOPT_LLVM_CORE_RULES_H
#define RLOPT_LLVM_CORE_RULES_H

#include "core/Edits.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Endian.h"

#include <memory>
#include <optional>

namespace rlopt {

// A sorted list of rules. Each rule is a 64-bit id whose lowest bit is replaced by a decision. The
// problem defines what an id stands for.
class Rules {
public:
  // The bytes must outlive the rules. `Since` is given if the module was edited after its tuning.
  explicit Rules(llvm::StringRef Bytes, std::shared_ptr<const Edits> Since = nullptr);

  // Returns the decision for this id, if there is a rule for it.
  std::optional<bool> lookup(uint64_t Id) const;

  // Returns how the module differs from the one that was tuned, or null if it is that very one.
  const Edits *edits() const { return Since.get(); }

  // Whether the rules still hold for a function's own code, and for the calls of it.
  bool holdFor(uint64_t Function) const { return !Since || !Since->Rewritten.count(Function); }
  bool holdForCallsOf(uint64_t Callee) const {
    return !Since || !Since->UnsettledCallees.count(Callee);
  }

private:
  llvm::ArrayRef<llvm::support::ulittle64_t> Sorted;
  std::shared_ptr<const Edits> Since;
};

// Returns the rules that -rlopt-rules or -rlopt-tuned has for this module, if any, and writes the
// file of -rlopt-key. An error fails the compilation, and so does a stale pack under -rlopt-strict.
std::optional<Rules> findRules(const llvm::Module &M, llvm::function_ref<uint64_t()> ComputeKey);

// Opens the pack of -rlopt-tuned, if there is one, for a compilation that leaves its use to the
// link. An error fails the compilation.
void openPack(llvm::LLVMContext &Context);

} // namespace rlopt

#endif
