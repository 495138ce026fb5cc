#include "core/CodeBytes.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace rlopt {

// The bytes that bring a value into a given register.
static int64_t bytesToMove(const Value *V) {
  if (isa<UndefValue>(V))
    return 0;
  if (const auto *Integer = dyn_cast<ConstantInt>(V))
    return Integer->getValue().isSignedIntN(8) ? 3 : 5;
  if (const auto *Other = dyn_cast<Constant>(V))
    return Other->isNullValue() ? 2 : 7;
  return isa<AllocaInst, GetElementPtrInst>(V) ? 4 : 3;
}

static int64_t bytesOfCall(const CallBase &Call) {
  if (const auto *Intrinsic = dyn_cast<IntrinsicInst>(&Call)) {
    if (Intrinsic->isAssumeLikeIntrinsic())
      return 0;
    return isa<MemIntrinsic>(Intrinsic) ? 11 : 5;
  }
  // An invoke also has an entry in the exception table.
  int64_t Bytes = (Call.isIndirectCall() ? 1 : 5) + (isa<InvokeInst>(Call) ? 4 : 0);
  for (const Value *Argument : Call.args())
    Bytes += bytesToMove(Argument);
  return Bytes;
}

int64_t estimateBytes(const Instruction &I) {
  if (const auto *Call = dyn_cast<CallBase>(&I))
    return bytesOfCall(*Call);
  auto ForAddress = [&] { return isa<Constant>(getLoadStorePointerOperand(&I)) ? 7 : 4; };
  switch (I.getOpcode()) {
  case Instruction::Alloca:
  case Instruction::BitCast:
  case Instruction::ExtractValue:
  case Instruction::Freeze:
  case Instruction::InsertValue:
  case Instruction::IntToPtr:
  case Instruction::PtrToInt:
  case Instruction::Ret:
  case Instruction::Trunc:
  case Instruction::Unreachable:
    return 0;
  case Instruction::GetElementPtr:
    return cast<GetElementPtrInst>(I).hasAllConstantIndices() ? 0 : 3;
  case Instruction::Load:
    return ForAddress();
  case Instruction::Store: {
    const Value *Stored = I.getOperand(0);
    return ForAddress() + (isa<Constant, GetElementPtrInst>(Stored) ? bytesToMove(Stored) : 0);
  }
  case Instruction::Br:
    return cast<BranchInst>(I).isConditional() ? 3 : 1;
  case Instruction::Switch:
    return 5 * I.getNumSuccessors();
  case Instruction::PHI:
    return I.getNumOperands();
  case Instruction::Select:
  case Instruction::Resume:
    return 7;
  default:
    return 3;
  }
}

} // namespace rlopt
