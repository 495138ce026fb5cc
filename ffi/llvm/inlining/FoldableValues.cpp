#include "inlining/FoldableValues.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;

namespace rlopt::inlining {
namespace {

// Calls that are nested deeper than this are taken to be pure, which keeps the recursion shallow.
constexpr unsigned MaxPurityDepth = 200;

bool pointsIntoVariable(const Value *V) {
  const auto *Global =
      V->getType()->isPointerTy() ? dyn_cast<GlobalVariable>(getUnderlyingObject(V)) : nullptr;
  return Global && !(Global->isConstant() && Global->hasInitializer());
}

bool returnsOnlyAConstant(const Function &F) {
  const auto *Return = dyn_cast<ReturnInst>(F.getEntryBlock().getTerminator());
  return Return && isa_and_present<ConstantData>(Return->getReturnValue());
}

// Whether an inline function returns a constant on one of its paths, which its arguments may
// choose.
bool maySelectAConstant(const Function &F) {
  if (F.isDeclaration() || F.arg_empty() || !F.hasFnAttribute(Attribute::InlineHint))
    return false;
  const auto *Return = dyn_cast<ReturnInst>(F.back().getTerminator());
  const auto *Choice = Return ? dyn_cast_or_null<PHINode>(Return->getReturnValue()) : nullptr;
  return Choice &&
         any_of(Choice->incoming_values(), [](const Use &U) { return isa<ConstantInt>(U); });
}

} // namespace

FoldableValues::FoldableValues(const Module &M) {
  for (const Function &F : M) {
    countUnknownArguments(F);
    // Other instructions whose operands are all constants have been folded already.
    for (const Instruction &I : instructions(F))
      if (const auto *Call = dyn_cast<CallBase>(&I); Call && callFolds(*Call))
        add(I);
  }
  while (!Worklist.empty())
    for (const Use &U : Worklist.pop_back_val()->uses())
      visitUse(U);
}

bool FoldableValues::contains(const Value *V) const {
  return isa<Constant>(V) ? !pointsIntoVariable(V) : Found.contains(V);
}

void FoldableValues::countUnknownArguments(const Function &F) {
  // Only a function that can vanish into its callers is never compiled for unknown arguments.
  if (F.isDeclaration() || !F.isDiscardableIfUnused() || F.use_empty() ||
      F.hasFnAttribute(Attribute::NoInline) || F.hasAddressTaken())
    return;
  for (const Argument &Parameter : F.args()) {
    const unsigned Unknown = count_if(F.users(), [&](const User *U) {
      const auto *Call = dyn_cast<CallBase>(U);
      if (!Call || Call->getCalledFunction() != &F)
        return false;
      const Value *Passed = Call->getArgOperand(Parameter.getArgNo());
      return !isa<Constant>(Passed) || !contains(Passed);
    });
    if (Unknown == 0)
      add(Parameter);
    else
      UnknownCalls[&Parameter] = Unknown;
  }
}

void FoldableValues::add(const Value &V) {
  if (Found.insert(&V).second)
    Worklist.push_back(&V);
}

void FoldableValues::visitUse(const Use &U) {
  const auto &I = *cast<Instruction>(U.getUser());
  if (const auto *Call = dyn_cast<CallBase>(&I); Call && Call->isArgOperand(&U)) {
    const Function *Callee = Call->getCalledFunction();
    if (Callee && U.getOperandNo() < Callee->arg_size()) {
      auto Entry = UnknownCalls.find(Callee->getArg(U.getOperandNo()));
      if (Entry != UnknownCalls.end() && --Entry->second == 0)
        add(*Entry->first);
    }
  }
  if (!Found.contains(&I) && folds(I))
    add(I);
}

// This is asked only of an instruction that has a foldable operand.
bool FoldableValues::folds(const Instruction &I) {
  using namespace PatternMatch;
  if (const auto *Call = dyn_cast<CallBase>(&I))
    return callFolds(*Call);
  // One side is enough to decide `a && b` or `a || b`.
  if (match(&I, m_LogicalOp()))
    return true;
  if (I.getType()->isVoidTy() || I.mayHaveSideEffects() || isa<AllocaInst>(I))
    return false;
  return all_of(I.operand_values(), [&](const Value *Operand) { return contains(Operand); });
}

bool FoldableValues::callFolds(const CallBase &Call) {
  const Function *Callee = Call.getCalledFunction();
  if (!Callee || Call.getType()->isVoidTy())
    return false;
  if (is_contained({Intrinsic::is_constant, Intrinsic::objectsize}, Callee->getIntrinsicID()))
    return true;
  if (!Callee->isDeclaration() && returnsOnlyAConstant(*Callee))
    return true;
  return all_of(Call.args(), [&](const Use &Passed) { return contains(Passed); }) &&
         (maySelectAConstant(*Callee) || isPure(*Callee));
}

bool FoldableValues::isPure(const Function &F, unsigned Depth) {
  if (F.isDeclaration())
    return F.isIntrinsic() && F.onlyAccessesArgMemory();
  if (auto [Entry, IsNew] = Purity.try_emplace(&F, true); !IsNew || Depth == MaxPurityDepth)
    return Entry->second;

  auto IsPureInstruction = [&](const Instruction &I) {
    if (const auto *Load = dyn_cast<LoadInst>(&I))
      return Load->isSimple() && !pointsIntoVariable(Load->getPointerOperand());
    if (const auto *Call = dyn_cast<CallBase>(&I))
      return Call->getType()->isVoidTy() ||
             (Call->getCalledFunction() && isPure(*Call->getCalledFunction(), Depth + 1));
    return !I.isAtomic();
  };
  const bool IsPure =
      !F.hasFnAttribute(Attribute::NoInline) && all_of(instructions(F), IsPureInstruction);
  return Purity[&F] = IsPure;
}

} // namespace rlopt::inlining
