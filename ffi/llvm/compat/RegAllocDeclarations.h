// Declares the classes of the greedy register allocator that LLVM exports without a header.
//
// LLVM installs the headers of the advisors' interfaces only from release 21 on. Each declaration
// here must have its members and virtual functions in the same order as LLVM's own. A class that
// only LLVM's code looks into just needs to be large enough. RegAllocLayout.h checks both.

#ifndef RLOPT_LLVM_COMPAT_REGALLOCDECLARATIONS_H
#define RLOPT_LLVM_COMPAT_REGALLOCDECLARATIONS_H

#include "llvm/ADT/SmallSet.h"
#include "llvm/Analysis/MLModelRunner.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/LiveRegMatrix.h"
#include "llvm/CodeGen/RegisterClassInfo.h"
#include "llvm/CodeGen/VirtRegMap.h"
#include "llvm/Config/llvm-config.h"

#if LLVM_VERSION_MAJOR >= 21
#include "llvm/CodeGen/RegAllocEvictionAdvisor.h"
#include "llvm/CodeGen/RegAllocPriorityAdvisor.h"
#endif

#pragma GCC visibility push(default)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wunused-private-field"
namespace llvm {

#if LLVM_VERSION_MAJOR < 21
class AllocationOrder;
class RAGreedy;
using SmallVirtRegSet = SmallSet<Register, 16>;

struct EvictionCost {
  unsigned BrokenHints = 0;
  float MaxWeight = 0;
};

class RegAllocEvictionAdvisor {
public:
  virtual ~RegAllocEvictionAdvisor() = default;
  virtual MCRegister tryFindEvictionCandidate(const LiveInterval &, const AllocationOrder &,
                                              uint8_t, const SmallVirtRegSet &) const = 0;
  virtual bool canEvictHintInterference(const LiveInterval &, MCRegister,
                                        const SmallVirtRegSet &) const = 0;

protected:
  RegAllocEvictionAdvisor(const MachineFunction &, const RAGreedy &);
  bool canReassign(const LiveInterval &, MCRegister) const;

  const MachineFunction &MF;
  const RAGreedy &RA;
  LiveRegMatrix *Matrix;
  LiveIntervals *LIS;
  VirtRegMap *VRM;
  MachineRegisterInfo *MRI;
  const TargetRegisterInfo *TRI;
  const RegisterClassInfo &RegClassInfo;
  ArrayRef<uint8_t> RegCosts;
  bool EnableLocalReassign;
};

struct DefaultEvictionAdvisor : RegAllocEvictionAdvisor {
  DefaultEvictionAdvisor(const MachineFunction &F, const RAGreedy &Allocator)
      : RegAllocEvictionAdvisor(F, Allocator) {}
  MCRegister tryFindEvictionCandidate(const LiveInterval &, const AllocationOrder &, uint8_t,
                                      const SmallVirtRegSet &) const override;
  bool canEvictHintInterference(const LiveInterval &, MCRegister,
                                const SmallVirtRegSet &) const override;
  bool canEvictInterferenceBasedOnCost(const LiveInterval &, MCRegister, bool, EvictionCost &,
                                       const SmallVirtRegSet &) const;
};

class RegAllocPriorityAdvisor {
public:
  RegAllocPriorityAdvisor(const MachineFunction &, const RAGreedy &, SlotIndexes *);
  virtual ~RegAllocPriorityAdvisor() = default;
  virtual unsigned getPriority(const LiveInterval &) const = 0;

private:
  void *References[7];
  bool Settings[2];
};

struct DefaultPriorityAdvisor : RegAllocPriorityAdvisor {
  using RegAllocPriorityAdvisor::RegAllocPriorityAdvisor;
  unsigned getPriority(const LiveInterval &) const override;
};

// The allocator gets each function's advisors from these two passes.
class RegAllocEvictionAdvisorAnalysis : public ImmutablePass {
public:
  static char ID;
  RegAllocEvictionAdvisorAnalysis() : ImmutablePass(ID) {}
  virtual std::unique_ptr<RegAllocEvictionAdvisor> getAdvisor(const MachineFunction &,
                                                              const RAGreedy &) = 0;
  virtual void logRewardIfNeeded(const MachineFunction &, function_ref<float()>) {}
  StringRef getPassName() const override;

private:
  int Mode = 0;
};

class RegAllocPriorityAdvisorAnalysis : public ImmutablePass {
public:
  static char ID;
  RegAllocPriorityAdvisorAnalysis() : ImmutablePass(ID) {}
  virtual std::unique_ptr<RegAllocPriorityAdvisor> getAdvisor(const MachineFunction &,
                                                              const RAGreedy &) = 0;
  virtual void logRewardIfNeeded(const MachineFunction &, function_ref<float()>) {}
  StringRef getPassName() const override;

private:
  int Mode = 0;
};
#endif

// No release installs headers for the classes below.

// Its getPriority writes a range's size, stage and weight into the runner's three tensors, and then
// evaluates the runner.
class MLPriorityAdvisor : public RegAllocPriorityAdvisor {
public:
  MLPriorityAdvisor(const MachineFunction &, const RAGreedy &, SlotIndexes *, MLModelRunner *);
  unsigned getPriority(const LiveInterval &) const override;

private:
  void *RoomForMembers[32];
};

class RegAllocScore {
public:
  double getScore() const;

private:
  double Counts[6];
};

RegAllocScore calculateRegAllocScore(const MachineFunction &, const MachineBlockFrequencyInfo &);

} // namespace llvm
#pragma clang diagnostic pop
#pragma GCC visibility pop

#endif
