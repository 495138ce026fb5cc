#include "allocation/EvictionAdvisor.h"
#include "allocation/TrainingSession.h"
#include "core/Actions.h"
#include "core/Errors.h"

#include "llvm/CodeGen/MachineRegisterInfo.h"

using namespace llvm;

namespace rlopt::allocation {

RLOPT_EMBED_MODEL(shippedEvictionModel, "regalloc-evict.rlopt")

static Policy loadEvictionPolicy() {
  std::optional<std::string> Path;
  if (!options::Evict.empty())
    Path = options::Evict;
  return Policy(protocol::EvictProblem, Path, shippedEvictionModel());
}

const Scorer *evictionPolicy(LLVMContext &Context) {
  if (!evictionPolicyIsRequested())
    return nullptr;
  static const Scorer Model(loadEvictionPolicy(), EvictionFeatures::Names, protocol::LogitsOutput);
  return Model.ifUsable(Context);
}

EvictionAdvisor::EvictionAdvisor(const MachineFunction &MF, const RAGreedy &RA,
                                 const MachineBlockFrequencyInfo &Frequencies)
    : RegAllocEvictionAdvisor(MF, RA), DefaultAdvisor(MF, RA),
      Ranges(std::make_shared<LiveRanges>(MF, RA, *LIS, *VRM, Frequencies)),
      Session(TrainingSession::getIfRecording(protocol::RecordKind::Evict)),
      Model(evictionPolicy(MF.getFunction().getContext())), Unsaved(MF, *LIS, *Matrix),
      DecisionsLeft(Model || Session ? MaxDecisionsPerRange * MRI->getNumVirtRegs() : 0) {
  if (Session) {
    Session->beginFunction(*Ranges);
    // Withholding registers is the first thing that a rollout does differently from LLVM.
    if (options::Saves)
      beginDecision();
  }
  if (decidesSaves())
    Unsaved.withhold();
}

// A policy that has no input for saves cannot tell them from other candidates. In a function that
// is optimized for size, a save is nearly always shorter than spill code.
bool EvictionAdvisor::decidesSaves() const {
  if (MF.getFunction().hasOptSize())
    return false;
  if (Session && Batch::isRequested() && !(options::Saves && Session->isRollout()))
    return false;
  constexpr size_t IsSave = offsetof(EvictionFeatures, is_save) / sizeof(float);
  return Model ? Model->takes(IsSave) : Session && Batch::isRequested();
}

void EvictionAdvisor::beginDecision() const {
  // This may return in a new process, whose options name a policy of its own.
  Session->beginDecision();
  Model = evictionPolicy(MF.getFunction().getContext());
}

bool EvictionAdvisor::canEvictHintInterference(const LiveInterval &VirtReg, MCRegister Hint,
                                               const SmallVirtRegSet &Fixed) const {
  return heuristic().canEvictHintInterference(VirtReg, Hint, Fixed);
}

MCRegister EvictionAdvisor::tryFindEvictionCandidate(const LiveInterval &VirtReg,
                                                     const AllocationOrder &Order,
                                                     uint8_t CostPerUseLimit,
                                                     const SmallVirtRegSet &Fixed) const {
  const auto AskHeuristic = [&] {
    return heuristic().tryFindEvictionCandidate(VirtReg, Order, CostPerUseLimit, Fixed);
  };
  // With a limit on the cost, the range has found a free register and only looks for a cheaper one.
  if (CostPerUseLimit != UINT8_MAX)
    return AskHeuristic();
  if (TrainingSession *AnySession = TrainingSession::get())
    AnySession->notePressure();

  // Last-chance recolouring, which fixes some registers, must succeed. So must the allocation of a
  // range that can be neither split nor spilled. Those decisions are always left to LLVM.
  const bool IsLeftToLLVM = DecisionsLeft == 0 || !Fixed.empty() || !VirtReg.isSpillable() ||
                            Ranges->stage(VirtReg) >= compat::FinalStage;
  if (IsLeftToLLVM && Unsaved.empty())
    return AskHeuristic();

  // LLVM would regard an unsaved register as free, and take it.
  const RegisterOrder Registers = registerOrder(VirtReg);
  const MCRegister Save = Unsaved.findFor(VirtReg, Registers.Registers);
  const MCRegister HeuristicChoice = Save ? Save : AskHeuristic();
  const MCRegister Chosen =
      IsLeftToLLVM ? HeuristicChoice : decide(VirtReg, Registers, HeuristicChoice, Save);
  if (Chosen)
    Unsaved.release(Chosen);
  else if (IsLeftToLLVM)
    // Recolouring may follow, and it must have all the registers that it would have had.
    Unsaved.releaseAll();
  return Chosen;
}

MCRegister EvictionAdvisor::decide(const LiveInterval &VirtReg, const RegisterOrder &Order,
                                   MCRegister HeuristicChoice, MCRegister Save) const {
  --DecisionsLeft;
  SmallVector<Eviction, 16> Evictions = legalEvictions(VirtReg, Order, HeuristicChoice, Save);
  const Eviction *Default =
      find_if(Evictions, [&](const Eviction &E) { return E.PhysReg == HeuristicChoice; });
  if (Evictions.size() < 2 || Default == Evictions.end())
    return HeuristicChoice;

  const Eviction &Chosen = Evictions[choose(Evictions, Default - Evictions.begin())];
  if (Chosen.PhysReg)
    for (const LiveInterval *Range : Chosen.Ranges)
      ++TimesEvicted[Range->reg()];
  return Chosen.PhysReg;
}

size_t EvictionAdvisor::choose(MutableArrayRef<Eviction> Evictions, size_t Default) const {
  LLVMContext &Context = MF.getFunction().getContext();
  if (Session)
    beginDecision();

  const SmallVector<Candidate, 16> Candidates = describeEvictions(Evictions, Default, *Ranges);
  const Scores Logits = Model ? Model->score(MF, Candidates) : Scores();
  size_t Best = Default;
  if (Model && errorToBool(bestAction(Logits).moveInto(Best)))
    reportError(Context, "the eviction policy made no decision");
  if (!Session)
    return Best;

  const float Importance =
      Evictions[Best].Features.cost_share + Evictions.back().Features.cost_share;
  return Session->chooseCandidate(MF, Candidates, Logits, Default, Best, Importance);
}

EvictionAdvisor::RegisterOrder EvictionAdvisor::registerOrder(const LiveInterval &VirtReg) const {
  // The hinted registers come first. A target may also demand that only those are used.
  ArrayRef<MCPhysReg> Order = RegClassInfo.getOrder(MRI->getRegClass(VirtReg.reg()));
  SmallVector<MCPhysReg, 16> Hints;
  const bool OnlyHints = TRI->getRegAllocationHints(VirtReg.reg(), Order, Hints, MF, VRM, Matrix);
  SmallVector<MCPhysReg, 32> Registers(Hints.begin(), Hints.end());
  if (!OnlyHints)
    for (const MCPhysReg PhysReg : Order)
      if (!is_contained(Hints, PhysReg))
        Registers.push_back(PhysReg);
  return {std::move(Registers), Hints.size()};
}

SmallVector<Eviction, 16> EvictionAdvisor::legalEvictions(const LiveInterval &VirtReg,
                                                          const RegisterOrder &Order,
                                                          MCRegister HeuristicChoice,
                                                          MCRegister Save) const {
  // LLVM's own choice is offered whatever the limits are, so that a policy can always imitate it.
  SmallVector<Eviction, 16> Evictions;
  for (const auto [Index, Each] : enumerate(Order.Registers)) {
    const MCRegister PhysReg = Each;
    if (PhysReg != Save && !isLegal(VirtReg, PhysReg))
      continue;
    Eviction E = evictionFrom(VirtReg, PhysReg);
    if (PhysReg != HeuristicChoice && E.Features.evictions >= MaxEvictionsOfRange)
      continue;
    E.Features.is_hint = Index < Order.Hints;
    E.Features.is_save = PhysReg == Save;
    E.Features.save_count = PhysReg == Save ? Unsaved.releasedCount() : 0;
    if (Evictions.size() + 1 < protocol::MaxCandidates)
      Evictions.push_back(std::move(E));
    else if (PhysReg == HeuristicChoice)
      Evictions.back() = std::move(E);
  }

  Evictions.push_back({MCRegister(), {&VirtReg}, {}});
  Evictions.back().Features.evictions = TimesEvicted.lookup(VirtReg.reg());
  return Evictions;
}

// LLVM's test refuses an eviction that is illegal, and also one that the spill weights do not
// justify. While the range has the highest possible weight, only the first kind is refused. That
// still includes LLVM's rule of cascades, by which a range never evicts the one that evicted it.
bool EvictionAdvisor::isLegal(const LiveInterval &VirtReg, MCRegister PhysReg) const {
  auto &Range = const_cast<LiveInterval &>(VirtReg);
  const float Weight = Range.weight();
  Range.setWeight(std::numeric_limits<float>::max());
  const bool IsLegal = compat::canEvictInterference(DefaultAdvisor, Range, PhysReg);
  Range.setWeight(Weight);
  return IsLegal;
}

Eviction EvictionAdvisor::evictionFrom(const LiveInterval &VirtReg, MCRegister PhysReg) const {
  Eviction E{PhysReg, {}, {}};
  for (const auto Unit : TRI->regunits(PhysReg))
    for (const LiveInterval *Range : Matrix->query(VirtReg, Unit).interferingVRegs())
      if (!is_contained(E.Ranges, Range))
        E.Ranges.push_back(Range);

  EvictionFeatures &F = E.Features;
  F.is_callee_saved = bool(RegClassInfo.getLastCalleeSavedAlias(PhysReg));
  F.can_reassign =
      all_of(E.Ranges, [&](const LiveInterval *Range) { return canReassign(*Range, PhysReg); });
  for (const LiveInterval *Range : E.Ranges) {
    F.broken_hints += VRM->hasPreferredPhys(Range->reg());
    F.evictions = std::max<float>(F.evictions, TimesEvicted.lookup(Range->reg()));
  }
  return E;
}

} // namespace rlopt::allocation
