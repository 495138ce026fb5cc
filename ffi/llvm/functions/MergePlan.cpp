#include "functions/MergePlan.h"
#include "core/CodeBytes.h"
#include "functions/Architecture.h"

#include "llvm/IR/Instructions.h"

#include <map>
#include <set>

using namespace llvm;

namespace rlopt::functions {
namespace {

// A plan looks at this many functions after its first one, which bounds the time.
constexpr size_t MaxPartners = 24;
constexpr unsigned MaxParameters = 6;

struct MergeCosts {
  // The size of the code, in percent of the estimate for x86-64. Outlining would have shared a part
  // of it anyway, so these are on the low side.
  int CodePercent;
  unsigned ArgumentRegisters;
  int Jump, UnwindEntry, Integer, Address;
};

MergeCosts mergeCosts(const Function &F) {
  const int Unwinds = F.needsUnwindTableEntry();
  switch (architectureOf(*F.getParent())) {
  case Architecture::X86:
    return {70, 6, 5, 28 * Unwinds, 5, 7};
  case Architecture::Arm:
    return {45, 4, 4, 8 * Unwinds, 3, 7};
  case Architecture::AArch64:
    return {70, 8, 4, 28 * Unwinds, 4, 8};
  default:
    return {55, 8, 6, 28 * Unwinds, 3, 8};
  }
}

bool hasLandingPad(const Function &F) {
  return any_of(F, [](const BasicBlock &Block) { return Block.isLandingPad(); });
}

int bytesOfBody(Function &F) {
  int64_t Bytes = 0;
  for (const Instruction &I : instructions(F))
    Bytes += estimateBytes(I);
  const MergeCosts Costs = mergeCosts(F);
  return Bytes * Costs.CodePercent / 100 + Costs.UnwindEntry * (hasLandingPad(F) ? 2 : 1);
}

int estimateSaving(const MergePlan &Plan, int BodyBytes) {
  const Function &First = *Plan.Members.front()->F;
  // A parameter must be kept somewhere, and cannot be part of an instruction as a constant can.
  constexpr int BytesToKeep = 6, BytesPerUse = 2, BytesOnStack = 8;
  const size_t Arguments = First.arg_size() + Plan.Parameters;
  const size_t Registers = mergeCosts(First).ArgumentRegisters;
  const int OnStack = Plan.Parameters && Arguments > Registers ? Arguments - Registers + 1 : 0;

  const int Uses = count_if(Plan.ParameterOf, [](auto Parameter) { return Parameter.has_value(); });
  int Saving = -BodyBytes - BytesToKeep * Plan.Parameters - BytesPerUse * Uses;
  std::set<SmallVector<Value *>> Variants;
  for (const SimilarFunction *Member : Plan.Members) {
    const SmallVector<Value *> Passed = Plan.constantsOf(*Member);
    // The linker folds equal functions, unless they have exception tables.
    const bool IsNew = Variants.insert(Passed).second;
    if (IsNew || hasLandingPad(First))
      Saving += BodyBytes;
    if (!IsNew)
      continue;
    Saving -= bytesOfThunk(First) + BytesOnStack * OnStack;
    for (const Value *Argument : Passed)
      Saving -= bytesOfArgument(*cast<Constant>(Argument), First);
  }
  return Plan.Parameters <= MaxParameters ? Saving : INT_MIN;
}

// Constants that go together in all members share a parameter.
MergePlan plan(std::vector<const SimilarFunction *> Members, int BodyBytes) {
  MergePlan Plan{std::move(Members), {}};
  std::map<SmallVector<const Value *, 8>, unsigned> Columns;
  for (size_t Index = 0; Index < Plan.Members.front()->Constants.size(); ++Index) {
    SmallVector<const Value *, 8> Column;
    for (const SimilarFunction *Member : Plan.Members)
      Column.push_back(Member->Constants[Index]->get());
    Plan.ParameterOf.emplace_back();
    if (!all_equal(Column))
      Plan.ParameterOf.back() = Columns.try_emplace(Column, Columns.size()).first->second;
  }
  Plan.Parameters = Columns.size();
  Plan.Saving = estimateSaving(Plan, BodyBytes);
  return Plan;
}

} // namespace

SmallVector<Value *> MergePlan::constantsOf(const SimilarFunction &Member) const {
  SmallVector<Value *> Passed(Parameters);
  for (const auto [Parameter, Operand] : zip(ParameterOf, Member.Constants))
    if (Parameter)
      Passed[*Parameter] = Operand->get();
  return Passed;
}

int bytesOfThunk(const Function &F) { return mergeCosts(F).Jump + mergeCosts(F).UnwindEntry; }

int bytesOfArgument(const Constant &Passed, const Function &In) {
  // The address of a symbol from a shared library takes a slot and a relocation.
  constexpr int BytesOfImport = 24;
  const auto *Symbol = dyn_cast<GlobalValue>(&Passed);
  if (Symbol && isa<Function>(Symbol) && !Symbol->isDSOLocal())
    return mergeCosts(In).Address + BytesOfImport;
  return isa<ConstantData>(Passed) ? mergeCosts(In).Integer : mergeCosts(In).Address;
}

MergePlan planMerge(std::vector<const SimilarFunction *> Members) {
  const int BodyBytes = bytesOfBody(*Members.front()->F);
  return plan(std::move(Members), BodyBytes);
}

std::vector<MergePlan> planMerges(ArrayRef<SimilarFunction> Group) {
  const int BodyBytes = bytesOfBody(*Group.front().F);
  std::vector<MergePlan> Plans;
  if (BodyBytes <= bytesOfThunk(*Group.front().F))
    return Plans;
  std::vector<bool> IsPlanned(Group.size());
  for (size_t First = 0; First < Group.size(); ++First) {
    if (IsPlanned[First])
      continue;
    MergePlan Best = plan({&Group[First]}, BodyBytes);
    for (size_t Next = First + 1; Next < Group.size() && Next <= First + MaxPartners; ++Next) {
      if (IsPlanned[Next])
        continue;
      std::vector<const SimilarFunction *> Members = Best.Members;
      Members.push_back(&Group[Next]);
      if (MergePlan Larger = plan(std::move(Members), BodyBytes); Larger.Saving >= Best.Saving)
        Best = std::move(Larger);
    }
    if (Best.Saving <= 0)
      continue;
    for (const SimilarFunction *Member : Best.Members)
      IsPlanned[Member - Group.data()] = true;
    Plans.push_back(std::move(Best));
  }
  return Plans;
}

} // namespace rlopt::functions
