#include "inlining/Slices.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace rlopt::inlining {
namespace {

using FunctionSet = SetVector<const Function *>;

// A slice gets a copy of each callee of another slice that has at most this many instructions.
// Larger ones with several callers are hardly ever worth inlining.
constexpr size_t MaxCopiedInstructions = 40;
// No feature counts more uses of a function than this.
constexpr size_t MaxStandInCalls = 64;

const CallBase *directCall(const Use &U) {
  const auto *Call = dyn_cast<CallBase>(U.getUser());
  return Call && Call->isCallee(&U) ? Call : nullptr;
}

std::vector<FunctionSet> partition(const Module &M, size_t Limit) {
  std::vector<const Function *> Functions;
  DenseMap<const Function *, unsigned> Indices;
  // The size of each group is kept at the index of its leader.
  std::vector<size_t> Sizes;
  std::vector<std::pair<unsigned, unsigned>> ByUses;
  for (const Function &F : M) {
    if (F.isDeclaration())
      continue;
    ByUses.emplace_back(F.getNumUses(), Functions.size());
    Indices[&F] = Functions.size();
    Functions.push_back(&F);
    Sizes.push_back(F.getInstructionCount());
  }

  IntEqClasses Groups(Functions.size());
  llvm::sort(ByUses);
  for (const auto &[Uses, Callee] : ByUses) {
    for (const Use &U : Functions[Callee]->uses()) {
      const CallBase *Call = directCall(U);
      if (!Call)
        continue;
      const unsigned A = Groups.findLeader(Callee),
                     B = Groups.findLeader(Indices[Call->getCaller()]);
      // A function's only caller matters most to it, so that pair may exceed the limit.
      if (const size_t Sum = Sizes[A] + Sizes[B]; A != B && Sum <= (Uses == 1 ? 4 * Limit : Limit))
        Sizes[Groups.join(A, B)] = Sum;
    }
  }

  // Small groups share a slice. A group's leader is its first function.
  std::vector<FunctionSet> Slices;
  std::vector<size_t> SliceOfLeader(Functions.size());
  size_t Filled = 0;
  for (unsigned Index = 0; Index < Functions.size(); ++Index) {
    const unsigned Leader = Groups.findLeader(Index);
    if (Leader == Index) {
      if (Slices.empty() || (Filled > Limit / 4 && Filled + Sizes[Index] > Limit)) {
        Slices.emplace_back();
        Filled = 0;
      }
      Filled += Sizes[Index];
      SliceOfLeader[Index] = Slices.size() - 1;
    }
    Slices[SliceOfLeader[Leader]].insert(Functions[Index]);
  }
  return Slices;
}

void addSmallCallees(FunctionSet &Slice) {
  for (size_t Index = 0; Index < Slice.size(); ++Index)
    for (const Instruction &I : instructions(Slice[Index]))
      if (const auto *Call = dyn_cast<CallBase>(&I))
        if (const Function *Callee = Call->getCalledFunction();
            Callee && !Callee->isDeclaration() && !Slice.contains(Callee) &&
            Callee->getInstructionCount() <= MaxCopiedInstructions)
          Slice.insert(Callee);
}

// Adds a function that makes the calls of the other slices, and a list of the addresses they take.
void addStandIn(Module &Copy, const FunctionSet &Slice, ValueToValueMapTy &Copies) {
  LLVMContext &Context = Copy.getContext();
  IRBuilder<> Builder(Context);
  Function *StandIn =
      Function::Create(FunctionType::get(Builder.getVoidTy(), Builder.getInt32Ty(), false),
                       GlobalValue::ExternalLinkage, "rlopt.other.slices", Copy);
  StandIn->addFnAttr(Attribute::NoInline);
  StandIn->addFnAttr(Attribute::OptimizeNone);
  // Each callee gets a case of its own, because some never return.
  BasicBlock *Entry = BasicBlock::Create(Context, "", StandIn);
  BasicBlock *Exit = BasicBlock::Create(Context, "", StandIn);
  SwitchInst *Cases = SwitchInst::Create(StandIn->getArg(0), Exit, 0, Entry);
  ReturnInst::Create(Context, Exit);

  SmallVector<GlobalValue *> AddressTaken;
  for (const Function *Original : Slice) {
    auto *F = cast<Function>(Copies[Original]);
    size_t Calls = 0;
    for (const Use &U : Original->uses())
      if (const CallBase *Call = directCall(U))
        Calls += !Slice.contains(Call->getCaller());
    if (!all_of(Original->uses(), directCall))
      AddressTaken.push_back(F);

    Builder.SetInsertPoint(BasicBlock::Create(Context, "", StandIn));
    Cases->addCase(Builder.getInt32(Cases->getNumCases()), Builder.GetInsertBlock());
    SmallVector<Value *> Arguments;
    for (const Argument &Parameter : F->args())
      Arguments.push_back(PoisonValue::get(Parameter.getType()));
    for (size_t Count = 0; Count < std::min(Calls, MaxStandInCalls); ++Count) {
      CallInst *Call = Builder.CreateCall(F, Arguments);
      Call->setCallingConv(F->getCallingConv());
      Call->setIsNoInline();
    }
    Builder.CreateRetVoid();
  }
  appendToCompilerUsed(Copy, AddressTaken);
}

bool holdsLabel(const Constant &C) {
  return isa<BlockAddress>(C) ||
         (!isa<GlobalValue>(C) && any_of(C.operand_values(), [](const Value *Part) {
           return holdsLabel(*cast<Constant>(Part));
         }));
}

// The optimizer may look into a constant, but must not see only some of the stores to a variable.
// A table of labels cannot be copied without their function.
bool keepsInitializer(const GlobalVariable &Variable) {
  return Variable.isConstant() && Variable.hasInitializer() && !Variable.hasAppendingLinkage() &&
         !holdsLabel(*Variable.getInitializer());
}

// Leaves the bytes of the constants to the other slices, and removes what this one does not use.
void dropData(Module &Copy) {
  for (GlobalVariable &Variable : Copy.globals()) {
    Variable.setComdat(nullptr);
    if (Variable.hasInitializer())
      Variable.setLinkage(GlobalValue::AvailableExternallyLinkage);
  }
  for (GlobalVariable &Variable : make_early_inc_range(Copy.globals()))
    if (Variable.use_empty())
      Variable.eraseFromParent();
  for (Function &F : make_early_inc_range(Copy)) {
    F.removeDeadConstantUsers();
    if (F.isDeclaration() && F.use_empty())
      F.eraseFromParent();
  }
}

// A symbol that is declared here and used only behind some branch would pass for a hazard. Those
// that other slices define get a use that shows they exist.
void markOtherSlices(const Module &M, Module &Copy) {
  SmallVector<GlobalValue *> Defined;
  for (GlobalValue &G : Copy.global_values())
    if (const GlobalValue *Original = M.getNamedValue(G.getName());
        G.isDeclaration() && Original && !Original->isDeclaration())
      Defined.push_back(&G);
  appendToCompilerUsed(Copy, Defined);
}

} // namespace

void forEachSlice(const Module &M, size_t Instructions, function_ref<void(Module &)> Visit) {
  for (FunctionSet &Slice : partition(M, Instructions)) {
    addSmallCallees(Slice);
    ValueToValueMapTy Copies;
    const std::unique_ptr<Module> Copy = CloneModule(M, Copies, [&](const GlobalValue *G) {
      const auto *Variable = dyn_cast<GlobalVariable>(G);
      return Variable ? keepsInitializer(*Variable) : Slice.contains(dyn_cast<Function>(G));
    });
    dropData(*Copy);
    markOtherSlices(M, *Copy);
    addStandIn(*Copy, Slice, Copies);
    Visit(*Copy);
  }
}

} // namespace rlopt::inlining
