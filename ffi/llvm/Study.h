// For the trainer: records each function's allocation score and decisions, and measures others.
//
// In a batch, LLVM's heuristic compiles the module. At a function's first decision the compiler
// forks for each rollout, and that copy ends with the function. So a rollout costs only the
// allocation of the functions that have decisions, and each score has the heuristic's beside it.
//
// A probe forks the compiler at a decision. The copy takes another action, follows the policy to
// the end of the function, and reports the score. So each probe tells exactly what one decision was
// worth, for a small part of a compilation's time.
//
// The record is read only by the trainer of the same release, in trainer/compile/src/study.rs.

#ifndef RLOPT_LLVM_STUDY_H
#define RLOPT_LLVM_STUDY_H

#include "Candidate.h"
#include "Options.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"

#include <climits>
#include <random>

namespace rlopt {

// It needs a process with one thread and one module.
class Study {
public:
  // Null unless the options ask for one, or for one of that subject.
  static Study *get();
  static Study *of(options::Subject Subject);

  // Comes before each decision. A copy for a rollout returns with that rollout's options applied.
  void branch();

  // These return the action to take, given the policy's. A decision at which more of the function's
  // score is at stake, as a share of it, is probed more often. Without a policy there are no
  // scores.
  size_t choose(const llvm::MachineFunction &MF, llvm::ArrayRef<Candidate> Candidates,
                llvm::ArrayRef<float> Scores, size_t Default, size_t Best, float Stake);
  float vary(const llvm::MachineFunction &MF, const Candidate &Only, float Action, float Stake);

  // Comes before any range is allocated.
  void noteRanges(LiveRanges &Ranges);
  // A range has found no free register. Where none does, no decision matters.
  void notePressure() { UnderPressure = true; }
  void endFunction(const llvm::MachineFunction &MF, double Score);

private:
  // What a copy of the process tells the original.
  struct Report {
    double Score, Stakes;
  };

  // What a rollout keeps from one function to the next, in memory that the copies share.
  struct Rollout {
    char Path[PATH_MAX];
    std::mt19937 Random;
    size_t Replayed = 0;
  };
  static constexpr size_t MostRollouts = 1024;

  Study();
  // Takes the part of a rollout whose options have been applied.
  void begin(size_t Index);
  // Writes a line, and the values after it.
  void append(const Rollout &Target, llvm::sys::fs::OpenFlags Flags, llvm::json::Value Line) const;
  // False in the copy. True in the original, once the copy has ended.
  bool awaitCopy();
  // How many probes a decision gets.
  size_t probes(const llvm::MachineFunction &MF, float Stake);
  double uniform() { return (Own->Random() + 0.5) / (std::mt19937::max() + 1.0); }
  void addTokens(const llvm::MachineFunction &MF, const Candidate &Row, std::vector<float> &To);
  void record(const llvm::MachineFunction &MF, float Action,
              std::initializer_list<const Candidate *> Rows);

  std::vector<std::string> Lines;
  Report *Shared;
  // In a batch, the original process has none of its own.
  Rollout *Rollouts, *Own = nullptr;
  // Whether this process is a probe, or looks ahead.
  bool IsCopy = false;
  llvm::DenseSet<unsigned> NamedOpcodes;

  // These are of the current function.
  bool UnderPressure = false, HasBranched = false;
  double Stakes = 0;
  std::optional<double> ProbesPerStake;
  std::vector<float> Values;
  // The score after each recorded decision's probe.
  std::vector<double> Outcomes;
  std::vector<std::vector<float>> RangeTokens;
  std::vector<std::string> NewOpcodes;
};

} // namespace rlopt

#endif
