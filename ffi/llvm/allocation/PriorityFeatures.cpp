#include "allocation/PriorityFeatures.h"

using namespace llvm;

namespace rlopt::allocation {

PriorityFeatures priorityFeatures(const LiveInterval &Range, LiveRanges &Ranges) {
  const RangeSummary &Summary = Ranges.summary(Range);
  PriorityFeatures F;
  F.stage = Ranges.stage(Range);
  F.size = Summary.Size / SlotIndex::InstrDist;
  F.instructions = Summary.Instructions;
  F.segments = Range.size();
  F.weight = balance(Summary.Weight, Summary.HottestBlock);
  F.has_hint = const_cast<VirtRegMap &>(Ranges.VRM).hasKnownPreference(Range.reg());
  F.is_local = Summary.IsLocal;
  F.is_rematerializable = Summary.IsRematerializable;
  F.crosses_call = Summary.CrossesCall;
  F.is_split_product = Summary.IsSplitProduct;
  F.read_share = balance(Summary.Reads, Summary.Writes);
  F.copy_share = balance(Summary.Copies, Summary.Reads + Summary.Writes);
  F.idle_heat = balance(Summary.HottestBlock, Summary.HottestAccess);
  F.heat_share = balance(Summary.HottestBlock, Ranges.totalFrequency());
  F.cost_share = balance(Summary.spillCost(), Ranges.totalFrequency());
  return F;
}

} // namespace rlopt::allocation
