#include "allocation/TrainingSession.h"
#include "allocation/EvictionFeatures.h"
#include "allocation/PriorityFeatures.h"
#include "core/Errors.h"

#include "llvm/CodeGen/MachineFrameInfo.h"

using namespace llvm;

namespace rlopt::allocation {

static constexpr size_t MaxRollouts = 1024;
// Alternatives to a policy's choice are drawn from the softmax of its logits at this temperature.
static constexpr double ExplorationTemperature = 3;

TrainingSession *TrainingSession::get() {
  if (!isRequested())
    return nullptr;
  static TrainingSession Session;
  return &Session;
}

TrainingSession::TrainingSession() {
  if (!Batch::isRequested()) {
    Rollouts = *allocateShared<Rollout>();
    startRollout(0);
    CurrentRollout = &Rollouts[0];
    return;
  }

  const size_t Count = RolloutBatch.emplace().size();
  if (Count > MaxRollouts)
    exitWithError("a batch has too many rollouts");
  Rollouts = {allocateShared<Rollout>(Count), Count};
  // The batch has only one object, which is the heuristic's.
  Batch::redirectOutput(0);
  // Options cannot be taken back once they are applied, so each rollout is set up in a child.
  if (const std::optional<size_t> Index = RolloutBatch->forkRollouts()) {
    startRollout(*Index);
    exitWithoutCleanup();
  }
}

static protocol::HeaderLine headerLine() {
  protocol::HeaderLine Header;
  if (options::Study == protocol::RecordKind::Priority) {
    append_range(Header.Features, PriorityFeatures::Names);
    Header.Candidates = 1;
  } else {
    append_range(Header.Features, EvictionFeatures::Names);
    Header.Candidates = protocol::MaxCandidates;
  }
  Header.Tokens = options::Tokens;
  return Header;
}

void TrainingSession::startRollout(size_t Index) {
  Rollout *Started = new (&Rollouts[Index]) Rollout{{}, RandomNumbers(options::Sample), {}};
  if (options::Record.empty())
    return;
  checkSystemCall(options::Record.size() < PATH_MAX, "the record's path is too long");
  copy(options::Record, Started->RecordPath);
  Record Header;
  Header.addLine(headerLine());
  Header.writeFirstPart(Started->RecordPath);
}

void TrainingSession::beginFunction(LiveRanges &Ranges) {
  if (options::AllRanges)
    Recorder.addAllRanges(Ranges);
}

void TrainingSession::beginDecision() {
  const bool IsFirstDecision = !std::exchange(HasDecisions, true);
  if (IsFirstDecision && RolloutBatch)
    if (const std::optional<size_t> Index = RolloutBatch->forkRollouts())
      CurrentRollout = &Rollouts[*Index];
}

// Sorting logits with Gumbel noise added is the same as drawing from their softmax without
// replacement. A policy that is not sampled gets no noise, so its alternatives are in its own
// order.
SmallVector<size_t> TrainingSession::rankAlternatives(size_t Count, ArrayRef<float> Logits,
                                                      size_t Excluded) {
  SmallVector<std::pair<double, size_t>> Ranked;
  for (size_t Index = 0; Index < Count; ++Index) {
    const double Noise = isSampling() || Logits.empty() ? CurrentRollout->Random.gumbel() : 0;
    const double Logit = Logits.empty() || std::isnan(Logits[Index]) ? 0 : Logits[Index];
    if (Index != Excluded)
      Ranked.emplace_back(-Logit / ExplorationTemperature - Noise, Index);
  }
  sort(Ranked);
  return to_vector(make_second_range(Ranked));
}

// A recorded decision is a choice between two rows, so its action is 0 or 1.
size_t TrainingSession::chooseCandidate(const MachineFunction &MF, ArrayRef<Candidate> Candidates,
                                        ArrayRef<float> Logits, size_t Default, size_t Best,
                                        float Importance) {
  if (!CurrentRollout)
    return Best;

  // Without sampling, each decision is recorded as LLVM's choice against its best alternative.
  if (!isSampling()) {
    const size_t Alternative = rankAlternatives(Candidates.size(), Logits, Default).front();
    size_t Chosen = Best;
    if (const std::optional<bool> Replayed = CurrentRollout->Replay.next())
      Chosen = *Replayed ? Alternative : Default;
    Recorder.addDecision(MF, Chosen != Default, {&Candidates[Default], &Candidates[Alternative]});
    return Chosen;
  }

  // With sampling, each probe is recorded as the policy's choice against the one that it measured.
  const size_t Count = Probes.probeCount(MF, Importance, CurrentRollout->Random);
  if (Count == 0)
    return Best;
  const SmallVector<size_t> Alternatives = rankAlternatives(Candidates.size(), Logits, Best);
  for (const size_t Alternative : ArrayRef(Alternatives).take_front(Count)) {
    const std::optional<double> Outcome = Probes.probe();
    if (!Outcome)
      return Alternative;
    Recorder.addDecision(MF, 1, {&Candidates[Best], &Candidates[Alternative]}, Outcome);
  }
  return Best;
}

float TrainingSession::chooseNumber(const MachineFunction &MF, const Candidate &Row,
                                    float PolicyAction, float Importance) {
  if (!CurrentRollout)
    return PolicyAction;
  if (!isSampling()) {
    Recorder.addDecision(MF, PolicyAction, {&Row});
    return PolicyAction;
  }

  const size_t Count = Probes.probeCount(MF, Importance, CurrentRollout->Random);
  for (size_t Probe = 0; Probe < Count; ++Probe) {
    const float Alternative = PolicyAction + CurrentRollout->Random.normal();
    const std::optional<double> Outcome = Probes.probe();
    if (!Outcome)
      return Alternative;
    Recorder.addDecision(MF, Alternative, {&Row}, Outcome);
  }
  return PolicyAction;
}

void TrainingSession::endFunction(const MachineFunction &MF, double CostAfter) {
  // Code can get a little cheaper for other reasons, such as a load that is moved out of a loop.
  const double Cost = std::max(CostAfter - CostBefore.value_or(CostAfter), 0.0);
  IsUnderPressure |= options::Saves && !MF.getFrameInfo().getCalleeSavedInfo().empty();
  Probes.endFunction(Cost, IsUnderPressure);
  const Record Part = Recorder.finish(MF, Score, Cost, IsUnderPressure);
  if (CurrentRollout) {
    CurrentRollout->appendToRecord(Part);
    if (RolloutBatch)
      exitWithoutCleanup();
  } else if (HasDecisions) {
    // Each rollout has just written this function's part, and the heuristic's score follows it.
    protocol::BaselineLine Line;
    Line.HeuristicScore = Score;
    Line.HeuristicCost = Cost;
    Line.UnderPressure = IsUnderPressure;
    Record Baseline;
    Baseline.addLine(Line);
    for (const Rollout &Each : Rollouts)
      Each.appendToRecord(Baseline);
  }
  CostBefore.reset();
  IsUnderPressure = false;
  HasDecisions = false;
}

} // namespace rlopt::allocation
