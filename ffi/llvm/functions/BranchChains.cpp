#include "functions/BranchChains.h"
#include "functions/Branches.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/CodeGen/LivePhysRegs.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"

#include <map>

using namespace llvm;

namespace rlopt::functions {
namespace {

// A branch goes through at most this many others.
constexpr int MaxHops = 3;

struct ChainedBranch {
  MachineInstr *Instruction;
  // Where it starts in the function.
  int Offset;
  bool IsConditional;
  // Whether others may be sent through it.
  bool CanRelay;
  int Hops = 0;
};

class BranchChainer {
public:
  BranchChainer(MachineFunction &MF, const Branches &Sizes) : MF(MF), Sizes(Sizes) {}

  void run() {
    findBranches();
    for (auto &[Target, List] : ByTarget)
      chain(*Target, List);
  }

private:
  const BranchForm &formOf(const ChainedBranch &Branch) const {
    return Branch.IsConditional ? Sizes.Conditional : Sizes.Jump;
  }

  bool reaches(const ChainedBranch &Branch, int Offset) const {
    return formOf(Branch).reaches(Offset - Branch.Offset - formOf(Branch).ShortBytes);
  }

  // Lists the branches, in two rounds so that the second knows which of them are long.
  void findBranches() {
    std::vector<BlockExit> Exits;
    for (MachineBasicBlock &Block : MF)
      Exits.push_back(Sizes.exitOf(Block));
    for (int Round = 0; Round < 2; ++Round) {
      const auto Earlier = Starts;
      ByTarget.clear();
      Gaps.clear();
      int Offset = 0;
      for (auto [Block, Exit] : zip(MF, Exits)) {
        Starts[&Block] = Offset;
        Offset += Exit.BodyBytes;
        const bool IsSimple = size_t(std::distance(Block.getFirstTerminator(), Block.end())) <=
                                  (Exit.Taken && Exit.Otherwise != Block.getNextNode() ? 2 : 1) &&
                              Exit.Taken != Exit.Otherwise;
        for (MachineInstr &MI : Block.terminators()) {
          if (!Exit.IsAnalyzable || !MI.isBranch())
            continue;
          // Thumb may fuse a test with its branch, which leaves no flags for a second branch.
          const bool IsConditional = MI.isConditionalBranch();
          const ChainedBranch Branch{&MI, Offset, IsConditional, !IsConditional || Sizes.isX86()};
          MachineBasicBlock *Target = MI.getOperand(0).getMBB();
          if (IsSimple)
            ByTarget[Target].push_back(Branch);
          const bool IsShort = Round == 0 || reaches(Branch, Earlier.lookup(Target));
          Offset += IsShort ? formOf(Branch).ShortBytes : formOf(Branch).LongBytes;
        }
        if (!Exit.Otherwise || Exit.Otherwise != Block.getNextNode())
          Gaps[Offset] = Block.getNextNode();
      }
    }
  }

  // A conditional branch can stand in for another with the same condition, as the flags stay.
  static bool canRelay(const ChainedBranch &Relay, const ChainedBranch &Branch) {
    return Relay.CanRelay && Relay.Hops < MaxHops &&
           (!Relay.IsConditional ||
            (Branch.IsConditional &&
             Relay.Instruction->getOperand(1).isIdenticalTo(Branch.Instruction->getOperand(1))));
  }

  // Jumps come first, and then the branches that are nearest to the target. A branch is only sent
  // through one that came before it, so no chain is a circle.
  void chain(MachineBasicBlock &Target, std::vector<ChainedBranch> &List) {
    const int Goal = Starts[&Target];
    sort(List, [&](const ChainedBranch &A, const ChainedBranch &B) {
      return std::tuple(A.IsConditional, std::abs(A.Offset - Goal), A.Offset) <
             std::tuple(B.IsConditional, std::abs(B.Offset - Goal), B.Offset);
    });
    std::multimap<int, ChainedBranch> Relays;
    for (size_t Index = 0; Index < List.size(); ++Index) {
      ChainedBranch Branch = List[Index];
      if (!reaches(Branch, Goal)) {
        const ChainedBranch *Relay = findRelay(Relays, Branch);
        if (!Relay)
          if (const auto Added = addJump(Target, ArrayRef(List).drop_front(Index), Relays))
            Relay = &Relays.emplace(Added->Offset, *Added)->second;
        if (Relay) {
          Branch.Hops = Relay->Hops + 1;
          MachineBasicBlock &Start = startBlockAt(*Relay->Instruction);
          Branch.Instruction->getOperand(0).setMBB(&Start);
          Branch.Instruction->getParent()->replaceSuccessor(&Target, &Start);
        }
      }
      Relays.emplace(Branch.Offset, Branch);
    }
  }

  const ChainedBranch *findRelay(const std::multimap<int, ChainedBranch> &Relays,
                                 const ChainedBranch &Branch) const {
    const int Reach = formOf(Branch).Reach;
    const ChainedBranch *Best = nullptr;
    for (const auto &[Offset, Relay] : make_range(Relays.lower_bound(Branch.Offset - Reach),
                                                  Relays.upper_bound(Branch.Offset + Reach)))
      if (reaches(Branch, Offset) && canRelay(Relay, Branch) && (!Best || Relay.Hops < Best->Hops))
        Best = &Relay;
    return Best;
  }

  // Puts a jump to the target into a gap near the first of the waiting branches, if enough of them
  // could then be short.
  std::optional<ChainedBranch> addJump(MachineBasicBlock &Target, ArrayRef<ChainedBranch> Waiting,
                                       const std::multimap<int, ChainedBranch> &Relays) {
    constexpr size_t MaxNeighbours = 32;
    const ChainedBranch &First = Waiting.front();
    if (!First.IsConditional)
      return std::nullopt;
    const int Goal = Starts[&Target], Reach = Sizes.Conditional.Reach;
    const int Shortening = Sizes.Conditional.LongBytes - Sizes.Conditional.ShortBytes;
    int BestSaving = 0;
    auto Best = Gaps.end();
    for (auto Gap = Gaps.lower_bound(First.Offset - Reach);
         Gap != Gaps.end() && Gap->first < First.Offset + Reach; ++Gap) {
      if (!reaches(First, Gap->first))
        continue;
      int Saving = Shortening - Sizes.Jump.bytes(Goal - Gap->first);
      for (const ChainedBranch &Other : Waiting.drop_front().take_front(MaxNeighbours))
        if (reaches(Other, Gap->first) && !reaches(Other, Goal) && !canRelay(First, Other) &&
            !findRelay(Relays, Other))
          Saving += Shortening;
      if (Saving > BestSaving) {
        BestSaving = Saving;
        Best = Gap;
      }
    }
    if (Best == Gaps.end())
      return std::nullopt;

    MachineBasicBlock *Block = MF.CreateMachineBasicBlock();
    MF.insert(Best->second ? Best->second->getIterator() : MF.end(), Block);
    MF.getSubtarget().getInstrInfo()->insertUnconditionalBranch(*Block, &Target, DebugLoc());
    Block->addSuccessor(&Target);
    addLiveIns(*Block);
    return ChainedBranch{&Block->front(), Best->first, false, true};
  }

  // Returns a block that starts with this branch, for which it may have to split the branch's own.
  MachineBasicBlock &startBlockAt(MachineInstr &Branch) {
    MachineBasicBlock &Block = *Branch.getParent();
    if (&Branch == &*Block.getFirstNonDebugInstr() && !Block.isEntryBlock())
      return Block;
    MachineBasicBlock &Rest = *MF.CreateMachineBasicBlock(Block.getBasicBlock());
    MF.insert(std::next(Block.getIterator()), &Rest);
    Rest.splice(Rest.end(), &Block, Branch.getIterator(), Block.end());
    const auto Earlier = Block.getFirstTerminator();
    for (MachineBasicBlock *Successor : to_vector(Block.successors())) {
      if (Successor->isEHPad())
        continue;
      if (Branch.isConditionalBranch() || Branch.getOperand(0).getMBB() == Successor)
        Rest.addSuccessor(Successor);
      if (Earlier == Block.end() || Earlier->getOperand(0).getMBB() != Successor)
        Block.removeSuccessor(Successor);
    }
    Block.addSuccessor(&Rest);
    addLiveIns(Rest);
    return Rest;
  }

  void addLiveIns(MachineBasicBlock &Block) const {
    LivePhysRegs Live;
    if (MF.getRegInfo().tracksLiveness())
      computeAndAddLiveIns(Live, Block);
  }

  MachineFunction &MF;
  const Branches &Sizes;
  DenseMap<const MachineBasicBlock *, int> Starts;
  MapVector<MachineBasicBlock *, std::vector<ChainedBranch>> ByTarget;
  // The offsets that no block falls into, each with the block that starts there, if any.
  std::map<int, MachineBasicBlock *> Gaps;
};

} // namespace

void chainBranches(MachineFunction &MF) {
  if (const std::optional<Branches> Sizes = Branches::of(MF))
    BranchChainer(MF, *Sizes).run();
}

} // namespace rlopt::functions
