#include "InlineFeatures.h"

#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;
using namespace rlopt;

namespace {

const std::vector<TensorSpec> &llvmFeatureSpecs() {
#if LLVM_VERSION_MAJOR >= 22
  return MLInlineAdvisor::getInitialFeatureMap();
#else
  return FeatureMap;
#endif
}

// Counting every use at every site would be quadratic in a popular callee's sites.
constexpr int64_t MaxUses = 64;
// The same goes for the calls of a large caller.
constexpr int64_t MaxCalls = 4;

// The standard library's templates are likely to be instantiated by other modules too.
bool isInStd(const Function &F) {
  StringRef Name = F.getName();
  if (!Name.consume_front("_Z"))
    return false;
  Name = Name.ltrim("ZNKRO");
  return Name.starts_with("S") || Name.starts_with("9__gnu_cxx");
}

bool isRealCall(const Instruction &I) {
  return isa<CallBase>(I) && (!isa<IntrinsicInst>(I) || isa<MemIntrinsic>(I));
}

bool isDestructor(const Function &F) {
  const StringRef End = F.getName().take_back(4);
  return End == "D0Ev" || End == "D1Ev" || End == "D2Ev";
}

int64_t firstCalls(const Function &Caller) {
  int64_t Calls = 0;
  for (const Instruction &I : instructions(Caller))
    if (isRealCall(I) && ++Calls == MaxCalls)
      break;
  return Calls;
}

void describeBody(const Function &Callee, SiteFeatures &V) {
  for (const Instruction &I : instructions(Callee)) {
    if (const auto *Intrinsic = dyn_cast<IntrinsicInst>(&I))
      if (Intrinsic->isAssumeLikeIntrinsic())
        continue;
    ++V.callee_instructions;
    V.callee_calls += isRealCall(I);
    for (const Use &Operand : I.operands())
      V.callee_global_references += isa<GlobalVariable, ConstantExpr>(Operand);
    V.callee_invokes += isa<InvokeInst>(I);
    V.callee_landing_pads += I.isEHPad();
    V.callee_memory_accesses += isa<LoadInst, StoreInst>(I);
    V.callee_allocas += isa<AllocaInst>(I);
  }
}

void describeUses(const Function &Callee, const Function &Caller, SiteFeatures &V) {
  if (Callee.hasNUsesOrMore(MaxUses)) {
    V.callee_sites = MaxUses;
    return;
  }
  for (const Use &U : Callee.uses()) {
    const auto *Call = dyn_cast<CallBase>(U.getUser());
    if (!Call || !Call->isCallee(&U)) {
      V.callee_address_taken = 1;
      continue;
    }
    ++V.callee_sites;
    V.callee_invoked_sites += isa<InvokeInst>(Call);
    V.callee_sites_in_caller += Call->getCaller() == &Caller;
    V.callee_sites_in_linkonce += Call->getCaller()->hasLinkOnceLinkage();
  }
}

void describeSite(const CallBase &Site, SiteFeatures &V) {
  const BasicBlock &Block = *Site.getParent();
  V.site_is_invoke = isa<InvokeInst>(Site);
  V.site_in_cleanup = Block.isEHPad() || isa<ResumeInst>(Block.getTerminator());
  V.site_before_return = isa_and_present<ReturnInst>(Site.getNextNode());
  V.site_result_unused = !Site.getType()->isVoidTy() && Site.use_empty();
  for (const Use &Argument : Site.args())
    V.site_alloca_arguments += isa<AllocaInst>(Argument->stripInBoundsConstantOffsets());
}

} // namespace

const std::vector<TensorSpec> &rlopt::featureSpecs() {
  static const std::vector<TensorSpec> Specs = [] {
    std::vector<TensorSpec> All = llvmFeatureSpecs();
#define APPEND(Name) All.push_back(TensorSpec::createSpec<int64_t>(#Name, {1}));
    RLOPT_INLINE_FEATURES(APPEND)
#undef APPEND
    return All;
  }();
  return Specs;
}

void SiteFeatures::store(MLModelRunner &Runner) const {
  size_t Index = llvmFeatureSpecs().size();
#define STORE(Name) *Runner.getTensor<int64_t>(Index++) = Name;
  RLOPT_INLINE_FEATURES(STORE)
#undef STORE
}

SiteFeatures FeatureExtractor::extract(const CallBase &Site, bool Default,
                                       int64_t CallerInstructions) {
  const Function &Caller = *Site.getCaller(), &Callee = *Site.getCalledFunction();
  const History Past = Histories.lookup(Callee.getName());
  std::optional<int64_t> &FirstInstructions = Histories[Caller.getName()].Instructions;
  FirstInstructions = FirstInstructions.value_or(CallerInstructions);
  SiteFeatures V;
  V.inlining_default = Default;
  V.callee_is_local = Callee.hasLocalLinkage();
  V.callee_is_linkonce = Callee.hasLinkOnceLinkage();
  V.callee_in_std = isInStd(Callee);
  V.callee_is_destructor = isDestructor(Callee);
  // A local name may hold a hash of the source's path.
  V.callee_name_length = Callee.hasLinkOnceLinkage() ? Callee.getName().size() : 0;
  V.callee_inline_hint = Callee.hasFnAttribute(Attribute::InlineHint);
  V.callee_may_throw = !Callee.doesNotThrow();
  V.callee_has_unwind_entry = Callee.needsUnwindTableEntry();
  V.callee_arguments = Callee.arg_size();
  V.callee_times_inlined = Past.Inlined;
  V.callee_times_refused = Past.Refused;
  V.caller_is_local = Caller.hasLocalLinkage();
  V.caller_is_linkonce = Caller.hasLinkOnceLinkage();
  V.caller_in_std = isInStd(Caller);
  V.caller_instructions = CallerInstructions;
  V.caller_growth = CallerInstructions - *FirstInstructions;
  V.caller_calls = firstCalls(Caller);
  V.caller_has_personality = Caller.hasPersonalityFn();
  describeBody(Callee, V);
  describeUses(Callee, Caller, V);
  describeSite(Site, V);
  return V;
}

void FeatureExtractor::noteDecision(const Function &Callee, bool Inline) {
  History &Past = Histories[Callee.getName()];
  ++(Inline ? Past.Inlined : Past.Refused);
}
