#include "functions/SourceOrder.h"
#include "functions/Switches.h"

#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/SchedulerRegistry.h"
#include "llvm/CodeGen/SelectionDAGISel.h"

#include <mutex>

using namespace llvm;

namespace rlopt::functions {

static ScheduleDAGSDNodes *createScheduler(SelectionDAGISel *Selector, CodeGenOptLevel Level) {
  return hasSwitch(Selector->MF->getFunction(), Switch::SkipScheduling)
             ? createSourceListDAGScheduler(Selector, Level)
             : createDefaultScheduler(Selector, Level);
}

void installSourceOrder() {
  using SchedulerOption =
      cl::opt<RegisterScheduler::FunctionPassCtor, false, RegisterPassParser<RegisterScheduler>>;
  static std::once_flag Once;
  std::call_once(Once, [] {
    auto *Option =
        static_cast<SchedulerOption *>(cl::getRegisteredOptions().lookup("pre-RA-sched"));
    if (Option && !Option->getNumOccurrences())
      Option->setValue(&createScheduler);
  });
}

} // namespace rlopt::functions
