#include "allocation/UnsavedRegisters.h"

#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;

namespace rlopt::allocation {

// Whether nothing but the allocator can put a value into any part of the register.
static bool isUntouched(const MachineFunction &MF, MCRegister PhysReg) {
  const MachineRegisterInfo &MRI = MF.getRegInfo();
  for (MCRegAliasIterator Alias(PhysReg, MRI.getTargetRegisterInfo(), true); Alias.isValid();
       ++Alias)
    if (!MRI.reg_nodbg_empty(*Alias) || MRI.isLiveIn(*Alias))
      return false;
  // This also looks at the calls, since one with another convention may destroy the register.
  return MRI.isAllocatable(PhysReg) && !MRI.isPhysRegModified(PhysReg);
}

void UnsavedRegisters::withhold() {
  for (const MCPhysReg *PhysReg = MF.getRegInfo().getCalleeSavedRegs(); *PhysReg; ++PhysReg)
    if (isUntouched(MF, *PhysReg))
      Withheld.push_back(*PhysReg);
  for (const MCRegister PhysReg : Withheld)
    setLive(PhysReg, true);
}

void UnsavedRegisters::setLive(MCRegister PhysReg, bool IsLive) {
  const SlotIndex Start = LIS.getMBBStartIdx(&MF.front()), End = LIS.getMBBEndIdx(&MF.back());
  for (const auto Unit : MF.getSubtarget().getRegisterInfo()->regunits(PhysReg)) {
    LiveRange &Fixed = LIS.getRegUnit(Unit);
    Fixed.clear();
    if (IsLive)
      Fixed.addSegment({Start, End, Fixed.getNextValue(Start, LIS.getVNInfoAllocator())});
  }
}

MCRegister UnsavedRegisters::findFor(const LiveInterval &Range, ArrayRef<MCPhysReg> Order) {
  const TargetRegisterInfo &TRI = *MF.getSubtarget().getRegisterInfo();
  for (const MCRegister PhysReg : Order) {
    SmallVector<MCRegister, 2> Parts;
    copy_if(Withheld, std::back_inserter(Parts),
            [&](MCRegister Each) { return TRI.regsOverlap(Each, PhysReg); });
    if (Parts.empty())
      continue;
    // A register that is larger than what a callee preserves may be unfit for other reasons.
    for (const MCRegister Part : Parts)
      setLive(Part, false);
    const bool IsFree = Matrix.checkInterference(Range, PhysReg) == LiveRegMatrix::IK_Free;
    for (const MCRegister Part : Parts)
      setLive(Part, true);
    if (IsFree)
      return PhysReg;
  }
  return {};
}

void UnsavedRegisters::release(MCRegister PhysReg) {
  const TargetRegisterInfo &TRI = *MF.getSubtarget().getRegisterInfo();
  erase_if(Withheld, [&](MCRegister Each) {
    if (!TRI.regsOverlap(Each, PhysReg))
      return false;
    setLive(Each, false);
    // The splitter caches what it knows of a register until the set of ranges in it changes.
    // Clearing that set, which is empty, counts as a change.
    for (const auto Unit : TRI.regunits(Each))
      Matrix.getLiveUnions()[static_cast<unsigned>(Unit)].clear();
    ++Released;
    return true;
  });
}

void UnsavedRegisters::releaseAll() {
  while (!Withheld.empty())
    release(Withheld.back());
}

} // namespace rlopt::allocation
