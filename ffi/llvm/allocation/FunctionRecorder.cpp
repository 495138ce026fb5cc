#include "allocation/FunctionRecorder.h"
#include "allocation/AllocatorCost.h"
#include "core/SymbolId.h"

#include "llvm/CodeGen/MachineRegisterInfo.h"

using namespace llvm;

namespace rlopt::allocation {

// This limits the length of a function's line.
static constexpr size_t MaxRecordedRanges = 4000;
// A float holds only the low 24 bits of a register's number exactly.
static constexpr unsigned ExactFloatBits = 0xffffff;

void FunctionRecorder::appendTokens(const MachineFunction &MF, const Candidate &Row,
                                    std::vector<float> &To) {
  Row.forEachToken(options::Tokens, [&](size_t, const Access &A) {
    const StringRef Name = opcodeName(MF, A.Opcode);
    if (NamedOpcodes.insert(A.Opcode).second)
      Line.Opcodes.push_back(Name.str());
    append_range(To, makeToken(A, 1 + fnv1aHash(Name) % protocol::OpcodeIdModulus));
  });
}

void FunctionRecorder::addAllRanges(LiveRanges &Ranges) {
  const MachineRegisterInfo &MRI = Ranges.MF.getRegInfo();
  for (unsigned Index = 0; Index < MRI.getNumVirtRegs(); ++Index) {
    const Register VirtReg = Register::index2VirtReg(Index);
    if (MRI.reg_nodbg_empty(VirtReg))
      continue;
    if (Line.Ranges.size() == MaxRecordedRanges)
      return;
    const Candidate Row{{}, {&Ranges.summary(Ranges.LIS.getInterval(VirtReg))}, VirtReg};
    appendTokens(Ranges.MF, Row, Line.Ranges.emplace_back());
  }
}

void FunctionRecorder::addDecision(const MachineFunction &MF, float Action,
                                   ArrayRef<const Candidate *> Rows,
                                   std::optional<double> Outcome) {
  Values.push_back(Action);
  for (const Candidate *Row : Rows) {
    append_range(Values, Row->Features);
    Values.push_back(Row->HeaviestRange.id() & ExactFloatBits);
    // A row with fewer tokens than the header says is padded with zeros.
    const size_t RowEnd = Values.size() + options::Tokens * std::tuple_size_v<TokenValues>;
    appendTokens(MF, *Row, Values);
    Values.resize(RowEnd);
  }
  if (Outcome)
    Line.Outcomes.push_back(*Outcome);
}

Record FunctionRecorder::finish(const MachineFunction &MF, double Score, double Cost,
                                bool WasUnderPressure) {
  Line.Function = symbolId(MF.getFunction());
  Line.Score = Score;
  Line.Cost = Cost;
  const std::optional<uint64_t> Calls = profiledCalls(MF.getFunction());
  Line.HasProfile = Calls.has_value();
  Line.Calls = Calls.value_or(0);
  Line.UnderPressure = WasUnderPressure;
  Line.Values = Values.size();

  Record Part;
  Part.addLine(Line);
  Part.addValues<float>(Values);
  Line = {};
  Values.clear();
  return Part;
}

} // namespace rlopt::allocation
