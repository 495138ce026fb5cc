#include "inlining/Features.h"
#include "core/CodeBytes.h"
#include "inlining/MangledName.h"
#include "inlining/Protocol.gen.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/InlineCost.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace rlopt::inlining {
namespace {

#define RLOPT_NAME(Name) #Name,
constexpr const char *ListedNames[] = {RLOPT_INLINE_FEATURES(RLOPT_NAME)};
#undef RLOPT_NAME

constexpr bool isFeature(std::string_view Name) {
  for (std::string_view Feature : ListedNames)
    if (Feature == Name)
      return true;
  return false;
}

static_assert(isFeature(protocol::DefaultFeature) && isFeature(protocol::CalleeIsLinkonceFeature) &&
                  isFeature(protocol::CalleeInstructionsFeature),
              "the Rust code asks for these features by name");

// A callee's uses and a caller's calls are counted only up to these limits. Counting all of them at
// every site would take quadratic time.
constexpr int64_t MaxUses = 64;
constexpr int64_t MaxCalls = 4;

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

int64_t stackBytes(const Function &F) {
  // Larger frames are all alike to a policy, and with this limit no sum of them overflows.
  constexpr uint64_t MaxSlotBytes = 1 << 20;
  int64_t Bytes = 0;
  for (const Instruction &I : F.getEntryBlock())
    if (const auto *Slot = dyn_cast<AllocaInst>(&I))
      if (const auto Size = Slot->getAllocationSize(F.getParent()->getDataLayout()))
        Bytes += std::min(Size->getKnownMinValue(), MaxSlotBytes);
  return Bytes;
}

void describeBody(const Function &Callee, SiteFeatures &F) {
  for (const Instruction &I : instructions(Callee)) {
    if (const auto *Intrinsic = dyn_cast<IntrinsicInst>(&I))
      if (Intrinsic->isAssumeLikeIntrinsic())
        continue;
    ++F.callee_instructions;
    F.callee_bytes += estimateBytes(I);
    F.callee_calls += isRealCall(I);
    for (const Use &Operand : I.operands())
      F.callee_global_references += isa<GlobalVariable, ConstantExpr>(Operand);
    F.callee_invokes += isa<InvokeInst>(I);
    F.callee_landing_pads += I.isEHPad();
    F.callee_memory_accesses += isa<LoadInst, StoreInst>(I);
    F.callee_allocas += isa<AllocaInst>(I);
    F.callee_returns += isa<ReturnInst>(I);
  }
  F.callee_stack_bytes = stackBytes(Callee);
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
  F.site_bytes = estimateBytes(Site);
  F.site_is_invoke = isa<InvokeInst>(Site);
  F.site_in_cleanup = Block.isEHPad() || isa<ResumeInst>(Block.getTerminator());
  F.site_before_return = isa_and_present<ReturnInst>(Site.getNextNode());
  F.site_result_unused = !Site.getType()->isVoidTy() && Site.use_empty();
  for (const Use &Argument : Site.args())
    F.site_alloca_arguments += isa<AllocaInst>(Argument->stripInBoundsConstantOffsets());
}

// Whether the callee is left out of the program once all its calls here are inlined.
bool canVanish(const SiteFeatures &F) {
  return !F.callee_address_taken && (F.callee_is_linkonce || F.callee_outside_users == 0);
}

int64_t bytesOfAllSites(const SiteFeatures &F) {
  // Besides its body, a function has an entry in the unwind table, and one that calls has a frame.
  const int64_t Frame = F.callee_calls ? 10 : 1;
  const int64_t UnwindEntry = F.callee_has_unwind_entry ? 28 + Frame : 0;
  return F.callee_sites * (F.callee_bytes - F.site_bytes) -
         (canVanish(F) ? F.callee_bytes + Frame + UnwindEntry : 0);
}

} // namespace

ArrayRef<const char *> featureNames() {
  static const auto Names = [] {
    SmallVector<const char *, 0> All;
    append_range(All, compat::InlineCostFeatureNames);
    append_range(All, ListedNames);
    return All;
  }();
  return Names;
}

FeatureValues SiteFeatures::values() const {
  FeatureValues Values(Costs.begin(), Costs.end());
  Values.resize(std::size(compat::InlineCostFeatureNames));
#define RLOPT_VALUE(Name) Name,
  Values.append({RLOPT_INLINE_FEATURES(RLOPT_VALUE)});
#undef RLOPT_VALUE
  return Values;
}

bool FeatureExtractor::addCosts(CallBase &Site, SiteFeatures &F) {
  auto GetAssumptions = [&](Function &Any) -> AssumptionCache & {
    return FAM.getResult<AssumptionAnalysis>(Any);
  };
  TargetTransformInfo &TTI = FAM.getResult<TargetIRAnalysis>(*Site.getCalledFunction());
  const std::optional<int> Estimate = getInliningCostEstimate(Site, TTI, GetAssumptions);
  if (!Estimate)
    return false;
  const auto Costs = getInliningCostFeatures(Site, TTI, GetAssumptions);
  if (!Costs)
    return false;
  F.cost_estimate = *Estimate;
  F.Costs = *Costs;
  F.nr_ctant_params = count_if(Site.args(), [](const Use &U) { return isa<Constant>(U); });

  // LLVM's cost model charges this much for an instruction.
  constexpr int64_t InstructionCost = 5;
  F.cost_of_all_sites = F.callee_sites * F.cost_estimate -
                        (canVanish(F) ? InstructionCost * F.callee_instructions : 0);
  return true;
}

void FeatureExtractor::describeCallGraph(Function &Caller, Function &Callee, SiteFeatures &F) {
  const FunctionCounts OfCaller = State.counts(Caller), OfCallee = State.counts(Callee);
  F.node_count = State.nodeCount();
  F.edge_count = State.edgeCount();
  F.callsite_height = State.height(Caller);
  F.caller_users = OfCaller.Users;
  F.caller_instructions = OfCaller.Instructions;
  F.caller_basic_block_count = OfCaller.Blocks;
  F.caller_conditionally_executed_blocks = OfCaller.ConditionalBlocks;
  F.is_caller_avail_external = Caller.hasAvailableExternallyLinkage();
  F.callee_users = OfCallee.Users;
  F.callee_basic_block_count = OfCallee.Blocks;
  F.callee_conditionally_executed_blocks = OfCallee.ConditionalBlocks;
  F.is_callee_avail_external = Callee.hasAvailableExternallyLinkage();
}

void FeatureExtractor::describeHistory(const Function &Caller, const Function &Callee,
                                       SiteFeatures &F) {
  const History OfCallee = Histories.lookup(Callee.getName());
  F.callee_times_inlined = OfCallee.TimesInlined;
  F.callee_times_refused = OfCallee.TimesKept;

  History &OfCaller = Histories[Caller.getName()];
  if (!OfCaller.InitialInstructions) {
    OfCaller.InitialInstructions = F.caller_instructions;
    OfCaller.StackBytes = stackBytes(Caller);
    OfCaller.HasLandingPads = any_of(Caller, [](const BasicBlock &B) { return B.isEHPad(); });
  }
  F.caller_growth = F.caller_instructions - *OfCaller.InitialInstructions;
  F.caller_stack_bytes = OfCaller.StackBytes;
  F.caller_has_landing_pads = OfCaller.HasLandingPads;
}

// What foretells whether the linked program keeps a function, and with how many others it folds.
void FeatureExtractor::describeProgram(const Function &Caller, const Function &Callee,
                                       SiteFeatures &F) {
  F.in_thin_lto = Where == Stage::ThinLink;
  F.in_full_lto = Where == Stage::FullLink;
  F.target_is_x86 = Triple(Caller.getParent()->getTargetTriple()).isX86();
  F.callee_is_weak = Callee.hasWeakODRLinkage();
  F.callee_outside_users = Outside.of(Callee);

  const Twins::Entry OfCaller = Folding.of(Caller), OfCallee = Folding.of(Callee);
  F.caller_twins = OfCaller.Count;
  F.caller_is_generic = OfCaller.IsGeneric;
  F.callee_twins = OfCallee.Count;
  F.callee_is_generic = OfCallee.IsGeneric;

  const NameShape Name = shapeOfName(Callee.getName());
  F.callee_name_parts = Name.Parts;
  F.callee_template_lists = Name.TemplateLists;
  F.callee_template_pointers = Name.TemplatePointers;
}

SiteFeatures FeatureExtractor::extract(CallBase &Site) {
  Function &Caller = *Site.getCaller();
  Function &Callee = *Site.getCalledFunction();
  SiteFeatures F;
  describeCallGraph(Caller, Callee, F);
  describeHistory(Caller, Callee, F);

  F.callee_is_local = Callee.hasLocalLinkage();
  F.callee_is_linkonce = Callee.hasLinkOnceLinkage();
  F.callee_in_std = isInStd(Callee.getName());
  F.callee_is_destructor = isDestructor(Callee);
  // The name of a local function may hold a hash of the source's path, so its length is not used.
  F.callee_name_length = Callee.hasLinkOnceLinkage() ? Callee.getName().size() : 0;
  F.callee_inline_hint = Callee.hasFnAttribute(Attribute::InlineHint);
  F.callee_may_throw = !Callee.doesNotThrow();
  F.callee_has_unwind_entry = Callee.needsUnwindTableEntry();
  F.callee_arguments = Callee.arg_size();
  F.caller_is_local = Caller.hasLocalLinkage();
  F.caller_is_linkonce = Caller.hasLinkOnceLinkage();
  F.caller_in_std = isInStd(Caller.getName());
  F.caller_calls = countCalls(Caller);
  F.caller_has_personality = Caller.hasPersonalityFn();
  describeBody(Callee, F);
  describeUses(Callee, Caller, F);
  describeSite(Site, F);
  describeProgram(Caller, Callee, F);
  F.bytes_of_all_sites = bytesOfAllSites(F);
  return F;
}

void FeatureExtractor::noteDecision(const CallBase &Site, const SiteFeatures &Features,
                                    bool Inline) {
  History &OfCallee = Histories[Site.getCalledFunction()->getName()];
  ++(Inline ? OfCallee.TimesInlined : OfCallee.TimesKept);
  if (!Inline)
    return;
  History &OfCaller = Histories[Site.getCaller()->getName()];
  OfCaller.StackBytes += Features.callee_stack_bytes;
  OfCaller.HasLandingPads |= Features.callee_landing_pads > 0;
}

} // namespace rlopt::inlining
