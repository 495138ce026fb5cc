#include "inlining/Features.h"
#include "compat/MLInlineAdvisor.h"
#include "inlining/Protocol.gen.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace rlopt::inlining {
namespace {

#define RLOPT_NAME(Name) #Name,
constexpr std::string_view FeatureNames[] = {RLOPT_INLINE_FEATURES(RLOPT_NAME)};
#undef RLOPT_NAME

constexpr bool isFeature(std::string_view Name) {
  for (std::string_view Feature : FeatureNames)
    if (Feature == Name)
      return true;
  return false;
}

static_assert(FeatureNames[0] == protocol::DefaultFeature &&
                  isFeature(protocol::CalleeIsLinkonceFeature) &&
                  isFeature(protocol::CalleeInstructionsFeature),
              "the Rust code asks for these features by name");

// A callee's uses and a caller's calls are counted only up to these limits. Counting all of them at
// every site would take quadratic time.
constexpr int64_t MaxUses = 64;
constexpr int64_t MaxCalls = 4;

// Whether the mangled name is in the namespace std or __gnu_cxx. The standard library's templates
// are likely to be instantiated by other modules too.
bool isInStd(const Function &F) {
  StringRef Name = F.getName();
  if (!Name.consume_front("_Z"))
    return false;
  Name = Name.ltrim("ZNKRO");
  return Name.starts_with("S") || Name.starts_with("9__gnu_cxx");
}

// Most intrinsics become plain instructions, but those like memcpy may become calls.
bool isRealCall(const Instruction &I) {
  return isa<CallBase>(I) && (!isa<IntrinsicInst>(I) || isa<MemIntrinsic>(I));
}

bool isDestructor(const Function &F) {
  const StringRef End = F.getName().take_back(4);
  return End == "D0Ev" || End == "D1Ev" || End == "D2Ev";
}

int64_t countCalls(const Function &Caller) {
  int64_t Calls = 0;
  for (const Instruction &I : instructions(Caller))
    if (isRealCall(I) && ++Calls == MaxCalls)
      break;
  return Calls;
}

void describeBody(const Function &Callee, SiteFeatures &F) {
  for (const Instruction &I : instructions(Callee)) {
    if (const auto *Intrinsic = dyn_cast<IntrinsicInst>(&I))
      if (Intrinsic->isAssumeLikeIntrinsic())
        continue;
    ++F.callee_instructions;
    F.callee_calls += isRealCall(I);
    for (const Use &Operand : I.operands())
      F.callee_global_references += isa<GlobalVariable, ConstantExpr>(Operand);
    F.callee_invokes += isa<InvokeInst>(I);
    F.callee_landing_pads += I.isEHPad();
    F.callee_memory_accesses += isa<LoadInst, StoreInst>(I);
    F.callee_allocas += isa<AllocaInst>(I);
  }
}

void describeUses(const Function &Callee, const Function &Caller, SiteFeatures &F) {
  if (Callee.hasNUsesOrMore(MaxUses)) {
    F.callee_sites = MaxUses;
    return;
  }
  for (const Use &U : Callee.uses()) {
    const auto *Call = dyn_cast<CallBase>(U.getUser());
    if (!Call || !Call->isCallee(&U)) {
      F.callee_address_taken = 1;
      continue;
    }
    ++F.callee_sites;
    F.callee_invoked_sites += isa<InvokeInst>(Call);
    F.callee_sites_in_caller += Call->getCaller() == &Caller;
    F.callee_sites_in_linkonce += Call->getCaller()->hasLinkOnceLinkage();
  }
}

void describeSite(const CallBase &Site, SiteFeatures &F) {
  const BasicBlock &Block = *Site.getParent();
  F.site_is_invoke = isa<InvokeInst>(Site);
  F.site_in_cleanup = Block.isEHPad() || isa<ResumeInst>(Block.getTerminator());
  F.site_before_return = isa_and_present<ReturnInst>(Site.getNextNode());
  F.site_result_unused = !Site.getType()->isVoidTy() && Site.use_empty();
  for (const Use &Argument : Site.args())
    F.site_alloca_arguments += isa<AllocaInst>(Argument->stripInBoundsConstantOffsets());
}

} // namespace

const std::vector<TensorSpec> &featureTensors() {
  static const std::vector<TensorSpec> Specs = [] {
    std::vector<TensorSpec> All = compat::llvmInlineFeatures();
    for (std::string_view Name : FeatureNames)
      All.push_back(TensorSpec::createSpec<int64_t>(std::string(Name), {1}));
    return All;
  }();
  return Specs;
}

void SiteFeatures::store(MLModelRunner &Runner) const {
  size_t Index = compat::llvmInlineFeatures().size();
#define RLOPT_STORE(Name) *Runner.getTensor<int64_t>(Index++) = Name;
  RLOPT_INLINE_FEATURES(RLOPT_STORE)
#undef RLOPT_STORE
}

SiteFeatures FeatureExtractor::extract(const CallBase &Site, bool HeuristicInlines,
                                       int64_t CallerInstructions) {
  const Function &Caller = *Site.getCaller();
  const Function &Callee = *Site.getCalledFunction();
  const History Past = Histories.lookup(Callee.getName());
  std::optional<int64_t> &InitialInstructions = Histories[Caller.getName()].InitialInstructions;
  InitialInstructions = InitialInstructions.value_or(CallerInstructions);

  SiteFeatures F;
  F.inlining_default = HeuristicInlines;
  F.callee_is_local = Callee.hasLocalLinkage();
  F.callee_is_linkonce = Callee.hasLinkOnceLinkage();
  F.callee_in_std = isInStd(Callee);
  F.callee_is_destructor = isDestructor(Callee);
  // The name of a local function may hold a hash of the source's path, so its length is not used.
  F.callee_name_length = Callee.hasLinkOnceLinkage() ? Callee.getName().size() : 0;
  F.callee_inline_hint = Callee.hasFnAttribute(Attribute::InlineHint);
  F.callee_may_throw = !Callee.doesNotThrow();
  F.callee_has_unwind_entry = Callee.needsUnwindTableEntry();
  F.callee_arguments = Callee.arg_size();
  F.callee_times_inlined = Past.TimesInlined;
  F.callee_times_refused = Past.TimesKept;
  F.caller_is_local = Caller.hasLocalLinkage();
  F.caller_is_linkonce = Caller.hasLinkOnceLinkage();
  F.caller_in_std = isInStd(Caller);
  F.caller_instructions = CallerInstructions;
  F.caller_growth = CallerInstructions - *InitialInstructions;
  F.caller_calls = countCalls(Caller);
  F.caller_has_personality = Caller.hasPersonalityFn();
  describeBody(Callee, F);
  describeUses(Callee, Caller, F);
  describeSite(Site, F);
  return F;
}

void FeatureExtractor::noteDecision(const Function &Callee, bool Inline) {
  History &Past = Histories[Callee.getName()];
  ++(Inline ? Past.TimesInlined : Past.TimesKept);
}

} // namespace rlopt::inlining
