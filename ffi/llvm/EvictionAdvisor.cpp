#include "EvictionAdvisor.h"
#include "Options.h"
#include "Study.h"

#include "llvm/CodeGen/MachineRegisterInfo.h"

using namespace llvm;
using namespace rlopt;

RLOPT_EMBED(RloptEviction, "regalloc-evict.rlopt");

namespace {

// LLVM's own test of an eviction is exported but private. An explicit instantiation may name it.
bool canEvict(const DefaultEvictionAdvisor &, const LiveInterval &, MCRegister, EvictionCost &);
template <auto Test> struct Exposed {
  friend bool canEvict(const DefaultEvictionAdvisor &Advisor, const LiveInterval &Own,
                       MCRegister Register, EvictionCost &Cost) {
    return (Advisor.*Test)(Own, Register, /*IsHint=*/false, Cost, {});
  }
};
template struct Exposed<&DefaultEvictionAdvisor::canEvictInterferenceBasedOnCost>;

} // namespace

const Scorer *EvictionAdvisor::policy(LLVMContext &Context) {
  if (!options::Evict.getNumOccurrences())
    return nullptr;
  static const ModelFile File("regalloc-evict",
                              options::Evict.empty() ? std::nullopt
                                                     : std::optional(options::Evict.getValue()),
                              {RloptEvictionStart, size_t(RloptEvictionEnd - RloptEvictionStart)});
  static const Scorer Policy(File, EvictionFeatures::Names, "logits");
  return Policy.checked(Context);
}

EvictionAdvisor::EvictionAdvisor(const MachineFunction &MF, const RAGreedy &RA,
                                 const MachineBlockFrequencyInfo &Frequencies)
    : RegAllocEvictionAdvisor(MF, RA), Heuristic(MF, RA),
      Ranges(std::make_shared<LiveRanges>(MF, RA, *LIS, *VRM, Frequencies)),
      Policy(policy(MF.getFunction().getContext())), Studying(Study::of(options::Subject::Evict)),
      DecisionsLeft(Policy || Studying ? MostDecisions * MRI->getNumVirtRegs() : 0) {
  if (Studying)
    Studying->noteRanges(*Ranges);
}

bool EvictionAdvisor::canEvictHintInterference(const LiveInterval &Own, MCRegister Hint,
                                               const SmallVirtRegSet &Fixed) const {
  const RegAllocEvictionAdvisor &Usual = Heuristic;
  return Usual.canEvictHintInterference(Own, Hint, Fixed);
}

MCRegister EvictionAdvisor::tryFindEvictionCandidate(const LiveInterval &Own,
                                                     const AllocationOrder &Order,
                                                     uint8_t CostLimit,
                                                     const SmallVirtRegSet &Fixed) const {
  const RegAllocEvictionAdvisor &Base = Heuristic;
  const MCRegister Usual = Base.tryFindEvictionCandidate(Own, Order, CostLimit, Fixed);
  // With a limit, the range has a register and looks for a cheaper one. Urgent ranges and
  // last-chance recolouring must succeed, so no policy and no cap stands in their way.
  if (CostLimit != UINT8_MAX)
    return Usual;
  if (Study *Any = Study::get())
    Any->notePressure();
  if (!DecisionsLeft || !Fixed.empty() || !Own.isSpillable() ||
      Ranges->stage(Own) >= LiveRanges::FinalStage)
    return Usual;
  --DecisionsLeft;

  SmallVector<Eviction, 16> Evictions = evictions(Own, Usual);
  const size_t Default =
      find_if(Evictions, [&](auto &One) { return One.Register == Usual; }) - Evictions.begin();
  if (Evictions.size() < 2 || Default == Evictions.size())
    return Usual;
  if (Studying) {
    Studying->branch();
    Policy = policy(MF.getFunction().getContext());
  }
  const auto Candidates = describe(Evictions, Default, *Ranges);
  const auto Scores = Policy ? Policy->scores(MF, Candidates) : SmallVector<float, 33>();
  size_t Choice = Default;
  if (Policy && rlopt_argmax(Scores.data(), Scores.size(), &Choice) != RLOPT_OK)
    MF.getFunction().getContext().emitError("rlopt: the eviction policy made no decision");
  if (Studying)
    Choice = Studying->choose(MF, Candidates, Scores, Default, Choice,
                              Evictions[Choice].Features.cost_share +
                                  Evictions.back().Features.cost_share);

  if (Evictions[Choice].Register)
    for (const LiveInterval *Range : Evictions[Choice].Ranges)
      ++TimesEvicted[Range->reg()];
  return Evictions[Choice].Register;
}

// Only what LLVM allows, in its order. The rest is masked.
SmallVector<Eviction, 16> EvictionAdvisor::evictions(const LiveInterval &Own,
                                                     MCRegister Usual) const {
  ArrayRef<MCPhysReg> Order = RegClassInfo.getOrder(MRI->getRegClass(Own.reg()));
  SmallVector<MCPhysReg, 16> Hints;
  if (TRI->getRegAllocationHints(Own.reg(), Order, Hints, MF, VRM, Matrix))
    Order = {};
  SmallVector<MCPhysReg, 32> Registers(Hints.begin(), Hints.end());
  copy_if(Order, std::back_inserter(Registers), [&](auto R) { return !is_contained(Hints, R); });

  SmallVector<Eviction, 16> All;
  for (const MCRegister Register : Registers) {
    std::optional<Eviction> One = evictionOf(Own, Register);
    if (!One || (Register != Usual && One->Features.evictions >= MostEvictions))
      continue;
    One->Features.is_hint = is_contained(Hints, Register.id());
    if (All.size() + 1 < MostCandidates)
      All.push_back(std::move(*One));
    else if (Register == Usual)
      All.back() = std::move(*One);
  }
  All.push_back({MCRegister(), {&Own}, {}});
  All.back().Features.evictions = TimesEvicted.lookup(Own.reg());
  return All;
}

std::optional<Eviction> EvictionAdvisor::evictionOf(const LiveInterval &Own,
                                                    MCRegister Register) const {
  // To the heaviest range, LLVM refuses only what is illegal. That includes its rule of cascades,
  // by which a range can never evict the one that evicted it.
  auto &Heavy = const_cast<LiveInterval &>(Own);
  const float Weight = Own.weight();
  EvictionCost Cost;
  Cost.BrokenHints = ~0u;
  Heavy.setWeight(std::numeric_limits<float>::max());
  const bool IsLegal = canEvict(Heuristic, Own, Register, Cost);
  Heavy.setWeight(Weight);
  if (!IsLegal)
    return std::nullopt;

  Eviction One{Register, {}, {}};
  for (const auto Unit : TRI->regunits(Register))
    for (const LiveInterval *Range : Matrix->query(Own, Unit).interferingVRegs())
      if (!is_contained(One.Ranges, Range))
        One.Ranges.push_back(Range);
  EvictionFeatures &F = One.Features;
  F.is_callee_saved = bool(RegClassInfo.getLastCalleeSavedAlias(Register));
  F.can_reassign = all_of(One.Ranges, [&](auto *Range) { return canReassign(*Range, Register); });
  for (const LiveInterval *Range : One.Ranges) {
    F.broken_hints += VRM->hasPreferredPhys(Range->reg());
    F.evictions = std::max<float>(F.evictions, TimesEvicted.lookup(Range->reg()));
  }
  return One;
}
