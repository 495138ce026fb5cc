#include "Allocation.h"
#include "EvictionAdvisor.h"
#include "Options.h"
#include "PriorityAdvisor.h"
#include "Study.h"

#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/IR/LegacyPassManagers.h"
#include "llvm/IR/Module.h"
#include "llvm/InitializePasses.h"
#include "llvm/PassInfo.h"

#include <mutex>

using namespace llvm;
using namespace rlopt;

namespace {

// The allocator asks for the eviction advisor first, and only that one is given the frequencies.
thread_local std::weak_ptr<LiveRanges> LatestRanges;

std::unique_ptr<RegAllocEvictionAdvisor> evictionFor(const MachineFunction &MF, const RAGreedy &RA,
                                                     const MachineBlockFrequencyInfo &Frequencies) {
  auto Advisor = std::make_unique<EvictionAdvisor>(MF, RA, Frequencies);
  LatestRanges = Advisor->ranges();
  return Advisor;
}

std::unique_ptr<RegAllocPriorityAdvisor> priorityFor(const MachineFunction &MF,
                                                     const RAGreedy &RA) {
  return std::make_unique<PriorityAdvisor>(MF, RA, LatestRanges.lock());
}

#if LLVM_VERSION_MAJOR >= 22
struct EvictionProvider final : RegAllocEvictionAdvisorProvider {
  EvictionProvider(LLVMContext &Context)
      : RegAllocEvictionAdvisorProvider(AdvisorMode::Default, Context) {}
  std::unique_ptr<RegAllocEvictionAdvisor> getAdvisor(const MachineFunction &MF, const RAGreedy &RA,
                                                      MachineBlockFrequencyInfo *Frequencies,
                                                      MachineLoopInfo *) override {
    return evictionFor(MF, RA, *Frequencies);
  }
};

struct EvictionPass final : RegAllocEvictionAdvisorAnalysisLegacy {
  EvictionPass() : RegAllocEvictionAdvisorAnalysisLegacy(AdvisorMode::Default) {}
  bool doInitialization(Module &M) override {
    Provider = std::make_unique<EvictionProvider>(M.getContext());
    return false;
  }
};

struct PriorityProvider final : RegAllocPriorityAdvisorProvider {
  PriorityProvider() : RegAllocPriorityAdvisorProvider(AdvisorMode::Default) {}
  std::unique_ptr<RegAllocPriorityAdvisor> getAdvisor(const MachineFunction &MF, const RAGreedy &RA,
                                                      SlotIndexes &) override {
    return priorityFor(MF, RA);
  }
};

struct PriorityPass final : RegAllocPriorityAdvisorAnalysisLegacy {
  PriorityPass() : RegAllocPriorityAdvisorAnalysisLegacy(AdvisorMode::Default) {
    Provider = std::make_unique<PriorityProvider>();
  }
};
#else
struct EvictionPass final : RegAllocEvictionAdvisorAnalysis {
  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<MachineBlockFrequencyInfoWrapperPass>().setPreservesAll();
  }
  std::unique_ptr<RegAllocEvictionAdvisor> getAdvisor(const MachineFunction &MF,
                                                      const RAGreedy &RA) override {
    return evictionFor(MF, RA, getAnalysis<MachineBlockFrequencyInfoWrapperPass>().getMBFI());
  }
};

struct PriorityPass final : RegAllocPriorityAdvisorAnalysis {
  void getAnalysisUsage(AnalysisUsage &Usage) const override { Usage.setPreservesAll(); }
  std::unique_ptr<RegAllocPriorityAdvisor> getAdvisor(const MachineFunction &MF,
                                                      const RAGreedy &RA) override {
    return priorityFor(MF, RA);
  }
};
#endif

// Scores each function where LLVM's own training builds do, before stack slots are coloured. A
// plugin cannot add a machine pass, so this one takes that pass's place and then schedules it.
struct ScorePass final : MachineFunctionPass {
  static inline char ID;
  static inline PassInfo::NormalCtor_t Displaced;

  ScorePass() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "rlopt's allocation score"; }
  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<MachineBlockFrequencyInfoWrapperPass>().setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }
  void assignPassManager(PMStack &Managers, PassManagerType Type) override {
    MachineFunctionPass::assignPassManager(Managers, Type);
    Managers.top()->getTopLevelManager()->schedulePass(Displaced());
  }
  bool runOnMachineFunction(MachineFunction &MF) override {
    const auto &Frequencies = getAnalysis<MachineBlockFrequencyInfoWrapperPass>().getMBFI();
    Study::get()->endFunction(MF, calculateRegAllocScore(MF, Frequencies).getScore());
    return false;
  }
};

// Returns the constructor that it had.
template <typename Replacement> PassInfo::NormalCtor_t replace(const char &Id) {
  auto *Info = const_cast<PassInfo *>(PassRegistry::getPassRegistry()->getPassInfo(&Id));
  const auto Original = Info->getNormalCtor();
  Info->setNormalCtor([]() -> Pass * { return new Replacement; });
  return Original;
}

} // namespace

void allocation::install() {
  if (!options::Evict.getNumOccurrences() && options::Priority.empty() && !options::isStudy())
    return;
  static std::once_flag Once;
  std::call_once(Once, [] {
    initializeCodeGen(*PassRegistry::getPassRegistry());
    replace<EvictionPass>(EvictionPass::ID);
    replace<PriorityPass>(PriorityPass::ID);
    if (options::isStudy())
      ScorePass::Displaced = replace<ScorePass>(StackSlotColoringID);
  });
}

void allocation::check(LLVMContext &Context) {
  EvictionAdvisor::policy(Context);
  PriorityAdvisor::policy(Context);
}
