// One thing that an allocation policy scores.

#ifndef RLOPT_LLVM_CANDIDATE_H
#define RLOPT_LLVM_CANDIDATE_H

#include "LiveRanges.h"
#include "SymbolId.h"

#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

// These make a struct of floats, and the list of their names, from one list of features.
#define RLOPT_FEATURE_FIELD(Name) float Name = 0;
#define RLOPT_FEATURE_NAME(Name) #Name,

namespace rlopt {

struct Candidate {
  // In the order of its problem's names.
  const float *Features;
  // The live ranges that it is about, and the register of the heaviest.
  llvm::SmallVector<const RangeSummary *, 2> Ranges;
  llvm::Register Heaviest;

  // The first of their accesses, each with its index.
  template <typename Visitor> void forTokens(size_t Most, Visitor Visit) const {
    size_t Index = 0;
    for (const RangeSummary *Range : Ranges)
      for (const Access &One : Range->Accesses)
        if (Index < Most)
          Visit(Index++, One);
  }
};

// An opcode's number differs between releases of LLVM, so it is known by its name.
inline llvm::StringRef opcodeName(const llvm::MachineFunction &MF, unsigned Opcode) {
  return MF.getSubtarget().getInstrInfo()->getName(Opcode);
}

} // namespace rlopt

#endif
