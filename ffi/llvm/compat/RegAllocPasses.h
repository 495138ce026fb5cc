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
    const llvm::MachineFunction &, const llvm::RAGreedy &, llvm::SlotIndexes &);

// Until LLVM 18, the analyses were passes themselves. Later releases wrap them in passes.
#if LLVM_VERSION_MAJOR >= 19
using BlockFrequencyPass = llvm::MachineBlockFrequencyInfoWrapperPass;
using SlotIndexesPass = llvm::SlotIndexesWrapperPass;
inline auto &blockFrequencies(llvm::Pass &P) {
  return P.getAnalysis<BlockFrequencyPass>().getMBFI();
}
inline auto &slotIndexes(llvm::Pass &P) { return P.getAnalysis<SlotIndexesPass>().getSI(); }
#else
using BlockFrequencyPass = llvm::MachineBlockFrequencyInfo;
using SlotIndexesPass = llvm::SlotIndexes;
inline auto &blockFrequencies(llvm::Pass &P) { return P.getAnalysis<BlockFrequencyPass>(); }
inline auto &slotIndexes(llvm::Pass &P) { return P.getAnalysis<SlotIndexesPass>(); }
#endif

#if LLVM_VERSION_MAJOR >= 21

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
                                                              llvm::SlotIndexes &Indexes) override {
      return Create(MF, RA, Indexes);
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
    Usage.addRequired<BlockFrequencyPass>().setPreservesAll();
  }

  std::unique_ptr<llvm::RegAllocEvictionAdvisor> getAdvisor(const llvm::MachineFunction &MF,
                                                            const llvm::RAGreedy &RA) override {
    return Create(MF, RA, blockFrequencies(*this));
  }
};

template <PriorityAdvisorFactory Create>
struct PriorityAdvisorPass final : llvm::RegAllocPriorityAdvisorAnalysis {
  void getAnalysisUsage(llvm::AnalysisUsage &Usage) const override {
    Usage.addRequired<SlotIndexesPass>().setPreservesAll();
  }

  std::unique_ptr<llvm::RegAllocPriorityAdvisor> getAdvisor(const llvm::MachineFunction &MF,
                                                            const llvm::RAGreedy &RA) override {
    return Create(MF, RA, slotIndexes(*this));
  }
};

#endif

} // namespace rlopt::compat

#endif
