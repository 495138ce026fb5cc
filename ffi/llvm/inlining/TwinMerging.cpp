#include "inlining/TwinMerging.h"
#include "core/Targets.h"
#include "core/Thunks.h"
#include "inlining/Protocol.gen.h"
#include "inlining/Twins.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"
#include "llvm/Transforms/Utils/FunctionComparator.h"

#include <unordered_map>

using namespace llvm;

namespace rlopt::inlining {
namespace {

// Twins that differ in what the hash leaves out are compared with at most this many others.
constexpr size_t MaxVariants = 8;

// The kinds of metadata that only promise something to the optimizer, and so may be dropped.
constexpr unsigned Promises[] = {
    LLVMContext::MD_tbaa,          LLVMContext::MD_tbaa_struct,
    LLVMContext::MD_alias_scope,   LLVMContext::MD_noalias,
    LLVMContext::MD_range,         LLVMContext::MD_nonnull,
    LLVMContext::MD_noundef,       LLVMContext::MD_dereferenceable,
    LLVMContext::MD_align,         LLVMContext::MD_dereferenceable_or_null,
    LLVMContext::MD_invariant_load};

// Whether a call of the function reaches this very body, whatever is linked or loaded later.
bool hasFinalBody(const Function &F) {
  // A local function in the group of a global symbol is dropped if another object has that group.
  const GlobalValue *Leader =
      F.hasComdat() ? F.getParent()->getNamedValue(F.getComdat()->getName()) : nullptr;
  const bool MayBeDiscarded = F.hasLocalLinkage() && Leader && !Leader->hasLocalLinkage();
  return F.isDSOLocal() && !F.isInterposable() && !F.isDeclarationForLinker() && !MayBeDiscarded;
}

bool canMerge(const Function &F, const FragileCode &Fragile) {
  return F.hasName() && hasFinalBody(F) && !Fragile.contains(F) && hasMergeableBody(F) &&
         !F.hasPrefixData() && !F.hasPrologueData() && !F.hasPartition() && !F.hasOptNone();
}

// Drops what only one of two functions or calls says of the size and alignment behind a pointer.
template <typename Holder> void dropDifferingAttributes(Holder &A, Holder &B) {
  AttributeList OfA = A.getAttributes(), OfB = B.getAttributes();
  if (OfA == OfB)
    return;
  for (const unsigned Index : OfA.indexes()) {
    // The alignment of a function, or of an argument that is copied, is more than a promise.
    if (Index == AttributeList::FunctionIndex || OfA.hasAttributeAtIndex(Index, Attribute::ByVal) ||
        OfB.hasAttributeAtIndex(Index, Attribute::ByVal))
      continue;
    for (const auto Kind :
         {Attribute::Dereferenceable, Attribute::DereferenceableOrNull, Attribute::Alignment}) {
      if (OfA.getAttributeAtIndex(Index, Kind) != OfB.getAttributeAtIndex(Index, Kind)) {
        OfA = OfA.removeAttributeAtIndex(A.getContext(), Index, Kind);
        OfB = OfB.removeAttributeAtIndex(A.getContext(), Index, Kind);
      }
    }
  }
  A.setAttributes(OfA);
  B.setAttributes(OfB);
}

// Returns whether the metadata is the same afterwards, as far as it has a meaning.
bool dropDifferingMetadata(Instruction &A, Instruction &B) {
  for (const unsigned Kind : Promises) {
    if (A.getMetadata(Kind) != B.getMetadata(Kind)) {
      A.setMetadata(Kind, nullptr);
      B.setMetadata(Kind, nullptr);
    }
  }
  SmallVector<std::pair<unsigned, MDNode *>> OfA, OfB;
  A.getAllMetadataOtherThanDebugLoc(OfA);
  B.getAllMetadataOtherThanDebugLoc(OfB);
  // Debug information must not change the code, and each loop has a node of its own.
  auto IsIgnored = [](const auto &Entry) {
    return Entry.first == LLVMContext::MD_DIAssignID || Entry.first == LLVMContext::MD_loop;
  };
  erase_if(OfA, IsIgnored);
  erase_if(OfB, IsIgnored);
  auto MustEnd = [](const Instruction &I) {
    return findOptionMDForLoopID(I.getMetadata(LLVMContext::MD_loop), "llvm.loop.mustprogress");
  };
  return OfA == OfB && MustEnd(A) == MustEnd(B);
}

// Whether one function can stand in for the other. Instances of a template differ in what they
// promise about their types, so both lose those promises first.
bool makeEqual(Function &A, Function &B) {
  auto Personality = [](Function &F) {
    return F.hasPersonalityFn() ? F.getPersonalityFn() : nullptr;
  };
  // A call of a function with debug information needs a location, which other calls may lack.
  if (A.getFunctionType() != B.getFunctionType() || Personality(A) != Personality(B) ||
      A.getAlign() != B.getAlign() || !A.getSubprogram() != !B.getSubprogram() ||
      A.getAttributes().getFnAttrs() != B.getAttributes().getFnAttrs())
    return false;
  dropDifferingAttributes(A, B);
  for (auto [InA, InB] : zip(withoutDebugInstructions(A), withoutDebugInstructions(B))) {
    if (InA.getOpcode() != InB.getOpcode() || !dropDifferingMetadata(InA, InB))
      return false;
    if (auto *Call = dyn_cast<CallBase>(&InA))
      dropDifferingAttributes(*Call, cast<CallBase>(InB));
  }
  GlobalNumberState Numbers;
  return FunctionComparator(&A, &B, &Numbers).compare() == 0;
}

// Whether the use is an entry in a table of virtual functions.
bool isInVirtualTable(const Use &U) {
  const User *Holder = U.getUser();
  while (isa<ConstantAggregate>(Holder) && Holder->hasOneUse())
    Holder = Holder->user_back();
  return isa<GlobalVariable>(Holder) && Holder->getName().starts_with("_ZTV");
}

// Whether a plain call can pass on all that the function was called with.
bool canForward(const Function &F) {
  return !F.isVarArg() && is_contained({CallingConv::C, CallingConv::Fast}, F.getCallingConv()) &&
         none_of(F.args(), [](const Argument &A) { return A.hasPassPointeeByValueCopyAttr(); });
}

void redirect(Function &From, Function &To) {
  const bool HasNoIdentity = From.hasLocalLinkage() && From.hasGlobalUnnamedAddr();
  From.replaceUsesWithIf(&To, [&](Use &U) {
    const auto *Call = dyn_cast<CallBase>(U.getUser());
    return Call ? Call->isCallee(&U) : HasNoIdentity && isInVirtualTable(U);
  });
  // If the function has to stay, the linker can still fold it, unless it has an exception table.
  if (From.hasPersonalityFn() && canForward(From) &&
      any_of(From, [](const BasicBlock &Block) { return Block.isEHPad(); }))
    replaceBodyWithCall(From, To);
}

struct ThinMergingPass : PassInfoMixin<ThinMergingPass> {
  PreservedAnalyses run(Module &M, ModuleAnalysisManager &MAM) {
    if (isTargetLeftToLLVM(M))
      return PreservedAnalyses::all();
    auto &FAM = MAM.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager();
    mergeTwins(M, FragileCode(findHazards(M, FAM, /*HasImports=*/true)));
    MAM.invalidate(M, PreservedAnalyses::none());
    // The calls in a twin that is no longer used must not count as uses of its callees.
    GlobalDCEPass().run(M, MAM);
    return PreservedAnalyses::none();
  }
};

} // namespace

void mergeTwins(Module &M, const FragileCode &Fragile) {
  const Twins Candidates(M);
  std::unordered_map<uint64_t, SmallVector<Function *, 1>> Kept;
  // Callers become equal once their callees are merged, so the callees go first.
  for (Function *F : bottomUpOrder(M)) {
    if (Candidates.of(*F).Count == 1 || !canMerge(*F, Fragile))
      continue;
    auto &Variants = Kept[Candidates.of(*F).Id];
    const auto Equal = find_if(Variants, [&](Function *Other) { return makeEqual(*Other, *F); });
    if (Equal != Variants.end())
      redirect(*F, **Equal);
    else if (Variants.size() < MaxVariants)
      Variants.push_back(F);
  }
}

void mergeTwinsInThinLTO(PassBuilder &PB) {
  // Before LLVM 20 this extension point is not told the phase, and nothing is merged.
  PB.registerPipelineEarlySimplificationEPCallback(
      [](ModulePassManager &MPM, OptimizationLevel Level, auto... Phase) {
        const bool IsInLink = ((Phase == ThinOrFullLTOPhase::ThinLTOPostLink) || ...);
        if (IsInLink && Level != OptimizationLevel::O0 && !options::KeepInliner)
          MPM.addPass(ThinMergingPass());
      });
}

} // namespace rlopt::inlining
