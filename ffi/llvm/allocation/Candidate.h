// One row of an allocation policy's input, to which the policy gives a score.

#ifndef RLOPT_LLVM_ALLOCATION_CANDIDATE_H
#define RLOPT_LLVM_ALLOCATION_CANDIDATE_H

#include "allocation/LiveRanges.h"

#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

// From one list of features, these macros make a struct of floats and an array of their names.
#define RLOPT_FEATURE_FIELD(Name) float Name = 0;
#define RLOPT_FEATURE_NAME(Name) #Name,

namespace rlopt::allocation {

// Views a struct of features as an array, in the order of the struct's `Names`.
template <typename Features> llvm::ArrayRef<float> featureValues(const Features &Values) {
  static_assert(sizeof(Features) == std::size(Features::Names) * sizeof(float));
  return {reinterpret_cast<const float *>(&Values), std::size(Features::Names)};
}

struct Candidate {
  llvm::ArrayRef<float> Features;
  // The live ranges that the row describes.
  llvm::SmallVector<const RangeSummary *, 2> Ranges;
  // The virtual register of the range that has the highest spill weight.
  llvm::Register HeaviestRange;

  // Calls `Visit(Index, Access)` for the first `Limit` accesses of the ranges. Each becomes a
  // token.
  template <typename Visitor> void forEachToken(size_t Limit, Visitor Visit) const {
    size_t Index = 0;
    for (const RangeSummary *Range : Ranges) {
      for (const Access &A : Range->Accesses) {
        if (Index == Limit)
          return;
        Visit(Index++, A);
      }
    }
  }
};

// A token's fields, in the order of protocol::Token::Keys.
using TokenValues = std::array<float, std::size(protocol::Token::Keys)>;

// Returns the token for an access. Models and records number the opcodes in different ways, so the
// caller gives that number.
inline TokenValues makeToken(const Access &A, float Opcode) {
  protocol::Token Token;
  Token.Opcode = Opcode;
  Token.IsUse = A.Reads;
  Token.IsDef = A.Writes;
  Token.Frequency = A.Frequency;
  return llvm::bit_cast<TokenValues>(Token);
}

// The numbers of opcodes differ between releases of LLVM, so models and records go by their names.
inline llvm::StringRef opcodeName(const llvm::MachineFunction &MF, unsigned Opcode) {
  return MF.getSubtarget().getInstrInfo()->getName(Opcode);
}

} // namespace rlopt::allocation

#endif
