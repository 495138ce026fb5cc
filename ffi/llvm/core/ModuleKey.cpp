#include "core/ModuleKey.h"
#include "compat/Host.h"
#include "compat/Version.h"
#include "core/NumberedNames.h"
#include "core/StableHash.h"
#include "core/SymbolId.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Operator.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace rlopt {
namespace {

// Whether the text starts with the name of a C or C++ file, and not with that of a folder.
bool startsWithSourceFile(StringRef Text) {
  const StringRef Name = Text.take_until([](char C) { return StringRef("/ :)\"'").contains(C); });
  const StringRef Extension = Name.rsplit('.').second;
  return is_contained({"c", "cc", "cp", "cpp", "cxx", "c++", "h", "hh", "hpp", "hxx", "inc", "inl",
                       "ipp", "tcc", "def"},
                      Extension) &&
         !Text.drop_front(Name.size()).starts_with("/");
}

// Removes the folders from each path of a source file in the text, so that "at /my src/a.c:3"
// becomes "at a.c:3". A path starts with the first word that has a slash, and ends with the next
// name of a source file. Text with slashes that leads to no such name is kept.
std::string withoutFolders(StringRef Text) {
  std::string Kept;
  // Where the current path starts in Kept, if there is one.
  size_t Start = StringRef::npos;
  for (size_t Slash; (Slash = Text.find('/')) != StringRef::npos;) {
    Kept += Text.take_front(Slash + 1);
    Text = Text.drop_front(Slash + 1);
    if (Start == StringRef::npos)
      Start = Kept.find_last_of(" (\"'") + 1;
    if (startsWithSourceFile(Text))
      Kept.resize(std::exchange(Start, StringRef::npos));
  }
  return Kept + Text.str();
}

// Hashes the parts of one module, and remembers the hashes of those that are used many times.
class ModuleHasher {
public:
  explicit ModuleHasher(bool IsInLink) : IsInLink(IsInLink) {}

  uint64_t global(const GlobalValue &G) {
    StableHash Hash;
    Hash << name(G) << G.getLinkage() << G.getVisibility() << G.isDSOLocal() << G.getSection();
    if (const auto *F = dyn_cast<Function>(&G))
      Hash << type(F->getFunctionType()) << attributes(F->getAttributes()) << body(*F);
    else if (const auto *Variable = dyn_cast<GlobalVariable>(&G))
      Hash << Variable->isConstant() << Variable->isThreadLocal();
    for (const Value *Operand : G.operand_values())
      Hash << (Operand ? value(Operand) : 0);
    return Hash.Value;
  }

private:
  StringRef name(const Value &Global) const {
    const StringRef Name = withoutModuleHash(Global.getName());
    const auto *Variable = dyn_cast<GlobalVariable>(&Global);
    // Before the inliner, LLVM adds a string of this name where it turns `printf` into `puts`.
    const bool IsAdded = Variable && Variable->hasPrivateLinkage() && Name.starts_with("str.");
    return (IsInLink && Variable) || IsAdded ? withoutNumbers(Name) : Name;
  }

  // Hashes an operand that is not local to a function.
  uint64_t value(const Value *V) {
    if (auto Known = Values.find(V); Known != Values.end())
      return Known->second;
    StableHash Hash;
    const auto *Data = dyn_cast<ConstantDataSequential>(V);
    if (Data && Data->isCString())
      return Values[V] = (Hash << withoutFolders(Data->getAsCString())).Value;
    Hash << V->getValueID() << type(V->getType());
    if (Data)
      Hash << Data->getRawDataValues();
    else if (isa<GlobalValue>(V))
      Hash << name(*V);
    else if (const auto *Integer = dyn_cast<ConstantInt>(V))
      Hash << Integer->getValue();
    else if (const auto *Float = dyn_cast<ConstantFP>(V))
      Hash << Float->getValueAPF().bitcastToAPInt();
    else if (const auto *Assembly = dyn_cast<InlineAsm>(V))
      Hash << withoutFolders(Assembly->getAsmString()) << Assembly->getConstraintString();
    else if (isa<ConstantAggregate, ConstantExpr>(V))
      for (const Value *Operand : cast<User>(V)->operand_values())
        Hash << value(Operand);
    return Values[V] = Hash.Value;
  }

  uint64_t body(const Function &F) {
    // Local values are numbered in the order in which they appear, so their names do not count.
    DenseMap<const Value *, uint64_t> Locals;
    auto Number = [&](const Value *V) {
      return Locals.try_emplace(V, Locals.size()).first->second;
    };
    for (const Argument &Parameter : F.args())
      Number(&Parameter);
    StableHash Hash;
    for (const Instruction &I : instructions(F)) {
      if (I.isDebugOrPseudoInst())
        continue;
      Hash << Number(&I) << Number(I.getParent()) << I.getOpcode() << type(I.getType())
           << I.getRawSubclassOptionalData() << I.isVolatile() << I.isAtomic()
           << I.hasMetadata(LLVMContext::MD_tbaa) << I.hasMetadata(LLVMContext::MD_prof);
      for (const Value *Operand : I.operand_values())
        Hash << (isa<Argument, Instruction, BasicBlock>(Operand) ? Number(Operand)
                                                                 : value(Operand));
      if (const auto *Compare = dyn_cast<CmpInst>(&I))
        Hash << Compare->getPredicate();
      else if (const auto *Call = dyn_cast<CallBase>(&I))
        Hash << attributes(Call->getAttributes());
      else if (const auto *Address = dyn_cast<GEPOperator>(&I))
        Hash << type(Address->getSourceElementType());
      else if (const auto *Slot = dyn_cast<AllocaInst>(&I))
        Hash << type(Slot->getAllocatedType());
      else if (const auto *Switch = dyn_cast<SwitchInst>(&I);
               Switch && !compat::SwitchCasesAreOperands)
        for (const auto &Case : Switch->cases())
          Hash << value(Case.getCaseValue());
    }
    return Hash.Value;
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

  // A function's attributes hold the optimization level, the CPU and the CPU's features.
  uint64_t attributes(AttributeList List) {
    auto [Entry, IsNew] = Attributes.try_emplace(List.getRawPointer());
    if (IsNew) {
      StableHash Hash;
      for (const AttributeSet Set : List)
        Hash << Set.getAsString();
      Entry->second = Hash.Value;
    }
    return Entry->second;
  }

  const bool IsInLink;
  DenseMap<const Value *, uint64_t> Values;
  DenseMap<const Type *, uint64_t> Types;
  DenseMap<const void *, uint64_t> Attributes;
};

} // namespace

uint64_t moduleKey(const Module &M, uint64_t Settings, bool IsInLink) {
  StableHash Hash;
  Hash << compat::hostVersion() << Triple(M.getTargetTriple()).str() << M.getDataLayoutStr()
       << Settings << M.getPICLevel() << M.getPIELevel() << withoutFolders(M.getModuleInlineAsm());
  ModuleHasher Hasher(IsInLink);
  // The order of definitions counts, because passes visit them in that order. The order of
  // declarations does not, so their hashes are added up.
  uint64_t Declarations = 0;
  for (const GlobalValue &G : M.global_values()) {
    if (!G.isDeclaration())
      Hash << Hasher.global(G);
    else if (!G.getName().starts_with("llvm."))
      Declarations += Hasher.global(G);
  }
  return (Hash << Declarations).Value;
}

} // namespace rlopt
