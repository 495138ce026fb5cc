#include "inlining/Hazards.h"
#include "inlining/FoldableValues.h"
#include "inlining/MangledName.h"
#include "inlining/References.h"

#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/CallGraph.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Analysis/PostDominators.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace rlopt::inlining {
namespace {

// Whether an operand of inline assembly must be a constant, on one target or another.
bool needsConstant(const InlineAsm::ConstraintInfo &Operand) {
  return !Operand.isIndirect && all_of(Operand.Codes, [](StringRef Code) {
    return Code == "Ws" || (Code.size() == 1 && StringRef("eijnsEFIJKLMNOPSYZ").contains(Code));
  });
}

bool awaitsConstantOperand(const CallBase &Call, const InlineAsm &Assembly) {
  unsigned Index = 0;
  for (const InlineAsm::ConstraintInfo &Operand : Assembly.ParseConstraints())
    if (Operand.hasArg() && !isa<Constant>(Call.getArgOperand(Index++)) && needsConstant(Operand))
      return true;
  return false;
}

// Whether the assembly defines a name, which a second copy of it would define again. A label that
// is a number, or that has an operand in its name, may be repeated.
bool definesName(StringRef Text) {
  while (!Text.empty()) {
    const StringRef Statement = Text.take_until([](char C) { return C == '\n' || C == ';'; });
    Text = Text.substr(Statement.size() + 1);
    const StringRef Start = Statement.ltrim();
    const StringRef Word =
        Start.take_while([](char C) { return isAlnum(C) || C == '_' || C == '.'; });
    if (Word == ".macro" || Word == ".equiv")
      return true;
    if (!Word.empty() && !isDigit(Word[0]) &&
        Start.drop_front(Word.size()).ltrim().starts_with(":"))
      return true;
  }
  return false;
}

bool isMangled(const GlobalValue &Symbol) { return Symbol.getName().starts_with("_Z"); }

bool isTemplate(const Function &F) {
  return isMangled(F) && StringRef(demangle(F.getName().str())).contains('<');
}

bool looksAtItsFrame(Intrinsic::ID Id) {
  return Id == Intrinsic::returnaddress || Id == Intrinsic::addressofreturnaddress ||
         Id == Intrinsic::frameaddress;
}

// Returns the section that the source has asked for. clang chooses some by itself.
StringRef chosenSection(const Function &F) {
  const StringRef Name = F.hasSection()
                             ? F.getSection()
                             : F.getFnAttribute("implicit-section-name").getValueAsString();
  return Name == ".text.startup" || Name.contains("__StaticInit") ? "" : Name;
}

// Returns the bytes of the stack that a function's variables and outgoing copies take.
uint64_t ownStackBytes(const Function &F) {
  const DataLayout &Layout = F.getParent()->getDataLayout();
  uint64_t Bytes = 0;
  for (const Instruction &I : instructions(F)) {
    if (const auto *Slot = dyn_cast<AllocaInst>(&I)) {
      if (const std::optional<TypeSize> Size = Slot->getAllocationSize(Layout))
        Bytes += Size->getKnownMinValue() + Slot->getAlign().value() - 1;
    } else if (const auto *Call = dyn_cast<CallBase>(&I)) {
      for (unsigned Index = 0; Index < Call->arg_size(); ++Index)
        if (Call->isByValArgument(Index))
          Bytes += Layout.getTypeAllocSize(Call->getParamByValType(Index)).getKnownMinValue();
    }
  }
  return Bytes;
}

class HazardFinder {
public:
  HazardFinder(Module &M, FunctionAnalysisManager &FAM, bool HasImports)
      : M(M), FAM(FAM), HasImports(HasImports), Foldable(M) {}

  Hazards find() {
    for (const Function &F : M) {
      if (F.hasFnAttribute("dontcall-error") || F.hasFnAttribute("dontcall-warn"))
        add(Found.ForbiddenCallees, F, "must not be called");
      else if (hasOnlyThisBody(F))
        add(isTemplate(F) ? Found.ExternTemplates : Found.Symbols, F,
            "may have no other definition");
      else if (any_of(instructions(F), [&](const Instruction &I) { return isHazard(I); }))
        add(Found.Symbols, F, "has an operation that depends on being inlined");
    }
    findGuardedSymbols();
    findSections();
    findLargeFrames();
    return std::move(Found);
  }

private:
  // Also emits a remark, so that a user can learn why the policy was not asked.
  static void add(SmallVectorImpl<const GlobalValue *> &List, const GlobalValue &Symbol,
                  StringRef Why) {
    List.push_back(&Symbol);
    const Function *Place = Symbol.isDeclaration() ? nullptr : dyn_cast<Function>(&Symbol);
    for (auto User = Symbol.user_begin(); !Place && User != Symbol.user_end(); ++User)
      if (const auto *I = dyn_cast<Instruction>(*User))
        Place = I->getFunction();
    if (!Place)
      return;
    OptimizationRemarkEmitter(Place, /*BFI=*/nullptr).emit([&] {
      return OptimizationRemarkAnalysis("inline", "Hazard", Place->getSubprogram(), &Place->front())
             << "inlining around '" << ore::NV("Symbol", Symbol.getName())
             << "' is left to LLVM, because it " << Why;
    });
  }

  // Whether a symbol belongs to a library that every program of its language links with.
  bool surelyExists(const GlobalValue &Symbol) const {
    const StringRef Name = Symbol.getName();
    const bool IsRust = Name.starts_with("_R") || Name.take_back(20).starts_with("17h");
    if (IsRust || Name.starts_with("__cxa_") || isInStd(Name) ||
        is_contained({"stdin", "stdout", "stderr", "_impure_ptr", "__assert_fail", "__assert_func"},
                     Name))
      return true;
    const auto *F = dyn_cast<Function>(&Symbol);
    if (!F)
      return false;
    LibFunc Known;
    const auto &Library = FAM.getResult<TargetLibraryAnalysis>(const_cast<Function &>(*F));
    return F->isIntrinsic() || (Library.getLibFunc(*F, Known) && Library.has(Known));
  }

  // A C99 inline function or an extern template is not compiled here, and perhaps nowhere else.
  bool hasOnlyThisBody(const Function &F) const {
    if (!F.hasAvailableExternallyLinkage() || surelyExists(F))
      return false;
    // ThinLTO's copies have the same linkage. A C99 inline function is told from them by its name.
    return !HasImports || (F.hasFnAttribute(Attribute::InlineHint) && !isMangled(F) &&
                           !F.getName().contains(".llvm."));
  }

  bool isHazard(const Instruction &I) const {
    if (const auto *Call = dyn_cast<CallBase>(&I)) {
      if (const auto *Assembly = dyn_cast<InlineAsm>(Call->getCalledOperand()))
        return awaitsConstantOperand(*Call, *Assembly) || definesName(Assembly->getAsmString());
      if (looksAtItsFrame(Call->getIntrinsicID()))
        return true;
    }
    return needsLibraryUnlessFolded(I);
  }

  bool foldsOnlyLater(const Value *V) const { return !isa<Constant>(V) && Foldable.contains(V); }

  // Kernels and firmware are often linked without the routines for wide division, floating point
  // and memory. They rely on such operations having constant operands after inlining.
  bool needsLibraryUnlessFolded(const Instruction &I) const {
    const Function &F = *I.getFunction();
    if (I.isIntDivRem())
      return I.getType()->getScalarSizeInBits() > M.getDataLayout().getPointerSizeInBits() &&
             foldsOnlyLater(I.getOperand(1));
    if (const auto *Memory = dyn_cast<MemIntrinsic>(&I))
      return foldsOnlyLater(Memory->getLength()) && F.hasFnAttribute("no-builtins");
    const bool UsesFloats = isa<BinaryOperator, CastInst, FCmpInst>(I) &&
                            I.getOperand(0)->getType()->isFloatingPointTy();
    if (!UsesFloats || !Foldable.contains(&I))
      return false;
    return F.getFnAttribute("use-soft-float").getValueAsBool() || F.hasFnAttribute("no-builtins") ||
           F.getFnAttribute("target-features").getValueAsString().contains("-sse2");
  }

  // A check without the attribute `error` refers to a symbol that nobody defines, and so fails the
  // link unless it is folded away. Such a symbol is used only behind branches that may fold.
  void findGuardedSymbols() {
    ConstantWorklist Live;
    for (const GlobalValue &G : M.global_values())
      if (!G.isDeclaration() && !G.isDiscardableIfUnused())
        Live.add(G);
    // The module that a function was imported from compiles all of it, whatever its callers here.
    for (const Function &F : M)
      if (HasImports && F.hasAvailableExternallyLinkage() && !hasOnlyThisBody(F))
        for (const Instruction &I : instructions(F))
          Live.addOperands(I);
    while (const Constant *C = Live.next()) {
      Live.addOperands(*C);
      if (const auto *F = dyn_cast<Function>(C); F && !F->isDeclaration())
        addUnguardedReferences(*F, Live);
    }
    for (const GlobalValue &G : M.global_values()) {
      if (!G.isDeclaration() || G.use_empty())
        continue;
      // Some checks give the symbol a message for its name, to have the linker print that.
      if (G.getName().contains(' ') || (!Live.contains(G) && couldBeCheck(G) && !surelyExists(G)))
        add(Found.Symbols, G, "may be undefined, and is used only where constants decide");
    }
  }

  // Much ordinary code is reached only through branches on constants, and is defined all the same.
  bool couldBeCheck(const GlobalValue &Symbol) const {
    // A check has no use for the attributes `const` and `pure`, which `errno` and `tolower` have.
    if (const auto *F = dyn_cast<Function>(&Symbol); F && F->onlyReadsMemory())
      return false;
    // In C++, a check passes no object and no data, but at most a message or the wrong constant.
    return all_of(Symbol.users(), [&](const User *U) {
      const auto *Call = dyn_cast<CallBase>(U);
      if (!Call || Call->getCalledOperand() != &Symbol)
        return !isMangled(Symbol);
      if (isMangled(Symbol))
        return all_of(Call->args(), [](const Use &Passed) { return isa<Constant>(Passed); });
      return !isMangled(*Call->getCaller()) ||
             all_of(Call->args(), [&](const Use &Passed) { return Foldable.contains(Passed); });
    });
  }

  // Adds what the blocks refer to that remain however the function's foldable branches go.
  void addUnguardedReferences(const Function &F, ConstantWorklist &Live) const {
    std::optional<PostDominatorTree> Joins;
    SmallSetVector<const BasicBlock *, 16> Blocks;
    Blocks.insert(&F.getEntryBlock());
    for (size_t Index = 0; Index < Blocks.size(); ++Index) {
      const BasicBlock *Block = Blocks[Index];
      for (const Instruction &I : *Block)
        Live.addOperands(I);
      const Instruction *End = Block->getTerminator();
      if (!isa<BranchInst, SwitchInst>(End) || !Foldable.contains(End->getOperand(0))) {
        Blocks.insert(succ_begin(Block), succ_end(Block));
        continue;
      }
      if (!Joins)
        Joins.emplace(const_cast<Function &>(F));
      if (const BasicBlock *Join = Joins->getNode(Block)->getIDom()->getBlock())
        Blocks.insert(Join);
    }
  }

  // Code moves into the section of the function that it is inlined into. That matters if one
  // section is freed after booting, or runs from RAM while the flash is being written.
  void findSections() {
    StringSet<> Sections;
    for (const Function &F : M)
      if (!F.isDeclaration())
        Sections.insert(chosenSection(F));
    for (const Function &F : M)
      if (Sections.size() > 1 && !F.isDeclaration() && !chosenSection(F).empty())
        add(Found.Symbols, F, "has a section of its own");
  }

  // Finds the functions whose frames could come near the limit of -Wframe-larger-than. Callees that
  // are inlined one after another mostly share their slots, so the deepest chain of calls counts.
  void findLargeFrames() {
    constexpr const char *LimitAttribute = "warn-stack-size";
    // Twice the variables and this many bytes leave room for spills, and for slots that go
    // unshared.
    constexpr uint64_t SpillBytes = 256;
    if (none_of(M, [](const Function &F) { return F.hasFnAttribute(LimitAttribute); }))
      return;

    const CallGraph Calls(M);
    DenseMap<const Function *, uint64_t> BytesIfInlined;
    for (auto Component = scc_begin(&Calls); !Component.isAtEnd(); ++Component) {
      SmallVector<const Function *> Members;
      uint64_t Own = 0, Deepest = 0;
      for (const CallGraphNode *Member : *Component) {
        const Function *F = Member->getFunction();
        if (!F || F->isDeclaration())
          continue;
        Members.push_back(F);
        Own += ownStackBytes(*F);
        for (const CallGraphNode::CallRecord &Call : *Member)
          Deepest = std::max(Deepest, BytesIfInlined.lookup(Call.second->getFunction()));
      }
      for (const Function *F : Members) {
        if (!F->hasFnAttribute(Attribute::NoInline))
          BytesIfInlined[F] = Own + Deepest;
        const uint64_t Limit = F->getFnAttributeAsParsedInteger(LimitAttribute, UINT64_MAX);
        if (2 * (Own + Deepest) + SpillBytes > Limit)
          add(Found.Symbols, *F, "could reach the limit on its stack frame");
      }
    }
  }

  Module &M;
  FunctionAnalysisManager &FAM;
  const bool HasImports;
  const FoldableValues Foldable;
  Hazards Found;
};

} // namespace

Hazards findHazards(Module &M, FunctionAnalysisManager &FAM, bool HasImports) {
  return HazardFinder(M, FAM, HasImports).find();
}

} // namespace rlopt::inlining
