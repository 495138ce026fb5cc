#include "core/FunctionList.h"
#include "core/NumberedNames.h"
#include "core/StableHash.h"
#include "core/SymbolId.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace rlopt {

static uint64_t hashOperand(const Value &Operand) {
  StableHash Hash;
  if (const auto *Integer = dyn_cast<ConstantInt>(&Operand))
    Hash << Integer->getValue();
  else if (const auto *Float = dyn_cast<ConstantFP>(&Operand))
    Hash << Float->getValueAPF().bitcastToAPInt();
  else if (isa<Function>(Operand))
    Hash << withoutNumbers(withoutModuleHash(Operand.getName()));
  else if (const auto *Parameter = dyn_cast<Argument>(&Operand))
    Hash << Parameter->getArgNo();
  return Hash.Value;
}

// The flags that decide what a function's code costs.
static uint32_t hashSettings(const Function &F, const Triple &Target) {
  StableHash Hash;
  Hash << Target.getArchName() << F.hasMinSize() << F.hasOptSize();
  for (const char *Name : {"target-cpu", "target-features"})
    Hash << F.getFnAttribute(Name).getValueAsString();
  return Hash.Value;
}

std::vector<ListedFunction> listFunctions(const Module &M) {
  const Triple Target(M.getTargetTriple());
  std::vector<ListedFunction> Listed;
  for (const Function &F : M) {
    if (F.isDeclaration())
      continue;
    StableHash Code;
    uint32_t Instructions = 0;
    for (const Instruction &I : instructions(F)) {
      if (I.isDebugOrPseudoInst())
        continue;
      ++Instructions;
      // Releases of LLVM number their opcodes differently.
      Code << StringRef(I.getOpcodeName()) << I.getType()->getScalarSizeInBits();
      if (const auto *Compare = dyn_cast<CmpInst>(&I))
        Code << Compare->getPredicate();
      for (const Value *Operand : I.operand_values())
        Code << hashOperand(*Operand);
    }
    protocol::PackFunction Entry{};
    Entry.Symbol = symbolId(F);
    Entry.Code = Code.Value;
    Entry.Settings = hashSettings(F, Target);
    Entry.Instructions = Instructions;
    Entry.Uses = count_if(F.users(), [](const User *Each) { return isa<Instruction>(Each); });
    Listed.push_back({&F, Entry});
  }
  return Listed;
}

} // namespace rlopt
