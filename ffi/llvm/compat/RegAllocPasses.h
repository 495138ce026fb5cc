// The analysis passes from which the greedy register allocator gets each function's advisors.
//
// Each pass here can take the place of LLVM's pass with the same `ID`, and calls a factory function
// for the advisor.

#ifndef RLOPT_LLVM_COMPAT_REGALLOCPASSES_H
#define RLOPT_LLVM_COMPAT_REGALLOCPASSES_H

#include "compat/RegAllocDeclarations.h"

#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/IR/Module.h"

namespace rlopt::compat {

using EvictionAdvisorFactory = std::unique_ptr<llvm::RegAllocEvictionAdvisor> (*)(
    const llvm::MachineFunction &, const llvm::RAGreedy &, const llvm::MachineBlockFrequencyInfo &);
using PriorityAdvisorFactory = std::unique_ptr<llvm::RegAllocPriorityAdvisor> (*)(
    const llvm::MachineFunction &, const llvm::RAGreedy &);

#if LLVM_VERSION_MAJOR >= 22

template <EvictionAdvisorFactory Create>
struct EvictionAdvisorPass final : llvm::RegAllocEvictionAdvisorAnalysisLegacy {
  struct FactoryProvider final : llvm::RegAllocEvictionAdvisorProvider {
    explicit FactoryProvider(llvm::LLVMContext &Context)
        : RegAllocEvictionAdvisorProvider(AdvisorMode::Default, Context) {}

    std::unique_ptr<llvm::RegAllocEvictionAdvisor>
    getAdvisor(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
               llvm::MachineBlockFrequencyInfo *Frequencies, llvm::MachineLoopInfo *) override {
      return Create(MF, RA, *Frequencies);
    }
  };

  EvictionAdvisorPass() : RegAllocEvictionAdvisorAnalysisLegacy(AdvisorMode::Default) {}

  bool doInitialization(llvm::Module &M) override {
    Provider = std::make_unique<FactoryProvider>(M.getContext());
    return false;
  }
};

template <PriorityAdvisorFactory Create>
struct PriorityAdvisorPass final : llvm::RegAllocPriorityAdvisorAnalysisLegacy {
  struct FactoryProvider final : llvm::RegAllocPriorityAdvisorProvider {
    FactoryProvider() : RegAllocPriorityAdvisorProvider(AdvisorMode::Default) {}

    std::unique_ptr<llvm::RegAllocPriorityAdvisor> getAdvisor(const llvm::MachineFunction &MF,
                                                              const llvm::RAGreedy &RA,
                                                              llvm::SlotIndexes &) override {
      return Create(MF, RA);
    }
  };

  PriorityAdvisorPass() : RegAllocPriorityAdvisorAnalysisLegacy(AdvisorMode::Default) {
    Provider = std::make_unique<FactoryProvider>();
  }
};

#else

template <EvictionAdvisorFactory Create>
struct EvictionAdvisorPass final : llvm::RegAllocEvictionAdvisorAnalysis {
  void getAnalysisUsage(llvm::AnalysisUsage &Usage) const override {
    Usage.addRequired<llvm::MachineBlockFrequencyInfoWrapperPass>().setPreservesAll();
  }

  std::unique_ptr<llvm::RegAllocEvictionAdvisor> getAdvisor(const llvm::MachineFunction &MF,
                                                            const llvm::RAGreedy &RA) override {
    return Create(MF, RA, getAnalysis<llvm::MachineBlockFrequencyInfoWrapperPass>().getMBFI());
  }
};

template <PriorityAdvisorFactory Create>
struct PriorityAdvisorPass final : llvm::RegAllocPriorityAdvisorAnalysis {
  void getAnalysisUsage(llvm::AnalysisUsage &Usage) const override { Usage.setPreservesAll(); }

  std::unique_ptr<llvm::RegAllocPriorityAdvisor> getAdvisor(const llvm::MachineFunction &MF,
                                                            const llvm::RAGreedy &RA) override {
    return Create(MF, RA);
  }
};

#endif

} // namespace rlopt::compat

#endif
