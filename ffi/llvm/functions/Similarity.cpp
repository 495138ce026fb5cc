#include "functions/Similarity.h"
#include "core/StableHash.h"
#include "core/Thunks.h"
#include "functions/Scope.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/IR/AttributeMask.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace rlopt::functions {

AttributeList withoutPromises(AttributeList Attributes, LLVMContext &Context) {
  static const AttributeMask Promises = [] {
    AttributeMask Mask;
    // Some of these exist only in some releases.
    for (const StringRef Name : {"allockind",
                                 "allocsize",
                                 "builtin",
                                 "captures",
                                 "cold",
                                 "dead_on_return",
                                 "dead_on_unwind",
                                 "dereferenceable",
                                 "dereferenceable_or_null",
                                 "initializes",
                                 "inlinehint",
                                 "memory",
                                 "mustprogress",
                                 "noalias",
                                 "nocallback",
                                 "nocapture",
                                 "nofpclass",
                                 "nofree",
                                 "nonnull",
                                 "norecurse",
                                 "noreturn",
                                 "nosync",
                                 "noundef",
                                 "range",
                                 "readnone",
                                 "readonly",
                                 "returned",
                                 "speculatable",
                                 "willreturn",
                                 "writable",
                                 "writeonly"})
      if (const Attribute::AttrKind Kind = Attribute::getAttrKindFromName(Name))
        Mask.addAttribute(Kind);
    return Mask;
  }();
  for (const unsigned Index : Attributes.indexes()) {
    // The alignment of an argument that is copied decides where it goes.
    if (!Attributes.hasAttributeAtIndex(Index, Attribute::ByVal))
      Attributes = Attributes.removeAttributeAtIndex(Context, Index, Attribute::Alignment);
    Attributes = Attributes.removeAttributesAtIndex(Context, Index, Promises);
    if (Attributes.hasAttributeAtIndex(Index, Attribute::StructRet))
      Attributes = Attributes.replaceAttributeTypeAtIndex(Context, Index, Attribute::StructRet,
                                                          Type::getInt8Ty(Context));
  }
  return Attributes;
}

namespace {

bool canBeCalledThroughPointer(const CallBase &Call) {
  // A function in assembly may lack what a call through a pointer needs, such as a landing pad or
  // the bit that marks Thumb code.
  const Function *Callee = Call.getCalledFunction();
  if (!Callee || (Callee->isDeclaration() && !Callee->getName().starts_with("_Z")) ||
      Callee->doesNoCfCheck())
    return false;
  // A direct call also obeys the attributes of its callee.
  auto ForArguments = [&](AttributeList All) {
    return withoutPromises(All.removeFnAttributes(Call.getContext()), Call.getContext());
  };
  return ForArguments(Callee->getAttributes()) == ForArguments(Call.getAttributes());
}

bool canBecomeParameter(const Use &Operand) {
  const auto &I = *cast<Instruction>(Operand.getUser());
  const Type &Kind = *Operand->getType();
  const unsigned RegisterBits = I.getModule()->getDataLayout().getPointerSizeInBits();
  if (!isa<Constant>(Operand) || isa<UndefValue>(Operand) || isa<IntrinsicInst>(I) ||
      !(Kind.isPointerTy() || (Kind.isIntegerTy() && Kind.getIntegerBitWidth() <= RegisterBits)) ||
      !canReplaceOperandWithVariable(&I, Operand.getOperandNo()))
    return false;
  if (const auto *Call = dyn_cast<CallBase>(&I))
    return Call->isArgOperand(&Operand) || canBeCalledThroughPointer(*Call);
  // Some processors multiply and divide variables by calling a library.
  return isa<LoadInst, StoreInst, GetElementPtrInst, ICmpInst, SelectInst, PHINode, ReturnInst>(
             I) ||
         (I.isBinaryOp() && !I.isIntDivRem() && I.getOpcode() != Instruction::Mul);
}

// Whether it is a local symbol that the linker may discard with its group, or is made of one.
bool isInGroup(const Value &Operand) {
  if (const auto *Symbol = dyn_cast<GlobalValue>(&Operand))
    return mayBeDiscarded(*Symbol);
  return isa<ConstantExpr, ConstantAggregate>(Operand) &&
         any_of(cast<User>(Operand).operand_values(), [](const Value *V) { return isInGroup(*V); });
}

// All that two functions must have in common, as numbers. Types, constants and attributes are
// unique in their context, so their addresses stand for them.
class Shape {
public:
  // Returns nothing if the function cannot be merged.
  static std::optional<Shape> of(Function &F) {
    Shape Found(F);
    for (const Argument &Parameter : F.args())
      Found.number(&Parameter);
    for (Instruction &I : withoutDebugInstructions(F))
      if (!Found.addInstruction(I))
        return std::nullopt;
    Found.Numbers.shrink_and_clear();
    return Found;
  }

  SimilarFunction Described;
  std::vector<uint64_t> Words;

private:
  explicit Shape(Function &F) : Described{&F, {}} {
    add(F.getFunctionType(), F.getCallingConv(), F.getAddressSpace(),
        withoutPromises(F.getAttributes(), F.getContext()).getRawPointer(),
        F.hasPersonalityFn() ? F.getPersonalityFn() : nullptr);
  }

  template <typename... Word> void add(Word... More) { (Words.push_back(uint64_t(More)), ...); }

  uint64_t number(const Value *V) { return Numbers.try_emplace(V, Numbers.size()).first->second; }

  bool addInstruction(Instruction &I) {
    if (&I == &*I.getParent()->instructionsWithoutDebug().begin())
      add(number(I.getParent()));
    add(number(&I), I.getOpcode(), I.getType(), I.getNumOperands());
    for (Use &Operand : I.operands()) {
      if (isInGroup(*Operand) || isa<BlockAddress>(Operand))
        return false;
      if (isa<Argument, Instruction, BasicBlock>(Operand)) {
        add(0, number(Operand));
      } else if (canBecomeParameter(Operand)) {
        add(1, Operand->getType());
        Described.Constants.push_back(&Operand);
      } else {
        add(2, Operand.get());
      }
    }
    return addDetails(I);
  }

  // Returns false for an instruction of which it does not know all details.
  bool addDetails(const Instruction &I) {
    if (const auto *Call = dyn_cast<CallBase>(&I)) {
      add(Call->getFunctionType(), Call->getCallingConv(),
          withoutPromises(Call->getAttributes(), I.getContext()).getRawPointer(),
          isa<CallInst>(I) && cast<CallInst>(I).isNoTailCall());
      return !Call->hasOperandBundles() && !Call->isMustTailCall() && !Call->cannotMerge() &&
             !isa<CallBrInst>(I);
    }
    if (const auto *Load = dyn_cast<LoadInst>(&I)) {
      add(Load->isVolatile(), Load->getAlign().value(), Load->getOrdering(),
          Load->getSyncScopeID());
    } else if (const auto *Store = dyn_cast<StoreInst>(&I)) {
      add(Store->isVolatile(), Store->getAlign().value(), Store->getOrdering(),
          Store->getSyncScopeID());
    } else if (const auto *Update = dyn_cast<AtomicRMWInst>(&I)) {
      add(Update->isVolatile(), Update->getAlign().value(), Update->getOrdering(),
          Update->getSyncScopeID(), Update->getOperation());
    } else if (const auto *Fence = dyn_cast<FenceInst>(&I)) {
      add(Fence->getOrdering(), Fence->getSyncScopeID());
    } else if (const auto *Slot = dyn_cast<AllocaInst>(&I)) {
      const TypeSize Size =
          I.getModule()->getDataLayout().getTypeAllocSize(Slot->getAllocatedType());
      add(Size.getKnownMinValue(), Size.isScalable(), Slot->getAlign().value());
    } else if (const auto *Element = dyn_cast<GetElementPtrInst>(&I)) {
      add(Element->getSourceElementType());
    } else if (const auto *Compare = dyn_cast<CmpInst>(&I)) {
      add(Compare->getPredicate());
    } else if (const auto *Phi = dyn_cast<PHINode>(&I)) {
      for (const BasicBlock *From : Phi->blocks())
        add(number(From));
    } else if (const auto *Choice = dyn_cast<SwitchInst>(&I)) {
      for (const auto &Case : Choice->cases())
        add(Case.getCaseValue());
    } else if (const auto *Extract = dyn_cast<ExtractValueInst>(&I)) {
      add(Extract->getNumIndices());
      append_range(Words, Extract->indices());
    } else if (const auto *Insert = dyn_cast<InsertValueInst>(&I)) {
      add(Insert->getNumIndices());
      append_range(Words, Insert->indices());
    } else if (const auto *Pad = dyn_cast<LandingPadInst>(&I)) {
      add(Pad->isCleanup());
    } else {
      return I.isBinaryOp() || I.isUnaryOp() || I.isCast() ||
             isa<BranchInst, ReturnInst, UnreachableInst, ResumeInst, SelectInst, FreezeInst,
                 InsertElementInst, ExtractElementInst>(I);
    }
    return true;
  }

  DenseMap<const Value *, uint64_t> Numbers;
};

} // namespace

std::vector<std::vector<SimilarFunction>> findSimilarFunctions(ArrayRef<Function *> All) {
  // Most functions differ from all others in their opcodes, which is quick to find out.
  MapVector<uint64_t, SmallVector<Function *, 1>> ByOpcodes;
  for (Function *F : All) {
    StableHash Hash;
    for (const Instruction &I : withoutDebugInstructions(*F))
      Hash << I.getOpcode();
    ByOpcodes[Hash.Value >> 1].push_back(F);
  }
  std::vector<std::vector<SimilarFunction>> Groups;
  for (const auto &[Hash, Alike] : ByOpcodes) {
    std::map<std::vector<uint64_t>, size_t> GroupOf;
    for (Function *F : Alike) {
      if (std::optional<Shape> Found = Alike.size() > 1 ? Shape::of(*F) : std::nullopt) {
        const auto [Entry, IsNew] = GroupOf.try_emplace(std::move(Found->Words), Groups.size());
        if (IsNew)
          Groups.emplace_back();
        Groups[Entry->second].push_back(std::move(Found->Described));
      }
    }
  }
  erase_if(Groups, [](const auto &Group) { return Group.size() < 2; });
  return Groups;
}

} // namespace rlopt::functions
