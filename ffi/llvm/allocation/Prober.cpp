#include "allocation/Prober.h"
#include "allocation/Protocol.gen.h"

#include "llvm/CodeGen/MachineRegisterInfo.h"

using namespace llvm;

namespace rlopt::allocation {

// A function with fewer live ranges than this is not worth probing.
static constexpr double MinRangesToProbe = 24;
// A function with more live ranges than this gets fewer probes, because each takes longer.
static constexpr double MaxRangesForAllProbes = 1000;
static constexpr double MaxProbesOfDecision = 3;

size_t Prober::probeCount(const MachineFunction &MF, float Importance, RandomNumbers &Random) {
  const double Weight = std::sqrt(Importance);
  TotalWeight += Weight;
  if (IsChild)
    return 0;
  if (!ProbeRate)
    ProbeRate = measureProbeRate(MF);
  // Adding a uniform number rounds up or down at random, which keeps the expected count.
  return std::min(*ProbeRate * Weight, MaxProbesOfDecision) + Random.uniform();
}

// To spread the probes over the function, the total weight of its decisions must be known at the
// first one. So a child runs ahead to the function's end without probing, and reports that total.
double Prober::measureProbeRate(const MachineFunction &MF) {
  const double Ranges = MF.getRegInfo().getNumVirtRegs();
  if (Ranges < MinRangesToProbe)
    return 0;
  const bool IsRunningAhead = !probe();
  if (IsRunningAhead || !(ChildReport->TotalWeight > 0))
    return 0;
  return options::Probes * std::min(1.0, MaxRangesForAllProbes / Ranges) / ChildReport->TotalWeight;
}

std::optional<double> Prober::probe() {
  IsChild = forkAndWait() == ForkSide::Child;
  if (IsChild)
    return std::nullopt;
  return ChildReport->Cost;
}

void Prober::endFunction(double Cost, bool WasUnderPressure) {
  if (IsChild) {
    // Without register pressure no decision matters, so the function should get no probes.
    *ChildReport = {Cost, WasUnderPressure ? TotalWeight : 0};
    exitWithoutCleanup();
  }
  TotalWeight = 0;
  ProbeRate.reset();
}

} // namespace rlopt::allocation
