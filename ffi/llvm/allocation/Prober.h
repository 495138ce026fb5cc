// Measures what single decisions are worth.
//
// A probe forks the compiler at a decision. The child takes another action than the policy's,
// follows the policy to the end of the function, and reports the function's cost. That gives the
// exact effect of the one decision, for a small part of the time of a compilation.

#ifndef RLOPT_LLVM_ALLOCATION_PROBER_H
#define RLOPT_LLVM_ALLOCATION_PROBER_H

#include "allocation/RandomNumbers.h"
#include "core/Process.h"

#include "llvm/CodeGen/MachineFunction.h"

#include <optional>

namespace rlopt::allocation {

class Prober {
public:
  // Returns how many probes a decision gets. A function gets about -rlopt-probes of them in all,
  // and more go to the decisions with a higher importance. The importance is the share of the
  // function's cost that a decision may affect.
  size_t probeCount(const llvm::MachineFunction &MF, float Importance, RandomNumbers &Random);

  // Forks a probe. In the child this returns nothing, and the caller takes the action that is to be
  // measured. In the parent it returns the cost that the child reached.
  std::optional<double> probe();

  // In a child, this reports the cost and ends the process. In the parent it gets ready for the
  // next function.
  void endFunction(double Cost, bool WasUnderPressure);

private:
  // What a child tells its parent.
  struct Report {
    double Cost;
    double TotalWeight;
  };

  // Returns the number of probes that this function gets for each unit of its decisions' weight.
  double measureProbeRate(const llvm::MachineFunction &MF);

  Report *const ChildReport = allocateShared<Report>();
  bool IsChild = false;
  // The summed weight of the current function's decisions so far.
  double TotalWeight = 0;
  // This has a value from the current function's first decision on.
  std::optional<double> ProbeRate;
};

} // namespace rlopt::allocation

#endif
