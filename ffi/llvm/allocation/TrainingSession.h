// Records register allocation for the trainer, and explores other actions than the policy's. The
// option -rlopt-study starts a session. It needs a process with one thread and one module.
//
// Without a batch, the process is one rollout, and records every function.
//
// In a batch, the original process compiles the module with LLVM's heuristic. At a function's first
// decision it forks once for each rollout, and that child ends with the function. So a rollout
// costs only the allocation of the functions that have decisions, and its score for each of them
// can be compared with the heuristic's.

#ifndef RLOPT_LLVM_ALLOCATION_TRAININGSESSION_H
#define RLOPT_LLVM_ALLOCATION_TRAININGSESSION_H

#include "allocation/FunctionRecorder.h"
#include "allocation/Prober.h"
#include "core/Actions.h"
#include "core/Batch.h"

#include <climits>

namespace rlopt::allocation {

class TrainingSession {
public:
  static bool isRequested() { return options::Study.getNumOccurrences() > 0; }

  // Returns the process's session, which the first call starts, or null if none is requested.
  static TrainingSession *get();

  // Returns the session only if it records this kind of decision.
  static TrainingSession *getIfRecording(protocol::RecordKind Kind) {
    return options::Study == Kind ? get() : nullptr;
  }

  // Whether this process follows a policy. The original process of a batch follows LLVM.
  bool isRollout() const { return CurrentRollout; }

  // Takes the function's costOfCode. Some targets run the allocator once for each kind of register,
  // and only the cost before the first run counts.
  void noteCostBefore(double Cost) { CostBefore = CostBefore.value_or(Cost); }

  // This is called before any range of a function is allocated.
  void beginFunction(LiveRanges &Ranges);

  // This is called when a range finds no free register. If that never happens in a function, none
  // of its decisions matter.
  void notePressure() { IsUnderPressure = true; }

  // This is called before each decision. At a function's first decision in a batch, it returns once
  // in each rollout's process, with that rollout's options applied, and then in the original one.
  void beginDecision();

  // Records or probes a choice among candidates, and returns the index of the one to take.
  // `Default` is LLVM's choice and `Best` is the policy's. `Logits` is empty if there is no policy.
  // Prober::probeCount explains `Importance`.
  size_t chooseCandidate(const llvm::MachineFunction &MF, llvm::ArrayRef<Candidate> Candidates,
                         llvm::ArrayRef<float> Logits, size_t Default, size_t Best,
                         float Importance);

  // Records or probes a decision whose action is a number, and returns the action to take.
  float chooseNumber(const llvm::MachineFunction &MF, const Candidate &Row, float PolicyAction,
                     float Importance);

  // Takes LLVM's allocation score of the function.
  void noteScore(double Value) { Score = Value; }

  // Takes the function's final costOfCode, and writes the function's part of the record. A process
  // that was forked for the function ends here.
  void endFunction(const llvm::MachineFunction &MF, double CostAfter);

private:
  // What a rollout keeps from one function to the next. In a batch each function has a process of
  // its own, so this lives in shared memory and cannot own other memory.
  struct Rollout {
    // This is empty if the rollout is not recorded.
    char RecordPath[PATH_MAX];
    RandomNumbers Random;
    ActionReplay Replay;

    void appendToRecord(const Record &Part) const {
      if (RecordPath[0])
        Part.writeNextPart(RecordPath);
    }
  };

  TrainingSession();

  // Sets up a rollout from the options that are now in effect, and writes its record's header.
  void startRollout(size_t Index);

  // Returns the indices of all candidates but one, with the most promising first.
  llvm::SmallVector<size_t> rankAlternatives(size_t Count, llvm::ArrayRef<float> Logits,
                                             size_t Excluded);

  std::optional<Batch> RolloutBatch;
  llvm::MutableArrayRef<Rollout> Rollouts;
  // The rollout that this process is running. The original process of a batch has none.
  Rollout *CurrentRollout = nullptr;
  Prober Probes;
  FunctionRecorder Recorder;

  // These describe the current function.
  std::optional<double> CostBefore;
  double Score = 0;
  bool IsUnderPressure = false;
  bool HasDecisions = false;
};

} // namespace rlopt::allocation

#endif
