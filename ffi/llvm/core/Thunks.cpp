#include "core/Thunks.h"

#include "llvm/IR/IRBuilder.h"

using namespace llvm;

namespace rlopt {

bool hasMergeableBody(const Function &F) {
  // Other metadata than debug information is a profile's counts, or a type that CFI checks.
  SmallVector<std::pair<unsigned, MDNode *>> Metadata;
  F.getAllMetadata(Metadata);
  return Metadata.size() == (F.getSubprogram() ? 1 : 0) && !F.hasFnAttribute(Attribute::NoMerge) &&
         none_of(F, [](const BasicBlock &Block) { return Block.hasAddressTaken(); });
}

void replaceBodyWithCall(Function &From, Function &To, ArrayRef<Value *> OtherArguments) {
  From.dropAllReferences();
  IRBuilder<> Builder(BasicBlock::Create(From.getContext(), "", &From));
  SmallVector<Value *> Arguments(make_pointer_range(From.args()));
  append_range(Arguments, OtherArguments);
  CallInst *Call = Builder.CreateCall(&To, Arguments);
  Call->setCallingConv(To.getCallingConv());
  Call->setAttributes(To.getAttributes().removeFnAttributes(To.getContext()));
  Call->setTailCall();
  if (Call->getType()->isVoidTy())
    Builder.CreateRetVoid();
  else
    Builder.CreateRet(Call);
}

} // namespace rlopt
