#include "compat/RegAllocLayout.h"

#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;

namespace rlopt::compat {
namespace {

// An object with marked memory behind it, which shows if its constructor wrote too far. The object
// is never destroyed, because that would rely on the layout that is in question.
template <typename T> class Fenced {
public:
  template <typename... Args> explicit Fenced(Args &&...Arguments) {
    std::memset(Memory, Mark, sizeof(Memory));
    Object = new (Memory) T(std::forward<Args>(Arguments)...);
  }

  bool fits() const {
    const volatile char *Bytes = Memory;
    return std::all_of(Bytes + sizeof(T), Bytes + sizeof(Memory), [](char B) { return B == Mark; });
  }

  const T *operator->() const { return Object; }

private:
  static constexpr char Mark = 0x5a;
  alignas(T) char Memory[sizeof(T) + 1024];
  const T *Object;
};

struct InspectedAdvisor final : RegAllocEvictionAdvisor {
  InspectedAdvisor(const MachineFunction &F, const RAGreedy &Allocator)
      : RegAllocEvictionAdvisor(F, Allocator) {}

  // The members that are compared directly come first, so no wrong pointer is followed.
  bool describes(const MachineFunction &F, const RAGreedy &Allocator) const {
    return &MF == &F && &RA == &Allocator && MRI == &F.getRegInfo() &&
           TRI == F.getSubtarget().getRegisterInfo() && RegCosts.size() == TRI->getNumRegs() &&
           &VRM->getMachineFunction() == &F;
  }

  MCRegister tryFindEvictionCandidate(const LiveInterval &, const AllocationOrder &, uint8_t,
                                      const SmallVirtRegSet &) const override {
    return {};
  }
  bool canEvictHintInterference(const LiveInterval &, MCRegister,
                                const SmallVirtRegSet &) const override {
    return false;
  }
};

} // namespace

bool advisorLayoutsMatch(const MachineFunction &MF, const RAGreedy &RA) {
  const Fenced<InspectedAdvisor> Eviction(MF, RA);
  return Eviction.fits() && Eviction->describes(MF, RA) &&
         Fenced<DefaultPriorityAdvisor>(MF, RA, nullptr).fits();
}

} // namespace rlopt::compat
