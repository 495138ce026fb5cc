#include "EvictionFeatures.h"

using namespace llvm;
using namespace rlopt;

namespace {

// What an eviction's features compare with those of others.
struct Amounts {
  float Weight = 0, Cost = 0, Reads = 0, Writes = 0, Copies = 0, Heat = 0, BlockHeat = 0;
  // The frequency of its accesses while the own range is live, and the reverse.
  float Inside = 0, OwnInside = 0;
};

Amounts sumUp(Eviction &One, const LiveInterval &Own, LiveRanges &Ranges, Candidate &Described) {
  EvictionFeatures &F = One.Features;
  const RangeSummary &OwnSummary = Ranges.summary(Own);
  Amounts Sum;
  F.ranges = One.Ranges.size();
  F.min_stage = LiveRanges::FinalStage;
  F.is_local = F.is_rematerializable = 1;
  for (const LiveInterval *Range : One.Ranges) {
    const RangeSummary &Summary = Ranges.summary(*Range);
    Described.Ranges.push_back(&Summary);
    if (Summary.Weight >= Sum.Weight)
      Sum.Weight = Summary.Weight, Described.Heaviest = Range->reg();
    Sum.Cost += Summary.spillCost();
    Sum.Reads += Summary.Reads, Sum.Writes += Summary.Writes, Sum.Copies += Summary.Copies;
    Sum.Heat = std::max(Sum.Heat, Summary.HottestAccess);
    Sum.BlockHeat = std::max(Sum.BlockHeat, Summary.HottestBlock);
    Sum.Inside += Summary.frequencyWithin(Own);
    Sum.OwnInside += OwnSummary.frequencyWithin(*Range);

    const float Stage = Ranges.stage(*Range);
    F.min_stage = std::min(F.min_stage, Stage), F.max_stage = std::max(F.max_stage, Stage);
    F.size += Summary.Size / SlotIndex::InstrDist;
    F.instructions += Summary.Instructions;
    F.is_local *= Summary.IsLocal, F.is_rematerializable *= Summary.IsRematerializable;
    F.crosses_call = F.crosses_call || Summary.CrossesCall;
    F.is_split_product = F.is_split_product || Summary.IsSplitProduct;
  }
  F.read_share = balance(Sum.Reads, Sum.Writes);
  F.copy_share = balance(Sum.Copies, Sum.Reads + Sum.Writes);
  F.idle_heat = balance(Sum.BlockHeat, Sum.Heat);
  F.cost_share = balance(Sum.Cost, Ranges.work());
  F.inside_share = balance(Sum.Inside, Sum.Reads + Sum.Writes);
  F.conflict_share = balance(Sum.OwnInside, OwnSummary.Reads + OwnSummary.Writes);
  return Sum;
}

} // namespace

SmallVector<Candidate, 16> rlopt::describe(MutableArrayRef<Eviction> Evictions, size_t Default,
                                           LiveRanges &Ranges) {
  SmallVector<Candidate, 16> Candidates;
  SmallVector<Amounts, 16> Sums;
  for (Eviction &One : Evictions) {
    Candidates.push_back({reinterpret_cast<const float *>(&One.Features), {}, {}});
    Sums.push_back(sumUp(One, *Evictions.back().Ranges[0], Ranges, Candidates.back()));
  }
  EvictionFeatures &OwnFeatures = Evictions.back().Features;
  const Amounts &Own = Sums.back(), &Usual = Sums[Default];
  for (size_t Index = 0; Index < Evictions.size(); ++Index) {
    EvictionFeatures &F = Evictions[Index].Features;
    const Amounts &Sum = Sums[Index];
    F.is_default = Index == Default;
    F.is_own = &F == &OwnFeatures;
    F.weight_to_own = balance(Sum.Weight, Own.Weight);
    F.cost_to_own = balance(Sum.Cost, Own.Cost);
    F.size_to_own = balance(F.size, OwnFeatures.size);
    F.heat_to_own = balance(Sum.Heat, Own.Heat);
    F.writes_to_own = balance(Sum.Writes, Own.Reads + Own.Writes);
    F.inside_to_own = balance(Sum.Inside, Own.Reads + Own.Writes);
    F.weight_to_default = balance(Sum.Weight, Usual.Weight);
    F.cost_to_default = balance(Sum.Cost, Usual.Cost);
    F.inside_to_default = balance(Sum.Inside, Usual.Inside);
    F.cost_rank = count_if(Sums, [&](const Amounts &Other) { return Other.Cost < Sum.Cost; });
  }
  OwnFeatures.own_stage = OwnFeatures.max_stage;
  OwnFeatures.own_rivals = Evictions.size() - 1;
#define RLOPT_COPY(Name) OwnFeatures.own_##Name = OwnFeatures.Name;
  RLOPT_TWIN_FEATURES(RLOPT_COPY)
  return Candidates;
}
