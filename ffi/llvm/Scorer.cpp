#include "Scorer.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace rlopt;

// Token 0 is padding, and token 2 hides an opcode in training.
static constexpr float UnknownOpcode = 1, FirstOpcode = 3;

Scorer::Scorer(const ModelFile &File, ArrayRef<const char *> Features, const char *Output)
    : File(File) {
  Failure = File.Failure.empty() ? bind(Features, Output) : File.Failure;
}

std::string Scorer::bind(ArrayRef<const char *> Features, const char *Output) {
  rlopt_tensor Tensor;
  if (rlopt_model_output(&File.Model, Output, &Tensor) != RLOPT_OK || Tensor.type != RLOPT_TYPE_F32)
    return std::string("the model has no f32 output '") + Output + "'";
  Rows = Tensor.elements, OutputOffset = Tensor.offset;

  constexpr const char *ExtraNames[Extras] = {"mask", "opcodes", "is_use", "is_def", "frequency"};
  for (size_t Index = 0; rlopt_model_input_at(&File.Model, Index, &Tensor) == RLOPT_OK; ++Index) {
    const std::string Name = Tensor.name;
    const size_t Feature = find(Features, Name) - Features.begin();
    const size_t Other = find(ExtraNames, Name) - ExtraNames;
    if (Feature < Features.size())
      Bindings.emplace_back(Feature, Tensor.offset);
    else if (Other < Extras)
      Offsets[Other] = Tensor.offset;
    else
      return "the model needs the feature '" + Name + "', which this plugin lacks";
    const bool IsToken = Other > Mask && Other < Extras;
    if (IsToken && !Tokens)
      Tokens = std::max<size_t>(Tensor.elements / Rows, 1);
    const size_t Elements = Rows * (IsToken ? Tokens : 1);
    if (Tensor.type != RLOPT_TYPE_F32 || Tensor.elements != Elements)
      return "the model's input '" + Name + "' is not " + std::to_string(Elements) + " f32";
  }
  if (const char *Names = rlopt_model_metadata(&File.Model, "opcodes"))
    for (StringRef Name : split(Names, ' '))
      Vocabulary.try_emplace(Name, FirstOpcode + Vocabulary.size());
  return "";
}

const Scorer *Scorer::checked(LLVMContext &Context) const {
  if (!Failure.empty())
    File.report(Context, Failure);
  return Failure.empty() ? this : nullptr;
}

void Scorer::fill(char *Scratch, const MachineFunction &MF, ArrayRef<Candidate> Given) const {
  auto At = [&](size_t Offset) { return reinterpret_cast<float *>(Scratch + Offset); };
  for (auto [Feature, Offset] : Bindings)
    for (size_t Row = 0; Row < Rows; ++Row)
      At(Offset)[Row] = Row < Given.size() ? Given[Row].Features[Feature] : 0;
  for (size_t Input = 0; Input < Extras; ++Input)
    if (Offsets[Input])
      std::fill_n(At(*Offsets[Input]), Rows * (Input == Mask ? 1 : Tokens), 0);

  auto Set = [&](Extra Input, size_t Index, float Value) {
    if (Offsets[Input])
      At(*Offsets[Input])[Index] = Value;
  };
  for (size_t Row = 0; Row < Given.size(); ++Row) {
    Set(Mask, Row, 1);
    Given[Row].forTokens(Tokens, [&](size_t Index, const Access &One) {
      Index += Row * Tokens;
      Set(Opcodes, Index, std::max(Vocabulary.lookup(opcodeName(MF, One.Opcode)), UnknownOpcode));
      Set(IsUse, Index, One.Reads);
      Set(IsDef, Index, One.Writes);
      Set(Frequency, Index, One.Frequency);
    });
  }
}

SmallVector<float, 33> Scorer::scores(const MachineFunction &MF,
                                      ArrayRef<Candidate> Candidates) const {
  struct alignas(64) CacheLine {
    char Bytes[64];
  };
  thread_local std::vector<CacheLine> Memory;
  const size_t Size = rlopt_model_scratch_size(&File.Model);
  Memory.resize(std::max(Memory.size(), Size / sizeof(CacheLine) + 1));
  char *Scratch = reinterpret_cast<char *>(Memory.data());

  SmallVector<float, 33> Scores;
  while (Scores.size() < Candidates.size()) {
    const auto Given = Candidates.drop_front(Scores.size()).take_front(Rows);
    fill(Scratch, MF, Given);
    if (const rlopt_status Status = rlopt_model_run(&File.Model, Scratch, Size); Status != RLOPT_OK)
      File.report(MF.getFunction().getContext(), rlopt_status_message(Status));
    append_range(Scores, ArrayRef(reinterpret_cast<float *>(Scratch + OutputOffset), Given.size()));
  }
  return Scores;
}
