#include "allocation/Scorer.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace rlopt::allocation {

Scorer::Scorer(Policy Loaded, ArrayRef<const char *> FeatureNames, const char *OutputName)
    : Model(std::move(Loaded)) {
  Rows = Model.bindOutput(OutputName).value_or(0);
  if (Rows == 0) {
    Model.reject(Twine("the model has no f32 output '") + OutputName + "'");
    return;
  }
  TokensPerRow = findTokensPerRow();
  bindInputs(FeatureNames);
  if (const char *Opcodes = Model.metadata(protocol::VocabularyKey))
    for (StringRef Name : split(Opcodes, ' '))
      Vocabulary.try_emplace(Name, protocol::FirstOpcode + Vocabulary.size());
}

// The model chooses how many tokens it takes, so the size of its first such input tells.
size_t Scorer::findTokensPerRow() const {
  for (const rlopt_tensor &Input : Model.inputs())
    if (is_contained(protocol::Token::Keys, StringRef(Input.name)))
      return std::max<size_t>(Input.elements / Rows, 1);
  return 0;
}

void Scorer::bindInputs(ArrayRef<const char *> FeatureNames) {
  std::vector<FeatureSpec> Specs;
  for (const char *Name : FeatureNames)
    Specs.push_back(FeatureSpec::floats(Name, Rows));
  const size_t FirstTokenSpec = Specs.size();
  for (const char *Name : protocol::Token::Keys)
    Specs.push_back(FeatureSpec::floats(Name, Rows * TokensPerRow));
  const size_t MaskSpec = Specs.size();
  Specs.push_back(FeatureSpec::floats(protocol::MaskInput, Rows));
  Model.bindInputs(Specs);

  for (size_t Spec = 0; Spec < FirstTokenSpec; ++Spec)
    if (const std::optional<size_t> Offset = Model.inputOffset(Spec))
      FeatureColumns.push_back({Spec, *Offset});
  for (size_t Spec = FirstTokenSpec; Spec < MaskSpec; ++Spec)
    if (const std::optional<size_t> Offset = Model.inputOffset(Spec))
      TokenColumns.push_back({Spec - FirstTokenSpec, *Offset});
  MaskOffset = Model.inputOffset(MaskSpec);
}

// Rows without a candidate are filled with zeros.
void Scorer::writeFeatures(Scratch &Memory, ArrayRef<Candidate> Candidates) const {
  for (const Column &Feature : FeatureColumns) {
    float *Input = Memory.at<float>(Feature.Offset);
    for (size_t Row = 0; Row < Rows; ++Row)
      Input[Row] = Row < Candidates.size() ? Candidates[Row].Features[Feature.Index] : 0;
  }
  if (MaskOffset)
    for (size_t Row = 0; Row < Rows; ++Row)
      Memory.at<float>(*MaskOffset)[Row] = Row < Candidates.size();
}

void Scorer::writeTokens(Scratch &Memory, const MachineFunction &MF,
                         ArrayRef<Candidate> Candidates) const {
  for (const Column &Field : TokenColumns)
    std::fill_n(Memory.at<float>(Field.Offset), Rows * TokensPerRow, 0);
  for (size_t Row = 0; Row < Candidates.size(); ++Row) {
    Candidates[Row].forEachToken(TokensPerRow, [&](size_t Position, const Access &A) {
      const auto Known = Vocabulary.find(opcodeName(MF, A.Opcode));
      const TokenValues Token =
          makeToken(A, Known == Vocabulary.end() ? protocol::UnknownOpcode : Known->second);
      for (const Column &Field : TokenColumns)
        Memory.at<float>(Field.Offset)[Row * TokensPerRow + Position] = Token[Field.Index];
    });
  }
}

Scores Scorer::score(const MachineFunction &MF, ArrayRef<Candidate> Candidates) const {
  thread_local Scratch Memory;
  Memory.reserve(Model.scratchSize());

  Scores All;
  while (All.size() < Candidates.size()) {
    const ArrayRef<Candidate> Chunk = Candidates.drop_front(All.size()).take_front(Rows);
    writeFeatures(Memory, Chunk);
    writeTokens(Memory, MF, Chunk);
    const float *Output = Model.run(Memory, MF.getFunction().getContext());
    All.append(Output, Output + Chunk.size());
  }
  return All;
}

} // namespace rlopt::allocation
