#include "functions/Merging.h"
#include "compat/Version.h"
#include "core/Thunks.h"
#include "functions/Protocol.gen.h"
#include "functions/Scope.h"

#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace rlopt::functions {
namespace {

// Leaves the first member's instructions only those promises that hold for all members.
void generalize(const MergePlan &Plan) {
  Function &First = *Plan.Members.front()->F;
  compat::dropVariableLocations(First);
  for (const SimilarFunction *Other : drop_begin(Plan.Members)) {
    for (auto [Kept, Dropped] :
         zip(withoutDebugInstructions(First), withoutDebugInstructions(*Other->F))) {
      Kept.andIRFlags(&Dropped);
      if (auto *Call = dyn_cast<CallInst>(&Kept); Call && Call->isTailCall())
        Call->setTailCall(cast<CallInst>(Dropped).isTailCall());
    }
  }
  for (Instruction &I : instructions(First)) {
    I.dropUnknownNonDebugMetadata({LLVMContext::MD_prof});
    if (auto *Call = dyn_cast<CallBase>(&I))
      Call->setAttributes(withoutPromises(Call->getAttributes(), I.getContext()));
  }
}

// Moves the first member's body into a new function, whose last parameters are like these values.
Function &extractBody(const MergePlan &Plan, ArrayRef<Value *> Constants) {
  Function &First = *Plan.Members.front()->F;
  SmallVector<Type *> Parameters(First.getFunctionType()->params());
  for (const Value *Passed : Constants)
    Parameters.push_back(Passed->getType());
  Function &Merged = *Function::Create(
      FunctionType::get(First.getReturnType(), Parameters, /*isVarArg=*/false),
      GlobalValue::InternalLinkage, First.getAddressSpace(),
      GlobalValue::dropLLVMManglingEscape(First.getName()) + protocol::MergedSuffix,
      First.getParent());
  Merged.setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  Merged.setCallingConv(First.getCallingConv());
  Merged.setAttributes(withoutPromises(First.getAttributes(), First.getContext()));
  Merged.removeFnAttr(Attribute::AlwaysInline);
  Merged.addFnAttr(Attribute::NoInline);
  if (First.hasPersonalityFn())
    Merged.setPersonalityFn(First.getPersonalityFn());
  Merged.setSubprogram(First.getSubprogram());
  First.setSubprogram(nullptr);

  Merged.splice(Merged.end(), &First);
  for (auto [Old, New] : zip(First.args(), Merged.args()))
    Old.replaceAllUsesWith(&New);
  for (const auto [Parameter, Operand] : zip(Plan.ParameterOf, Plan.Members.front()->Constants))
    if (Parameter)
      Operand->set(Merged.getArg(First.arg_size() + *Parameter));
  return Merged;
}

void makeThunk(Function &F, Function &Merged, ArrayRef<Value *> Constants) {
  DISubprogram *Subprogram = F.getSubprogram();
  replaceBodyWithCall(F, Merged, Constants);
  if (Subprogram) {
    F.setSubprogram(Subprogram);
    for (Instruction &I : F.front())
      I.setDebugLoc(DILocation::get(F.getContext(), Subprogram->getScopeLine(), 0, Subprogram));
  }
  SwitchSet Switches;
  Switches.set(Switch::PlainConstants, hasSwitch(F, Switch::PlainConstants));
  Switches.attachTo(F);
}

} // namespace

bool canBecomeThunk(const Function &F) {
  return !F.isVarArg() && hasMergeableBody(F) && none_of(F.args(), [](const Argument &Each) {
    return Each.hasPassPointeeByValueCopyAttr() || Each.hasNestAttr() || Each.hasSwiftErrorAttr();
  });
}

void merge(const MergePlan &Plan) {
  std::vector<SmallVector<Value *>> Constants;
  for (const SimilarFunction *Member : Plan.Members)
    Constants.push_back(Plan.constantsOf(*Member));
  generalize(Plan);
  Function &Merged = extractBody(Plan, Constants.front());
  for (const auto [Member, Passed] : zip(Plan.Members, Constants))
    makeThunk(*Member->F, Merged, Passed);
}

void dissolveThunk(Function &Thunk) {
  SmallVector<CallBase *> Calls;
  for (Use &U : Thunk.uses()) {
    auto *Call = dyn_cast<CallBase>(U.getUser());
    if (!Call || !Call->isCallee(&U) || Call->getCalledFunction() != &Thunk ||
        Call->isMustTailCall() || Call->isNoInline() || Call->hasOperandBundles())
      return;
    Calls.push_back(Call);
  }
  int ArgumentBytes = 0;
  for (const Value *Passed :
       drop_begin(cast<CallInst>(Thunk.front().front()).args(), Thunk.arg_size()))
    ArgumentBytes += bytesOfArgument(*cast<Constant>(Passed), Thunk);
  if (!Thunk.hasLocalLinkage() || mayBeDiscarded(Thunk) ||
      (int(Calls.size()) - 1) * ArgumentBytes >= bytesOfThunk(Thunk))
    return;
  for (CallBase *Call : Calls) {
    InlineFunctionInfo Info;
    InlineFunction(*Call, Info);
  }
  if (Thunk.use_empty())
    Thunk.eraseFromParent();
}

} // namespace rlopt::functions
