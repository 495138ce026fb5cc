// Follows the references between a module's functions and variables, in both directions.
//
// A call is not the only reference that matters to inlining. A function that is passed by its
// address, or that a constant table names, may be called directly once its user is inlined.

#ifndef RLOPT_LLVM_INLINING_REFERENCES_H
#define RLOPT_LLVM_INLINING_REFERENCES_H

#include "llvm/ADT/DenseSet.h"
#include "llvm/IR/Module.h"

namespace rlopt::inlining {

// A set of constants that grows while it is visited. Functions and variables are constants too.
class ConstantWorklist {
public:
  void add(const llvm::Constant &C) {
    if (!llvm::isa<llvm::ConstantData>(C) && Seen.insert(&C).second)
      Pending.push_back(&C);
  }

  // Adds the constants among the operands. A variable's operand is its initializer.
  void addOperands(const llvm::User &U) {
    for (const llvm::Value *Operand : U.operand_values())
      if (const auto *C = llvm::dyn_cast_or_null<llvm::Constant>(Operand))
        add(*C);
  }

  // Adds the constants that have `C` as an operand, and the functions whose code has.
  void addUsers(const llvm::Constant &C) {
    for (const llvm::User *U : C.users()) {
      if (const auto *I = llvm::dyn_cast<llvm::Instruction>(U))
        add(*I->getFunction());
      else if (const auto *Outer = llvm::dyn_cast<llvm::Constant>(U))
        add(*Outer);
    }
  }

  // Returns each constant that was added once, and then null.
  const llvm::Constant *next() { return Pending.empty() ? nullptr : Pending.pop_back_val(); }

  bool contains(const llvm::Constant &C) const { return Seen.contains(&C); }

private:
  llvm::DenseSet<const llvm::Constant *> Seen;
  llvm::SmallVector<const llvm::Constant *> Pending;
};

// The optimizer cannot know what such a variable holds, so inlining reveals nothing behind it.
inline bool isMutableVariable(const llvm::Constant &C) {
  const auto *Variable = llvm::dyn_cast<llvm::GlobalVariable>(&C);
  return Variable && !Variable->isConstant();
}

} // namespace rlopt::inlining

#endif
