#include "InlineAdvisor.h"
#include "Batch.h"
#include "Dominators.h"
#include "Options.h"
#include "Policy.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/Module.h"

using namespace llvm;
using namespace rlopt;

namespace {

// Reports in the words of LLVM's own inliner, where the base class would list every feature.
class ReadableAdvice final : public MLInlineAdvice {
public:
  ReadableAdvice(MLInlineAdvisor *Advisor, FunctionAnalysisManager &FAM, CallBase &Site,
                 OptimizationRemarkEmitter &ORE, bool Inline, const char *Source)
      : MLInlineAdvice(Advisor, Site, ORE, Inline), FAM(FAM), Repair(Site), Source(Source) {}

private:
  void recordInliningImpl() override { inlined(false); }
  void recordInliningWithCalleeDeletedImpl() override { inlined(true); }

  void inlined(bool CalleeDeleted) {
    auto Reason = [&](OptimizationRemark &Remark) { Remark << " by " << ore::NV("By", Source); };
    emitInlinedInto(ORE, DLoc, Block, *Callee, *Caller, /*IsMandatory=*/false, Reason, "inline");
    Repair.apply(FAM);
    static_cast<MLInlineAdvisor *>(Advisor)->onSuccessfulInlining(*this, CalleeDeleted);
  }

  void recordUnattemptedInliningImpl() override {
    ORE.emit([&] {
      return OptimizationRemarkMissed("inline", "NotInlined", DLoc, Block)
             << "'" << ore::NV("Callee", Callee) << "' not inlined into '"
             << ore::NV("Caller", Caller) << "' by " << ore::NV("By", Source);
    });
  }

  FunctionAnalysisManager &FAM;
  const DominatorRepair Repair;
  const char *Source;
};

// What the base class takes for its runner.
auto runnerArgument(std::unique_ptr<MLModelRunner> &Runner) {
#if LLVM_VERSION_MAJOR >= 22
  return [&](const std::vector<TensorSpec> &) { return std::move(Runner); };
#else
  return std::move(Runner);
#endif
}

} // namespace

PolicyAdvisor::PolicyAdvisor(Module &M, ModuleAnalysisManager &MAM, InlineParams Params,
                             std::unique_ptr<MLModelRunner> Runner)
    : MLInlineAdvisor(M, MAM, runnerArgument(Runner),
                      [this](CallBase &Site) { return heuristicInlines(Site); }),
      Params(Params), Profile(MAM.getResult<ProfileSummaryAnalysis>(M)),
      Tuned(findRules(M, Params)),
      // Tuned decisions have been measured, which is better than any guard.
      Limits(Tuned && !options::GuardTuned ? Guard::None : options::GuardKind, moduleInstructions(),
             options::Growth),
      RandomState(options::Sample) {
  if (!options::Record.empty())
    Episode.emplace(M, options::Record);
}

PolicyAdvisor::~PolicyAdvisor() {
  Episode.reset();
  batch::exitIfSeen(Trace);
}

int64_t PolicyAdvisor::moduleInstructions() const {
  int64_t Total = 0;
  for (Function &F : M)
    Total += F.isDeclarationForLinker() ? 0 : getIRSize(F);
  return Total;
}

std::unique_ptr<MLInlineAdvice> PolicyAdvisor::getAdviceFromModel(CallBase &Site,
                                                                  OptimizationRemarkEmitter &ORE) {
  const SiteFeatures Values =
      Features.extract(Site, heuristicInlines(Site), getIRSize(*Site.getCaller()));
  Values.store(*ModelRunner);
  const bool Obvious = Limits.isObvious(Values);
  const std::optional<bool> Rule = Tuned ? Tuned->next(Site) : std::nullopt;
  const auto [Inline, Source] =
      Obvious ? Decision{true, "LLVM's heuristic"} : decide(Site, Values, Rule);
  if (!Obvious)
    Trace += Inline ? '1' : '0';
  Features.noteDecision(*Site.getCalledFunction(), Inline);
  if (Episode)
    Episode->record(Site, *ModelRunner, Obvious, Inline);
  return std::make_unique<ReadableAdvice>(this, FAM, Site, ORE, Inline, Source);
}

std::unique_ptr<MLInlineAdvice> PolicyAdvisor::getMandatoryAdviceImpl(CallBase &Site) {
  return std::make_unique<ReadableAdvice>(this, FAM, Site, getCallerORE(Site), true,
                                          "always_inline");
}

PolicyAdvisor::Decision PolicyAdvisor::decide(CallBase &Site, const SiteFeatures &Values,
                                              std::optional<bool> Rule) {
  const bool Default = Values.inlining_default;
  const bool Replayed = Trace.size() < options::Replay.size();
  const bool IsLeftToLLVM = Tuned ? !Rule : bool(options::Heuristic);
  if (!Replayed && (IsLeftToLLVM || (options::KeepHot && isHot(*Site.getCaller()))))
    return {Default, "LLVM's heuristic"};
  const bool Inline = Replayed ? options::Replay[Trace.size()] == '1'
                      : Rule   ? *Rule
                               : policyInlines();
  if (Inline && !Default && !Limits.admit(Values))
    return {false, "rlopt's guard"};
  return {Inline, Replayed ? "rlopt's replay" : Rule ? "rlopt's tuning" : "rlopt's policy"};
}

bool PolicyAdvisor::policyInlines() {
  const Logits Scores = ModelRunner->evaluate<Logits>();
  size_t Choice = 0;
  const rlopt_status Status =
      options::Sample.getNumOccurrences()
          ? rlopt_sample(Scores.data(), Scores.size(), &RandomState, &Choice)
          : rlopt_argmax(Scores.data(), Scores.size(), &Choice);
  if (Status != RLOPT_OK)
    M.getContext().emitError(Twine("rlopt: the policy made no decision: ") +
                             rlopt_status_message(Status));
  return Choice;
}

// Hot by its entries, its calls or any of its blocks, as it was before anything was inlined.
bool PolicyAdvisor::isHot(Function &Caller) {
  if (!Profile.hasProfileSummary())
    return false;
  auto [Entry, IsNew] = HotCallers.try_emplace(Caller.getName());
  if (IsNew)
    Entry->second =
        Profile.isFunctionHotInCallGraph(&Caller, FAM.getResult<BlockFrequencyAnalysis>(Caller));
  return Entry->second;
}

// Asks the cost model, not DefaultInlineAdvisor, whose remarks would report decisions never taken.
bool PolicyAdvisor::heuristicInlines(CallBase &Site) {
  auto Assumptions = [&](Function &F) -> AssumptionCache & {
    return FAM.getResult<AssumptionAnalysis>(F);
  };
  auto Libraries = [&](Function &F) -> const TargetLibraryInfo & {
    return FAM.getResult<TargetLibraryAnalysis>(F);
  };
  auto Frequencies = [&](Function &F) -> BlockFrequencyInfo & {
    return FAM.getResult<BlockFrequencyAnalysis>(F);
  };
  TargetTransformInfo &Target = FAM.getResult<TargetIRAnalysis>(*Site.getCalledFunction());
  return bool(getInlineCost(Site, Params, Target, Assumptions, Libraries, Frequencies, &Profile));
}
