#include "inlining/Twins.h"
#include "core/StableHash.h"
#include "core/SymbolId.h"
#include "inlining/MangledName.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Operator.h"

#include <unordered_map>

using namespace llvm;

namespace rlopt::inlining {
namespace {

// Whether the symbol belongs to the C library, to namespace std, or to `new` and `delete`.
bool isLibraryFunction(StringRef Name) {
  return !Name.starts_with("_Z") || isInStd(Name) || Name.starts_with("_Zn") ||
         Name.starts_with("_Zd");
}

// Hashes functions so that the names of types and of defined callees do not count.
class CodeHasher {
public:
  explicit CodeHasher(const Module &M) : M(M) {}

  // The function's callees must have been hashed before, unless they call it in turn.
  Twins::Entry hash(const Function &F) {
    Locals.clear();
    IsGeneric = true;
    Current = &F;
    for (const Argument &Parameter : F.args())
      number(&Parameter);
    StableHash Hash;
    Hash << type(F.getFunctionType());
    for (const Instruction &I : instructions(F))
      if (!I.isDebugOrPseudoInst())
        Hash << instruction(I);
    return Hashed[&F] = {Hash.Value, 1, IsGeneric};
  }

private:
  uint64_t number(const Value *V) { return Locals.try_emplace(V, Locals.size()).first->second; }

  uint64_t instruction(const Instruction &I) {
    StableHash Hash;
    Hash << number(&I) << I.getOpcode() << type(I.getType());
    for (const Value *Operand : I.operand_values())
      Hash << (isa<Argument, Instruction, BasicBlock>(Operand) ? number(Operand) : value(Operand));
    if (const auto *Compare = dyn_cast<CmpInst>(&I))
      Hash << Compare->getPredicate();
    else if (const auto *Address = dyn_cast<GEPOperator>(&I))
      Hash << type(Address->getSourceElementType());
    else if (const auto *Slot = dyn_cast<AllocaInst>(&I))
      Hash << type(Slot->getAllocatedType());
    else if (const auto *Switch = dyn_cast<SwitchInst>(&I))
      for (const auto &Case : Switch->cases())
        Hash << Case.getCaseValue()->getValue();
    return Hash.Value;
  }

  uint64_t value(const Value *V) {
    if (const auto *G = dyn_cast<GlobalValue>(V))
      return symbol(*G);
    StableHash Hash;
    Hash << V->getValueID();
    if (const auto *Integer = dyn_cast<ConstantInt>(V))
      Hash << Integer->getValue();
    else if (const auto *Float = dyn_cast<ConstantFP>(V))
      Hash << Float->getValueAPF().bitcastToAPInt();
    else if (const auto *Data = dyn_cast<ConstantDataSequential>(V))
      Hash << Data->getRawDataValues();
    else if (const auto *Assembly = dyn_cast<InlineAsm>(V))
      Hash << Assembly->getAsmString();
    else if (isa<ConstantAggregate, ConstantExpr>(V))
      for (const Value *Operand : cast<User>(V)->operand_values())
        Hash << value(Operand);
    return Hash.Value;
  }

  uint64_t symbol(const GlobalValue &G) {
    if (&G == Current)
      return 0;
    if (auto Known = Hashed.find(&G); Known != Hashed.end()) {
      IsGeneric &= Known->second.IsGeneric;
      return Known->second.Id;
    }
    const auto *Variable = dyn_cast<GlobalVariable>(&G);
    const bool IsString = Variable && G.hasGlobalUnnamedAddr() && Variable->isConstant() &&
                          Variable->hasInitializer() &&
                          isa<ConstantDataSequential>(Variable->getInitializer());
    IsGeneric &= IsString || (isa<Function>(G) && isLibraryFunction(G.getName()));
    auto [Entry, IsNew] = Symbols.try_emplace(&G);
    if (IsNew && IsString)
      Entry->second = value(Variable->getInitializer());
    else if (IsNew)
      // Another module may have a different local symbol of the same name.
      Entry->second =
          fnv1aHash(G.getName()) + (G.hasLocalLinkage() ? fnv1aHash(M.getSourceFileName()) : 0);
    return Entry->second;
  }

  uint64_t type(const Type *T) {
    if (auto Known = Types.find(T); Known != Types.end())
      return Known->second;
    StableHash Hash;
    Hash << T->getTypeID() << T->getPrimitiveSizeInBits().getKnownMinValue()
         << (T->isArrayTy() ? T->getArrayNumElements() : 0);
    for (const Type *Inner : T->subtypes())
      Hash << type(Inner);
    return Types[T] = Hash.Value;
  }

  const Module &M;
  DenseMap<const GlobalValue *, Twins::Entry> Hashed;
  DenseMap<const GlobalValue *, uint64_t> Symbols;
  DenseMap<const Type *, uint64_t> Types;

  // These belong to the function that is being hashed.
  const Function *Current = nullptr;
  DenseMap<const Value *, uint64_t> Locals;
  bool IsGeneric = true;
};

} // namespace

std::vector<Function *> bottomUpOrder(Module &M) {
  std::vector<Function *> Order;
  SmallPtrSet<const Function *, 32> Seen;
  // The functions on the path from a root, each with its next instruction to look at.
  SmallVector<std::pair<Function *, inst_iterator>> Path;
  auto Visit = [&](Function *F) {
    if (F && !F->isDeclaration() && Seen.insert(F).second)
      Path.emplace_back(F, inst_begin(F));
  };
  for (Function &Root : M) {
    for (Visit(&Root); !Path.empty();) {
      auto &[F, Next] = Path.back();
      if (Next == inst_end(F))
        Order.push_back(Path.pop_back_val().first);
      else if (auto *Call = dyn_cast<CallBase>(&*Next++))
        Visit(Call->getCalledFunction());
    }
  }
  return Order;
}

Twins::Twins(Module &M) {
  CodeHasher Hasher(M);
  std::unordered_map<uint64_t, int64_t> Counts;
  for (const Function *F : bottomUpOrder(M))
    ++Counts[(Entries[F->getName()] = Hasher.hash(*F)).Id];
  for (auto &Named : Entries)
    Named.second.Count = Counts[Named.second.Id];
}

} // namespace rlopt::inlining
