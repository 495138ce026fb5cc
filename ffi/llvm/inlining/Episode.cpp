#include "inlining/Episode.h"
#include "core/SymbolId.h"
#include "inlining/Protocol.gen.h"

using namespace llvm;

namespace rlopt::inlining {

// The tensors that follow the features in each observation.
static constexpr const char *DecisionTensors[] = {
    protocol::CallerTensor,      protocol::CalleeTensor, protocol::CallerTwinsTensor,
    protocol::CalleeTwinsTensor, protocol::ForcedTensor, protocol::RefusedTensor,
    protocol::DecisionTensor};

static std::vector<TensorSpec> episodeTensors() {
  std::vector<TensorSpec> Tensors;
  for (const char *Name : featureNames())
    Tensors.push_back(TensorSpec::createSpec<int64_t>(Name, {1}));
  for (const char *Name : DecisionTensors)
    Tensors.push_back(TensorSpec::createSpec<int64_t>(Name, {1}));
  return Tensors;
}

Episode::Episode(const Module &M, const Twins &Folding)
    : Folding(Folding), Log(M, episodeTensors(), protocol::EpisodeContext) {}

void Episode::add(const CallBase &Site, const SiteFeatures &Features, Decision Made) {
  const bool IsRefused = Made.Source == DecidedBy::GuardRefusal;
  const Function &Caller = *Site.getCaller(), &Callee = *Site.getCalledFunction();
  const uint64_t Values[] = {symbolId(Caller),
                             symbolId(Callee),
                             Folding.of(Caller).Id,
                             Folding.of(Callee).Id,
                             Made.isForced(),
                             IsRefused,
                             Made.Inline};
  static_assert(std::size(Values) == std::size(DecisionTensors));

  SmallVector<const void *, 128> Observation;
  const FeatureValues Inputs = Features.values();
  for (const int64_t &Value : Inputs)
    Observation.push_back(&Value);
  for (const uint64_t &Value : Values)
    Observation.push_back(&Value);
  Log.addObservation(Observation);
}

} // namespace rlopt::inlining
