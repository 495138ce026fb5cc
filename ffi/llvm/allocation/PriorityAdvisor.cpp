#include "allocation/PriorityAdvisor.h"
#include "allocation/TrainingSession.h"

#include <cmath>

using namespace llvm;

namespace rlopt::allocation {

const Scorer *priorityPolicy(LLVMContext &Context) {
  if (!priorityPolicyIsRequested())
    return nullptr;
  static const Scorer Model(Policy(protocol::PriorityProblem, options::Priority.getValue()),
                            PriorityFeatures::Names, protocol::PriorityOutput);
  return Model.ifUsable(Context);
}

PriorityAdvisor::PriorityAdvisor(const MachineFunction &MF, const RAGreedy &RA,
                                 std::shared_ptr<LiveRanges> FunctionRanges)
    : RegAllocPriorityAdvisor(MF, RA, FunctionRanges->LIS.getSlotIndexes()),
      DefaultAdvisor(MF, RA, FunctionRanges->LIS.getSlotIndexes()),
      Ranges(std::move(FunctionRanges)),
      Session(TrainingSession::getIfRecording(protocol::RecordKind::Priority)),
      Model(priorityPolicy(MF.getFunction().getContext())) {}

// Returns about four to the power of the action. It interpolates linearly between powers of two,
// which gives the same bits on every CPU and with every C library, as std::pow would not.
static double sizeFactor(float Action) {
  const double Exponent = 2 * (std::isnan(Action) ? 0 : std::clamp(Action, -12.f, 12.f));
  return std::ldexp(1 + Exponent - std::floor(Exponent), std::floor(Exponent));
}

// The low 24 bits of LLVM's priority hold the range's size, which the action scales. The bits above
// them put ranges into classes, whose order is kept.
static unsigned scalePriority(unsigned Priority, float Action) {
  constexpr unsigned SizeMask = (1 << 24) - 1;
  const double Size = (Priority & SizeMask) * sizeFactor(Action);
  return (Priority & ~SizeMask) | unsigned(std::min<double>(Size, SizeMask));
}

unsigned PriorityAdvisor::getPriority(const LiveInterval &Range) const {
  const unsigned HeuristicPriority = heuristic().getPriority(Range);
  if ((!Model && !Session) || Range.empty() || !Range.isSpillable())
    return HeuristicPriority;

  // On their first try, LLVM queues the ranges that lie within one block in the order of the code.
  // That is the best order for colouring them, so it is kept.
  const PriorityFeatures Features = priorityFeatures(Range, *Ranges);
  if (Features.is_local && Features.stage == compat::FirstStage)
    return HeuristicPriority;
  return scalePriority(HeuristicPriority, chooseAction(Range, Features));
}

float PriorityAdvisor::chooseAction(const LiveInterval &Range,
                                    const PriorityFeatures &Features) const {
  const MachineFunction &Function = Ranges->MF;
  if (Session) {
    // This may return in a new process, whose options name a policy of its own.
    Session->beginDecision();
    Model = priorityPolicy(Function.getFunction().getContext());
  }
  const Candidate Row{featureValues(Features), {&Ranges->summary(Range)}, Range.reg()};
  const float Action = Model ? Model->score(Function, Row).front() : 0;
  return Session ? Session->chooseNumber(Function, Row, Action, Features.cost_share) : Action;
}

} // namespace rlopt::allocation
