#include "PriorityAdvisor.h"
#include "Options.h"
#include "Study.h"

#include <cmath>

using namespace llvm;
using namespace rlopt;

const Scorer *PriorityAdvisor::policy(LLVMContext &Context) {
  if (options::Priority.empty())
    return nullptr;
  static const ModelFile File("regalloc-priority", options::Priority.getValue(), {});
  static const Scorer Policy(File, PriorityFeatures::Names, "priority");
  return Policy.checked(Context);
}

PriorityAdvisor::PriorityAdvisor(const MachineFunction &MF, const RAGreedy &RA,
                                 std::shared_ptr<LiveRanges> Shared)
    : RegAllocPriorityAdvisor(MF, RA, Shared->LIS.getSlotIndexes()),
      Heuristic(MF, RA, Shared->LIS.getSlotIndexes()), Ranges(std::move(Shared)),
      Policy(policy(MF.getFunction().getContext())),
      Studying(Study::of(options::Subject::Priority)) {}

// About four to that power: linear between powers of two, which is exact on every CPU.
static double priorityFactor(float Action) {
  const double Exponent = 2 * (std::isnan(Action) ? 0 : std::clamp(Action, -12.f, 12.f));
  return std::ldexp(1 + Exponent - std::floor(Exponent), std::floor(Exponent));
}

unsigned PriorityAdvisor::getPriority(const LiveInterval &Range) const {
  const RegAllocPriorityAdvisor &Base = Heuristic;
  const unsigned Usual = Base.getPriority(Range);
  if ((!Policy && !Studying) || Range.empty() || !Range.isSpillable())
    return Usual;
  // LLVM orders a block's own ranges by their places, which colours them best.
  const PriorityFeatures Features = features(Range);
  constexpr int FirstStage = 1;
  if (Features.is_local && Features.stage == FirstStage)
    return Usual;

  if (Studying) {
    Studying->branch();
    Policy = policy(Ranges->MF.getFunction().getContext());
  }
  const Candidate Only{
      reinterpret_cast<const float *>(&Features), {&Ranges->summary(Range)}, Range.reg()};
  float Action = Policy ? Policy->scores(Ranges->MF, Only)[0] : 0;
  if (Studying)
    Action = Studying->vary(Ranges->MF, Only, Action, Features.cost_share);
  // The bits above the size hold LLVM's classes of ranges, which stay in their order.
  constexpr unsigned Size = (1 << 24) - 1;
  return (Usual & ~Size) |
         unsigned(std::min<double>((Usual & Size) * priorityFactor(Action), Size));
}

PriorityFeatures PriorityAdvisor::features(const LiveInterval &Range) const {
  const RangeSummary &Summary = Ranges->summary(Range);
  PriorityFeatures F;
  F.stage = Ranges->stage(Range);
  F.size = Summary.Size / SlotIndex::InstrDist;
  F.instructions = Summary.Instructions;
  F.segments = Range.size();
  F.weight = balance(Summary.Weight, Summary.HottestBlock);
  F.has_hint = const_cast<VirtRegMap &>(Ranges->VRM).hasKnownPreference(Range.reg());
  F.is_local = Summary.IsLocal;
  F.is_rematerializable = Summary.IsRematerializable;
  F.crosses_call = Summary.CrossesCall;
  F.is_split_product = Summary.IsSplitProduct;
  F.read_share = balance(Summary.Reads, Summary.Writes);
  F.copy_share = balance(Summary.Copies, Summary.Reads + Summary.Writes);
  F.idle_heat = balance(Summary.HottestBlock, Summary.HottestAccess);
  F.heat_share = balance(Summary.HottestBlock, Ranges->work());
  F.cost_share = balance(Summary.spillCost(), Ranges->work());
  return F;
}
