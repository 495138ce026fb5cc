#include "functions/Features.h"
#include "functions/Architecture.h"
#include "functions/Switches.h"

#include "llvm/IR/GetElementPtrTypeIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace rlopt::functions {

std::vector<int64_t> FunctionFeatures::values() const {
#define RLOPT_VALUE(Name) Name,
  std::vector<int64_t> Values{RLOPT_FUNCTION_FEATURES(RLOPT_VALUE)};
#undef RLOPT_VALUE
  Values.resize(Values.size() + std::size(AllSwitches));
  return Values;
}

const std::vector<std::string> &featureNames() {
  static const std::vector<std::string> All = [] {
#define RLOPT_NAME(Name) #Name,
    std::vector<std::string> Names{RLOPT_FUNCTION_FEATURES(RLOPT_NAME)};
#undef RLOPT_NAME
    for (const SwitchInfo &Info : AllSwitches) {
      std::string &Name = Names.emplace_back(std::string("about_") + Info.Name);
      std::replace(Name.begin(), Name.end(), '-', '_');
    }
    return Names;
  }();
  return All;
}

namespace {

bool becomesCode(const Instruction &I) {
  const auto *Intrinsic = dyn_cast<IntrinsicInst>(&I);
  return !Intrinsic || !Intrinsic->isAssumeLikeIntrinsic();
}

bool becomesCall(const Instruction &I) {
  return isa<CallBase>(I) && (!isa<IntrinsicInst>(I) || isa<MemIntrinsic>(I));
}

// Returns the first or the last of these instructions that is work and not control flow.
template <typename Range> const Instruction *firstWork(Range &&Instructions) {
  for (const Instruction &I : Instructions)
    if (becomesCode(I) && !I.isTerminator() && !isa<PHINode>(I))
      return &I;
  return nullptr;
}

bool areSimilar(const Instruction *A, const Instruction *B) {
  return A && B && A != B && A->getOpcode() == B->getOpcode() &&
         (!isa<CallBase>(A) ||
          cast<CallBase>(A)->getCalledOperand() == cast<CallBase>(B)->getCalledOperand());
}

class FeatureCounter {
public:
  FeatureCounter(const Function &F, const LoopInfo &Loops)
      : F(F), Loops(Loops), Layout(F.getParent()->getDataLayout()) {}

  FunctionFeatures count() {
    const Architecture Target = architectureOf(*F.getParent());
    Of.is_x86 = Target == Architecture::X86;
    Of.is_arm = Target == Architecture::Arm;
    Of.is_aarch64 = Target == Architecture::AArch64;
    Of.is_riscv = Target == Architecture::RISCV;
    Of.is_position_independent = F.getParent()->getPICLevel() != PICLevel::NotPIC;
    Of.is_linkonce = F.isWeakForLinker();
    Of.has_unwind_table = F.needsUnwindTableEntry();
    const StringRef FramePointer = F.getFnAttribute("frame-pointer").getValueAsString();
    Of.has_frame_pointer = !FramePointer.empty() && FramePointer != "none";
    Of.arguments = F.arg_size();
    for (const BasicBlock &Block : F)
      addBlock(Block);
    addValuesAcrossCalls();
    return Of;
  }

private:
  void addBlock(const BasicBlock &Block) {
    ++Of.blocks;
    Of.loops += Loops.isLoopHeader(&Block);
    Of.loop_depth = std::max<int64_t>(Of.loop_depth, Loops.getLoopDepth(&Block));
    Of.landing_pads += Block.isLandingPad();
    const Instruction *Previous = nullptr;
    for (const BasicBlock *Predecessor : predecessors(&Block)) {
      if (Predecessor->getSingleSuccessor()) {
        const Instruction *Last = firstWork(reverse(*Predecessor));
        Of.similar_predecessors += areSimilar(std::exchange(Previous, Last), Last);
      }
    }
    if (const Instruction *End = Block.getTerminator(); End->getNumSuccessors() == 2)
      Of.similar_successors +=
          areSimilar(firstWork(*End->getSuccessor(0)), firstWork(*End->getSuccessor(1)));
    const int64_t Before = Of.instructions;
    for (const Instruction &I : Block)
      if (becomesCode(I))
        addInstruction(I, Loops.getLoopDepth(&Block) > 0);
    Of.largest_block = std::max(Of.largest_block, Of.instructions - Before);
    addValuesWithin(Block);
  }

  // Finds the most values that wait for a use in the block, if it runs in the order of its IR.
  void addValuesWithin(const BasicBlock &Block) {
    SmallPtrSet<const Value *, 32> Waiting;
    for (const Instruction &I : reverse(Block)) {
      if (isa<PHINode>(I) || !becomesCode(I))
        continue;
      Waiting.erase(&I);
      for (const Value *Operand : I.operands())
        if (isa<Instruction, Argument>(Operand) && !isa<AllocaInst>(Operand))
          Waiting.insert(Operand);
      Of.values_within_block = std::max<int64_t>(Of.values_within_block, Waiting.size());
    }
  }

  void addInstruction(const Instruction &I, bool IsInLoop) {
    ++Of.instructions;
    Of.loop_instructions += IsInLoop;
    Of.dead_ends += isa<UnreachableInst>(I);
    Of.conditional_branches += isa<BranchInst>(I) && I.getNumSuccessors() == 2;
    Of.switch_cases += isa<SwitchInst>(I) ? I.getNumSuccessors() - 1 : 0;
    Of.selects += isa<SelectInst>(I);
    Of.floating_point_values += I.getType()->isFPOrFPVectorTy();
    Of.wide_integer_values += I.getType()->isIntegerTy() &&
                              I.getType()->getIntegerBitWidth() > Layout.getPointerSizeInBits();
    Of.bit_operations += I.isShift() || I.isBitwiseLogicOp();
    if (becomesCall(I)) {
      ++Of.calls;
      Of.loop_calls += IsInLoop;
    }
    CallsBefore[&I] = Of.calls;
    if (const auto *Slot = dyn_cast<AllocaInst>(&I)) {
      if (const auto Size = Slot->getAllocationSize(Layout))
        Of.stack_bytes += Size->getKnownMinValue();
    } else if (const Value *Address = getLoadStorePointerOperand(&I)) {
      ++Of.memory_accesses;
      Of.stack_accesses += isa<AllocaInst>(Address->stripInBoundsOffsets());
    } else if (const auto *Phi = dyn_cast<PHINode>(&I)) {
      addPhi(*Phi);
    } else if (const auto *Element = dyn_cast<GetElementPtrInst>(&I); Element && IsInLoop) {
      addIndices(*Element);
    }
    addOperands(I, IsInLoop);
    addUsers(I);
  }

  void addPhi(const PHINode &Phi) {
    ++Of.phis;
    Of.constant_phi_inputs +=
        count_if(Phi.operands(), [](const Use &U) { return isa<Constant>(U); });
    if (Loops.isLoopHeader(Phi.getParent()))
      ++(Phi.getType()->isPointerTy() ? Of.loop_pointers : Of.loop_counters);
  }

  // An address can scale an index by 1, 2, 4 or 8 at no cost.
  void addIndices(const GetElementPtrInst &Element) {
    for (auto Index = gep_type_begin(Element); Index != gep_type_end(Element); ++Index) {
      if (isa<Constant>(Index.getOperand()))
        continue;
      const uint64_t Scale = Layout.getTypeAllocSize(Index.getIndexedType()).getKnownMinValue();
      ++(Scale <= 8 && isPowerOf2_64(Scale) ? Of.loop_scaled_indices : Of.loop_odd_indices);
    }
  }

  // Counts the constants and addresses that must be brought into a register.
  void addOperands(const Instruction &I, bool IsInLoop) {
    const auto *Call = dyn_cast<CallBase>(&I);
    const bool NeedsRegisters = Call || isa<PHINode, SelectInst, ReturnInst, StoreInst>(I);
    for (const Value *Operand : Call ? Call->args() : I.operands()) {
      const auto *Integer = dyn_cast<ConstantInt>(Operand);
      const Value *Base = Operand->stripInBoundsConstantOffsets();
      auto IsRepeated = [&] { return !Seen.insert(Operand).second; };
      if (Integer && !Integer->getValue().isSignedIntN(8) && !isa<SwitchInst>(I)) {
        ++Of.large_constants;
        Of.repeated_large_constants += IsRepeated();
        Of.loop_constants += IsInLoop;
      } else if ((Integer || isa<ConstantPointerNull>(Operand)) && NeedsRegisters) {
        Of.small_constants += !cast<Constant>(Operand)->isNullValue();
        Of.repeated_small_constants += IsRepeated();
        Of.loop_constants += IsInLoop;
      } else if (isa<GlobalValue>(Base)) {
        Of.repeated_globals += IsRepeated();
        Of.loop_addresses += IsInLoop;
      } else if (isa<AllocaInst>(Base) && NeedsRegisters &&
                 Operand != getLoadStorePointerOperand(&I)) {
        ++Of.stack_addresses;
        Of.repeated_stack_addresses += IsRepeated();
        Of.loop_addresses += IsInLoop;
      }
    }
  }

  void addUsers(const Instruction &I) {
    SmallPtrSet<const BasicBlock *, 4> Blocks;
    for (const User *U : I.users())
      Blocks.insert(cast<Instruction>(U)->getParent());
    if (isa<AllocaInst>(I) || Blocks.size() == Blocks.count(I.getParent()))
      return;
    ++Of.values_across_blocks;
    Of.values_used_in_one_other_block += Blocks.size() == 1 && !isa<PHINode, CallBase>(I);
  }

  // Finds the most values that wait across one call, as if the blocks ran in their order.
  void addValuesAcrossCalls() {
    std::vector<int64_t> Changes(Of.calls + 2);
    auto Add = [&](const Value &Defined, int64_t First) {
      int64_t Last = First;
      for (const User *U : Defined.users())
        if (const auto Found = CallsBefore.find(U); Found != CallsBefore.end())
          Last = std::max(Last, Found->second - becomesCall(*cast<Instruction>(U)));
      ++Changes[First];
      --Changes[Last];
    };
    for (const Argument &Parameter : F.args())
      Add(Parameter, 0);
    for (const auto &[Defined, Calls] : CallsBefore)
      if (!isa<AllocaInst, GetElementPtrInst>(Defined))
        Add(*Defined, Calls);
    int64_t Waiting = 0;
    for (const int64_t Change : Changes)
      Of.values_across_calls = std::max(Of.values_across_calls, Waiting += Change);
  }

  const Function &F;
  const LoopInfo &Loops;
  const DataLayout &Layout;
  FunctionFeatures Of;
  SmallPtrSet<const Value *, 32> Seen;
  // For each instruction, the number of calls up to it and with it.
  DenseMap<const Value *, int64_t> CallsBefore;
};

} // namespace

FunctionFeatures extractFeatures(const Function &F, const LoopInfo &Loops) {
  return FeatureCounter(F, Loops).count();
}

} // namespace rlopt::functions
