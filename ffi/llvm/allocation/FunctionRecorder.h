// Collects what is recorded of each function. protocol.toml describes the format.

#ifndef RLOPT_LLVM_ALLOCATION_FUNCTIONRECORDER_H
#define RLOPT_LLVM_ALLOCATION_FUNCTIONRECORDER_H

#include "allocation/Candidate.h"
#include "core/Record.h"

#include "llvm/ADT/DenseSet.h"

namespace rlopt::allocation {

class FunctionRecorder {
public:
  // Adds the tokens of every live range. This must happen before any range is allocated.
  void addAllRanges(LiveRanges &Ranges);

  // Adds a decision with its rows. If it was a probe, `Outcome` is the score that it led to.
  void addDecision(const llvm::MachineFunction &MF, float Action,
                   llvm::ArrayRef<const Candidate *> Rows, std::optional<double> Outcome = {});

  // Returns the function's part of the record, and gets ready for the next function.
  Record finish(const llvm::MachineFunction &MF, double Score, double Cost, bool WasUnderPressure);

private:
  void appendTokens(const llvm::MachineFunction &MF, const Candidate &Row, std::vector<float> &To);

  protocol::FunctionLine Line;
  // The values that follow the line.
  std::vector<float> Values;
  // The opcodes whose names this process has already put into a line.
  llvm::DenseSet<unsigned> NamedOpcodes;
};

} // namespace rlopt::allocation

#endif
