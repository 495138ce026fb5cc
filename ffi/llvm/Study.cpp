#include "Study.h"
#include "Batch.h"
#include "EvictionAdvisor.h"
#include "Fork.h"
#include "PriorityAdvisor.h"

#include "llvm/CodeGen/MachineRegisterInfo.h"

#include <numeric>

using namespace llvm;
using namespace rlopt;
using options::Subject;

namespace {

// A larger function gets fewer probes, because each takes longer. A tiny one gets none.
constexpr double UsualRanges = 1000, FewestRanges = 24;
// The most probes of one decision.
constexpr double MostProbes = 3;
// The most ranges of a function whose tokens are recorded.
constexpr size_t MostRanges = 4000;
// Rivals are drawn from the policy's softmax at this temperature.
constexpr double Temperature = 3;

ArrayRef<const char *> studiedFeatures() {
  if (options::Studied == Subject::Priority)
    return PriorityFeatures::Names;
  return EvictionFeatures::Names;
}

} // namespace

Study *Study::get() {
  if (!options::isStudy())
    return nullptr;
  static Study Only;
  return &Only;
}

Study *Study::of(Subject Wanted) { return options::Studied == Wanted ? get() : nullptr; }

Study::Study()
    : Shared(shareMemory<Report>()),
      Rollouts(shareMemory<std::array<Rollout, MostRollouts>>()->data()) {
  if (options::Batch.empty()) {
    begin(0);
    return;
  }
  Lines = batch::readLines(options::Batch);
  if (Lines.size() > MostRollouts)
    report_fatal_error("rlopt: a batch has too many rollouts", /*gen_crash_diag=*/false);
  batch::sendOutputTo(options::Batch, 0);
  // Options cannot be taken back, so only copies apply them.
  for (size_t Index = 0; Index < Lines.size(); ++Index) {
    if (forkAndAwait())
      continue;
    options::applyOrEnd(Lines[Index]);
    begin(Index);
    _exit(0);
  }
}

void Study::begin(size_t Index) {
  Own = new (&Rollouts[Index]) Rollout{{}, std::mt19937(options::Sample)};
  require(options::Record.size() < sizeof Own->Path, "the record's path is too long");
  copy(options::Record, Own->Path);
  const bool IsChoice = options::Studied != Subject::Priority;
  append(*Own, sys::fs::OF_None,
         json::Object{{"features", json::Array(studiedFeatures())},
                      {"candidates", IsChoice ? EvictionAdvisor::MostCandidates : 1},
                      {"tokens", options::Tokens.getValue()}});
}

void Study::append(const Rollout &Target, sys::fs::OpenFlags Flags, json::Value Line) const {
  if (!Target.Path[0])
    return;
  std::error_code Failure;
  raw_fd_ostream File(Target.Path, Failure, Flags);
  require(!Failure, Twine("cannot write ") + Target.Path);
  File << Line << "\n";
  File.write(reinterpret_cast<const char *>(Values.data()), Values.size() * sizeof(float));
}

void Study::branch() {
  if (std::exchange(HasBranched, true))
    return;
  for (size_t Index = 0; Index < Lines.size() && !Own; ++Index) {
    if (forkAndAwait())
      continue;
    options::applyOrEnd(Lines[Index]);
    Own = &Rollouts[Index];
  }
}

bool Study::awaitCopy() {
  IsCopy = !forkAndAwait();
  return !IsCopy;
}

size_t Study::probes(const MachineFunction &MF, float Stake) {
  const double Weight = std::sqrt(Stake), Ranges = MF.getRegInfo().getNumVirtRegs();
  Stakes += Weight;
  if (IsCopy)
    return 0;
  if (!ProbesPerStake) {
    ProbesPerStake = 0;
    // A first copy looks ahead, so that the probes can be spread over the function.
    if (Ranges >= FewestRanges && awaitCopy() && Shared->Stakes > 0)
      ProbesPerStake = options::Probes * std::min(1.0, UsualRanges / Ranges) / Shared->Stakes;
  }
  return std::min(*ProbesPerStake * Weight, MostProbes) + uniform();
}

size_t Study::choose(const MachineFunction &MF, ArrayRef<Candidate> Candidates,
                     ArrayRef<float> Scores, size_t Default, size_t Best, float Stake) {
  if (!Own)
    return Best;
  const bool IsProbing = options::Sample.getNumOccurrences();
  const size_t Count = IsProbing ? probes(MF, Stake) : 0;
  if (IsProbing && !Count)
    return Best;
  // With Gumbel's noise, sorting is drawing without replacement.
  SmallVector<std::pair<double, size_t>> Rivals;
  for (size_t Index = 0; Index < Candidates.size(); ++Index) {
    const double Noise = IsProbing || Scores.empty() ? -std::log(-std::log(uniform())) : 0;
    const double Score = Scores.empty() || std::isnan(Scores[Index]) ? 0 : Scores[Index];
    if (Index != (IsProbing ? Best : Default))
      Rivals.emplace_back(-Score / Temperature - Noise, Index);
  }
  sort(Rivals);

  if (!IsProbing) {
    const size_t Rival = Rivals[0].second;
    if (Own->Replayed < options::Replay.size())
      Best = options::Replay[Own->Replayed++] == '1' ? Rival : Default;
    record(MF, Best != Default, {&Candidates[Default], &Candidates[Rival]});
    return Best;
  }
  for (auto [_, Rival] : ArrayRef(Rivals).take_front(Count)) {
    if (!awaitCopy())
      return Rival;
    record(MF, 1, {&Candidates[Best], &Candidates[Rival]});
    Outcomes.push_back(Shared->Score);
  }
  return Best;
}

float Study::vary(const MachineFunction &MF, const Candidate &Only, float Action, float Stake) {
  if (!Own)
    return Action;
  if (!options::Sample.getNumOccurrences()) {
    record(MF, Action, {&Only});
    return Action;
  }
  for (size_t Left = probes(MF, Stake); Left > 0; --Left) {
    const double Radius = std::sqrt(-2 * std::log(uniform()));
    const float Other = Action + Radius * std::cos(2 * M_PI * uniform());
    if (!awaitCopy())
      return Other;
    record(MF, Other, {&Only});
    Outcomes.push_back(Shared->Score);
  }
  return Action;
}

void Study::addTokens(const MachineFunction &MF, const Candidate &Row, std::vector<float> &To) {
  Row.forTokens(options::Tokens, [&](size_t, const Access &One) {
    const StringRef Name = opcodeName(MF, One.Opcode);
    if (NamedOpcodes.insert(One.Opcode).second)
      NewOpcodes.push_back(Name.str());
    To.insert(To.end(), {float(1 + hashName(Name) % 0xffffff), float(One.Reads), float(One.Writes),
                         One.Frequency});
  });
}

void Study::noteRanges(LiveRanges &Ranges) {
  const MachineRegisterInfo &MRI = Ranges.MF.getRegInfo();
  for (unsigned Index = 0; options::AllRanges && Index < MRI.getNumVirtRegs(); ++Index) {
    const Register Virtual = Register::index2VirtReg(Index);
    if (MRI.reg_nodbg_empty(Virtual) || RangeTokens.size() == MostRanges)
      continue;
    const Candidate Only{nullptr, {&Ranges.summary(Ranges.LIS.getInterval(Virtual))}, Virtual};
    addTokens(Ranges.MF, Only, RangeTokens.emplace_back());
  }
}

// The action; then for each row its features, its range, and four numbers for each token.
void Study::record(const MachineFunction &MF, float Action,
                   std::initializer_list<const Candidate *> Rows) {
  Values.push_back(Action);
  for (const Candidate *Row : Rows) {
    append_range(Values, ArrayRef(Row->Features, studiedFeatures().size()));
    Values.push_back(Row->Heaviest.id() & 0xffffff);
    const size_t End = Values.size() + 4 * options::Tokens;
    addTokens(MF, *Row, Values);
    Values.resize(End);
  }
}

void Study::endFunction(const MachineFunction &MF, double Score) {
  if (IsCopy) {
    *Shared = {Score, UnderPressure ? Stakes : 0};
    _exit(0);
  }
  if (Own)
    append(*Own, sys::fs::OF_Append,
           json::Object{{"function", symbolId(MF.getFunction())},
                        {"score", Score},
                        {"under_pressure", UnderPressure},
                        {"outcomes", Outcomes},
                        {"ranges", RangeTokens},
                        {"opcodes", NewOpcodes},
                        {"values", Values.size()}});
  if (Own && !Lines.empty())
    _exit(0);
  for (size_t Index = 0; Index < Lines.size() && HasBranched; ++Index)
    append(Rollouts[Index], sys::fs::OF_Append,
           json::Object{{"usual", Score}, {"under_pressure", UnderPressure}});
  UnderPressure = HasBranched = false, Stakes = 0, ProbesPerStake.reset();
  Values.clear(), Outcomes.clear(), RangeTokens.clear(), NewOpcodes.clear();
}
