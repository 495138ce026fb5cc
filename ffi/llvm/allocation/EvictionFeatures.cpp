#include "allocation/EvictionFeatures.h"

using namespace llvm;

namespace rlopt::allocation {
namespace {

// Amounts over all ranges of one eviction. A policy sees them only in relation to other amounts.
struct EvictionTotals {
  float MaxWeight = 0;
  float SpillCost = 0;
  float SplitCost = 0;
  float Reads = 0;
  float Writes = 0;
  float Copies = 0;
  float HottestAccess = 0;
  float HottestBlock = 0;
  // The frequency of these ranges' accesses while the own range is live.
  float AccessesWithinOwn = 0;
  // The frequency of the own range's accesses while these ranges are live.
  float OwnAccessesWithin = 0;
};

// Fills in the features that depend only on this eviction and on the own range, and lists the
// eviction's ranges in `Row`.
EvictionTotals describeRanges(Eviction &E, const LiveInterval &OwnRange, LiveRanges &Ranges,
                              Candidate &Row) {
  const RangeSummary &OwnSummary = Ranges.summary(OwnRange);
  EvictionTotals Totals;
  EvictionFeatures &F = E.Features;
  F.ranges = E.Ranges.size();
  F.min_stage = compat::FinalStage;
  F.is_local = 1;
  F.is_rematerializable = 1;

  for (const LiveInterval *Range : E.Ranges) {
    const RangeSummary &Summary = Ranges.summary(*Range);
    Row.Ranges.push_back(&Summary);
    if (Summary.Weight >= Totals.MaxWeight) {
      Totals.MaxWeight = Summary.Weight;
      Row.HeaviestRange = Range->reg();
    }
    Totals.SpillCost += Summary.spillCost();
    Totals.SplitCost += Summary.splitCost();
    Totals.Reads += Summary.Reads;
    Totals.Writes += Summary.Writes;
    Totals.Copies += Summary.Copies;
    Totals.HottestAccess = std::max(Totals.HottestAccess, Summary.HottestAccess);
    Totals.HottestBlock = std::max(Totals.HottestBlock, Summary.HottestBlock);
    Totals.AccessesWithinOwn += Summary.frequencyWithin(OwnRange);
    Totals.OwnAccessesWithin += OwnSummary.frequencyWithin(*Range);

    const float Stage = Ranges.stage(*Range);
    F.min_stage = std::min(F.min_stage, Stage);
    F.max_stage = std::max(F.max_stage, Stage);
    F.size += Summary.Size / SlotIndex::InstrDist;
    F.instructions += Summary.Instructions;
    F.is_local = F.is_local && Summary.IsLocal;
    F.is_rematerializable = F.is_rematerializable && Summary.IsRematerializable;
    F.crosses_call = F.crosses_call || Summary.CrossesCall;
    F.is_split_product = F.is_split_product || Summary.IsSplitProduct;
  }

  F.read_share = balance(Totals.Reads, Totals.Writes);
  F.copy_share = balance(Totals.Copies, Totals.Reads + Totals.Writes);
  F.idle_heat = balance(Totals.HottestBlock, Totals.HottestAccess);
  F.cost_share = balance(Totals.SpillCost, Ranges.totalFrequency());
  F.inside_share = balance(Totals.AccessesWithinOwn, Totals.Reads + Totals.Writes);
  F.conflict_share = balance(Totals.OwnAccessesWithin, OwnSummary.Reads + OwnSummary.Writes);
  return Totals;
}

// Fills in the features of a save, which tell what the own range and others would gain from it.
EvictionTotals describeSave(EvictionFeatures &F, const LiveInterval &OwnRange, LiveRanges &Ranges) {
  const RangeSummary &Own = Ranges.summary(OwnRange);
  F.save_stage = Ranges.stage(OwnRange);
  F.save_split_cost = Own.splitCost();
  F.save_reads = Own.Reads;
  F.save_writes = Own.Writes;
  F.save_calls = Own.Calls;
  F.save_is_rematerializable = Own.IsRematerializable;
  F.save_all_calls = Ranges.callFrequency();
  F.save_call_share = balance(Own.Calls, std::max(F.save_all_calls - Own.Calls, 0.f));
  F.save_function_work = Ranges.totalFrequency();

  // The register is saved only once, however many ranges take turns in it.
  F.save_shared_cost = F.save_split_cost;
  for (const LiveInterval *Other : Ranges.waitingAcrossCalls()) {
    if (Other == &OwnRange || Other->empty())
      continue;
    const float Cost = Ranges.summary(*Other).splitCost();
    if (OwnRange.overlaps(*Other))
      F.save_rival_cost = std::max(F.save_rival_cost, Cost);
    else
      F.save_shared_cost += Cost;
  }

  // The caller's value is like a range that is written once and read once.
  RangeSummary CallersValue;
  EvictionTotals Totals;
  Totals.Reads = Totals.Writes = Totals.HottestAccess = 1;
  CallersValue.Reads = CallersValue.Writes = 1;
  Totals.SpillCost = CallersValue.spillCost();
  Totals.SplitCost = CallersValue.splitCost();
  return Totals;
}

// Fills in the features that compare each eviction with the others.
void compareEvictions(MutableArrayRef<Eviction> Evictions, ArrayRef<EvictionTotals> AllTotals,
                      size_t DefaultIndex) {
  const EvictionTotals &Own = AllTotals.back();
  const EvictionTotals &Default = AllTotals[DefaultIndex];
  for (size_t Index = 0; Index < Evictions.size(); ++Index) {
    EvictionFeatures &F = Evictions[Index].Features;
    const EvictionTotals &Totals = AllTotals[Index];
    F.is_default = Index == DefaultIndex;
    F.is_own = Index + 1 == Evictions.size();
    F.weight_to_own = balance(Totals.MaxWeight, Own.MaxWeight);
    F.cost_to_own = balance(Totals.SpillCost, Own.SpillCost);
    F.split_to_own = balance(Totals.SplitCost, Own.SplitCost);
    F.size_to_own = balance(F.size, Evictions.back().Features.size);
    F.heat_to_own = balance(Totals.HottestAccess, Own.HottestAccess);
    F.writes_to_own = balance(Totals.Writes, Own.Reads + Own.Writes);
    F.inside_to_own = balance(Totals.AccessesWithinOwn, Own.Reads + Own.Writes);
    F.weight_to_default = balance(Totals.MaxWeight, Default.MaxWeight);
    F.cost_to_default = balance(Totals.SpillCost, Default.SpillCost);
    F.split_to_default = balance(Totals.SplitCost, Default.SplitCost);
    F.inside_to_default = balance(Totals.AccessesWithinOwn, Default.AccessesWithinOwn);
    F.cost_rank = count_if(
        AllTotals, [&](const EvictionTotals &Other) { return Other.SpillCost < Totals.SpillCost; });
  }
}

} // namespace

SmallVector<Candidate, 16> describeEvictions(MutableArrayRef<Eviction> Evictions, size_t Default,
                                             LiveRanges &Ranges) {
  const LiveInterval &OwnRange = *Evictions.back().Ranges.front();
  SmallVector<Candidate, 16> Candidates;
  SmallVector<EvictionTotals, 16> AllTotals;
  for (Eviction &E : Evictions) {
    Candidate &Row = Candidates.emplace_back();
    Row.Features = featureValues(E.Features);
    AllTotals.push_back(E.Features.is_save ? describeSave(E.Features, OwnRange, Ranges)
                                           : describeRanges(E, OwnRange, Ranges, Row));
  }
  compareEvictions(Evictions, AllTotals, Default);

  EvictionFeatures &Own = Evictions.back().Features;
  Own.own_stage = Own.max_stage;
  Own.own_rivals = Evictions.size() - 1;
#define RLOPT_COPY_TO_OWN(Name) Own.own_##Name = Own.Name;
  RLOPT_COPIED_EVICTION_FEATURES(RLOPT_COPY_TO_OWN)
#undef RLOPT_COPY_TO_OWN
  return Candidates;
}

} // namespace rlopt::allocation
