#include "functions/Advisor.h"
#include "core/Errors.h"
#include "core/StableHash.h"
#include "core/SymbolId.h"
#include "functions/Protocol.gen.h"
#include "functions/Scope.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"

using namespace llvm;

namespace rlopt::functions {

RLOPT_EMBED_MODEL(shippedFunctionModel, "function-size.rlopt")

static const Policy &switchPolicy() {
  static const Policy Loaded = [] {
    std::optional<std::string> Path;
    if (!options::Functions.empty())
      Path = options::Functions;
    Policy Model(protocol::Problem, Path, shippedFunctionModel());
    Model.bindInputs(FeatureSpec::integers(featureNames()));
    Model.bindTwoLogits();
    return Model;
  }();
  return Loaded;
}

static bool isPolicyRequested() { return options::Functions.getNumOccurrences() > 0; }

static bool usesPolicy(const std::optional<Rules> &TunedRules) {
  if (TunedRules && TunedRules->lookup(fnv1aHash(protocol::SwitchesRule)).has_value())
    return true;
  // A module that was tuned without switches replays without, for as long as it is not edited.
  return isPolicyRequested() && (!TunedRules || TunedRules->edits());
}

bool areSwitchesRequested(const std::optional<Rules> &TunedRules) {
  return usesPolicy(TunedRules) || !options::Always.empty() || options::RandomSwitches ||
         options::RecordFunctions;
}

bool checkOptions(LLVMContext &Context) {
  for (const auto *List : {&options::Always, &options::Never}) {
    if (Error Failure = SwitchSet::parse(*List).takeError()) {
      reportError(Context, toString(std::move(Failure)));
      return false;
    }
  }
  return !isPolicyRequested() || switchPolicy().check(Context);
}

// The tensors that follow the features in each observation.
static constexpr const char *SwitchTensors[] = {protocol::CallerTensor, protocol::ForcedTensor,
                                                protocol::DecisionTensor};

SwitchAdvisor::SwitchAdvisor(const Module &M, std::optional<Rules> TunedRules)
    : Context(M.getContext()), TunedRules(TunedRules), UsesPolicy(usesPolicy(TunedRules)),
      Always(cantFail(SwitchSet::parse(options::Always))),
      Never(cantFail(SwitchSet::parse(options::Never))) {
  if (!options::RecordFunctions)
    return;
  std::vector<TensorSpec> Tensors;
  for (const std::string &Name : featureNames())
    Tensors.push_back(TensorSpec::createSpec<int64_t>(Name, {1}));
  for (const char *Name : SwitchTensors)
    Tensors.push_back(TensorSpec::createSpec<int64_t>(Name, {1}));
  Log.emplace(M, Tensors, protocol::EpisodeContext);
}

bool SwitchAdvisor::askPolicy(ArrayRef<int64_t> Inputs) {
  // LLVM's own pipeline has no switch set, so that is the heuristic.
  if (!UsesPolicy || !switchPolicy().check(Context))
    return false;
  const Policy &Model = switchPolicy();
  Memory.reserve(Model.scratchSize());
  Expected<size_t> Action = Sampler.choose({Model.run(Inputs, Memory, Context), 2});
  if (!Action)
    reportError(Context, "the policy made no decision: " + toString(Action.takeError()));
  return Action && *Action == 1;
}

std::pair<bool, SwitchAdvisor::DecidedBy>
SwitchAdvisor::decide(Switch Id, uint64_t Symbol, uint64_t Site, ArrayRef<int64_t> Inputs) {
  if (Always.has(Id) || Never.has(Id))
    return {Always.has(Id), DecidedBy::Option};
  // Most outlining needs several functions, so the coin favours setting a switch.
  if (options::RandomSwitches)
    return {(StableHash() << options::Sample << Site << 0).Value % 3 != 0, DecidedBy::Replay};
  if (const std::optional<bool> Replayed = Replay.next())
    return {*Replayed, DecidedBy::Replay};
  const bool IsTuned = TunedRules && TunedRules->holdFor(Symbol);
  const std::optional<bool> Rule = IsTuned ? TunedRules->lookup(Site) : std::nullopt;
  const bool IsSet = Rule ? *Rule : askPolicy(Inputs);
  if (Reversed.count(Site))
    return {!IsSet, DecidedBy::Replay};
  return {IsSet, Rule ? DecidedBy::Rule : DecidedBy::Policy};
}

SwitchSet SwitchAdvisor::decide(const Function &F, const FunctionFeatures &Features) {
  const SwitchSet Applicable = applicableSwitches(F, Features);
  const uint64_t Symbol = symbolId(F);
  std::vector<int64_t> Inputs = Features.values();
  const MutableArrayRef<int64_t> About = MutableArrayRef(Inputs).take_back(std::size(AllSwitches));
  SwitchSet Chosen;
  OptimizationRemarkEmitter Remarks(&F, nullptr);
  // An episode has every switch, because a site's id counts the decisions before it.
  for (const auto [Index, Info] : enumerate(AllSwitches)) {
    About[Index] = 1;
    const auto [IsSet, Source] = Applicable.has(Info.Id)
                                     ? decide(Info.Id, Symbol, siteId(Symbol, 0, Index), Inputs)
                                     : std::pair(false, DecidedBy::Scope);
    Chosen.set(Info.Id, IsSet);
    if (Log) {
      const uint64_t Values[] = {Symbol, Source == DecidedBy::Scope || Source == DecidedBy::Option,
                                 IsSet};
      SmallVector<const void *, 96> Observation(make_pointer_range(Inputs));
      append_range(Observation, make_pointer_range(Values));
      Log->addObservation(Observation);
    }
    About[Index] = 0;
    if (IsSet) {
      Remarks.emit([&, Source = Source, Name = Info.Name] {
        return OptimizationRemark("rlopt", "Switch", &F)
               << "'" << ore::NV("Function", &F) << "' gets " << ore::NV("Switch", Name) << " by "
               << ore::NV("By", Source == DecidedBy::Policy   ? "rlopt's policy"
                                : Source == DecidedBy::Rule   ? "rlopt's tuning"
                                : Source == DecidedBy::Replay ? "rlopt's replay"
                                                              : "--always");
      });
    }
  }
  return Chosen;
}

} // namespace rlopt::functions
