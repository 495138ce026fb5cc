#include "functions/Layout.h"
#include "functions/Branches.h"

#include "llvm/CodeGen/MachineJumpTableInfo.h"

#include <numeric>

using namespace llvm;

namespace rlopt::functions {
namespace {

constexpr int NoBlock = -1;
constexpr int MaxLayoutRounds = 4;
// A run that is moved has at most this many blocks.
constexpr int MaxRunBlocks = 48;
// A run is tried at this many gaps on either side of the block that it should be near.
constexpr int GapsToTry = 2;
// The cost of a layout that parts a block from the one that it must fall into.
constexpr int Forbidden = 1 << 16;

// A block, which is named by its position in the original order.
struct LayoutNode {
  int BodyBytes;
  int Taken, Otherwise;
  bool MustFallThrough, CanReverse, CanFuseTest;
  // The targets of a Thumb jump table, which can only branch forward.
  SmallVector<int, 0> TableTargets;
  // The blocks that have any of those edges to this one.
  SmallVector<int, 2> Sources;
};

// Takes the blocks at the positions First to Last, and puts them before position Before.
struct RunMove {
  int First, Last, Before;
};

class LayoutSearch {
public:
  // The first `Fixed` blocks keep their places.
  LayoutSearch(const Branches &Sizes, std::vector<LayoutNode> Nodes, int Fixed)
      : Sizes(Sizes), Nodes(std::move(Nodes)), Count(this->Nodes.size()), Fixed(Fixed),
        Order(Count), Position(Count), Offset(Count + 1), BranchBytes(Count), Visited(Count) {
    std::iota(Order.begin(), Order.end(), 0);
    Total = measure();
  }

  // Returns the best order that it finds.
  std::vector<int> run() {
    bool HasImproved = true;
    for (int Round = 0; Round < MaxLayoutRounds && HasImproved; ++Round) {
      HasImproved = false;
      for (int Block = 0; Block < Count; ++Block)
        for (const int Target : {Nodes[Block].Otherwise, Nodes[Block].Taken})
          if (Target != NoBlock && Target != Block && canShorten(Block, Target))
            HasImproved |= bringTogether(Block, Target);
    }
    return Order;
  }

private:
  int blockAt(int Place) const { return Place < Count ? Order[Place] : NoBlock; }

  // Returns the size of a block's branches if `Next` follows it, and blocks start at `StartOf`.
  template <typename Starts> int branchBytes(int Block, int Next, Starts StartOf) const {
    const LayoutNode &Node = Nodes[Block];
    if (Node.MustFallThrough)
      return Next == Node.Otherwise ? 0 : Forbidden;
    const int End = StartOf(Block) + Node.BodyBytes + 2;
    int Bytes = 0, Taken = Node.Taken, Otherwise = Node.Otherwise;
    for (const int Target : Node.TableTargets)
      Bytes += StartOf(Target) < End ? Sizes.Jump.LongBytes : 0;
    if (Taken != NoBlock) {
      if (Taken == Next && Node.CanReverse)
        std::swap(Taken, Otherwise);
      const int Distance = StartOf(Taken) - End;
      Bytes = Sizes.Conditional.bytes(Distance);
      if (Node.CanFuseTest && Distance >= 0 && Distance <= Branches::FusedReach)
        Bytes -= Branches::FusedSaving;
    }
    if (Otherwise != NoBlock && Otherwise != Next)
      Bytes += Sizes.Jump.bytes(StartOf(Otherwise) - End - Bytes);
    return Bytes;
  }

  // Computes the positions and offsets of the current order, and returns its branches' bytes. As in
  // an assembler, branches start short and grow.
  int measure() {
    for (int Place = 0; Place < Count; ++Place) {
      Position[Order[Place]] = Place;
      BranchBytes[Order[Place]] = 0;
    }
    int Sum = 0;
    for (int Step = 0;; ++Step) {
      for (int Place = 0; Place < Count; ++Place)
        Offset[Place + 1] =
            Offset[Place] + Nodes[Order[Place]].BodyBytes + BranchBytes[Order[Place]];
      if (Step == 3)
        return Sum;
      Sum = 0;
      for (int Block = 0; Block < Count; ++Block)
        Sum += BranchBytes[Block] = currentBytes(Block);
    }
  }

  int currentBytes(int Block) const {
    return branchBytes(Block, blockAt(Position[Block] + 1),
                       [&](int Other) { return Offset[Position[Other]]; });
  }

  bool fallsThrough(int Place) const {
    const LayoutNode &Node = Nodes[Order[Place]];
    const int Next = blockAt(Place + 1);
    return Next != NoBlock && (Next == Node.Otherwise || Next == Node.Taken);
  }

  bool canShorten(int Block, int Target) const {
    const LayoutNode &Node = Nodes[Block];
    const int Least = Node.Taken == NoBlock || Node.CanFuseTest ? 0 : Sizes.Conditional.ShortBytes;
    return BranchBytes[Block] > Least && Position[Target] != Position[Block] + 1;
  }

  bool isLegal(RunMove Move) const {
    return Move.First >= Fixed && Move.Before >= Fixed && Move.Last - Move.First < MaxRunBlocks &&
           (Move.Before < Move.First || Move.Before > Move.Last + 1);
  }

  // Estimates what a move saves, from the branches that it can affect: those into and out of the
  // run, and the short ones across its old place and its new one.
  int saving(RunMove Move) {
    const auto [First, Last, Before] = Move;
    const int Length = Offset[Last + 1] - Offset[First];
    const bool IsForward = Before > Last;
    const int Shift = Offset[Before] - Offset[IsForward ? Last + 1 : First];
    auto StartOf = [&, Move](int Block) {
      const int Place = Position[Block];
      if (Place >= Move.First && Place <= Move.Last)
        return Offset[Place] + Shift;
      if (Place > Move.Last && Place < Move.Before)
        return Offset[Place] - Length;
      return Offset[Place] + (Place >= Move.Before && Place < Move.First ? Length : 0);
    };
    int Saved = 0;
    ++Visit;
    auto Add = [&, Move](int Block) {
      if (std::exchange(Visited[Block], Visit) == Visit)
        return;
      const int Place = Position[Block];
      const int Next = Place == Move.Last         ? Move.Before
                       : Place == Move.First - 1  ? Move.Last + 1
                       : Place == Move.Before - 1 ? Move.First
                                                  : Place + 1;
      Saved += BranchBytes[Block] - branchBytes(Block, blockAt(Next), StartOf);
    };
    Add(Order[First - 1]);
    Add(Order[Before - 1]);
    for (int Place = First; Place <= Last; ++Place) {
      Add(Order[Place]);
      for (const int Source : Nodes[Order[Place]].Sources)
        Add(Source);
    }
    // The bystanders seldom gain, so they are not asked about a move that has lost already.
    if (Saved <= 0)
      return Saved;
    for (const int Gap : {First, Last + 1, Before}) {
      const int Reach = Sizes.Conditional.Reach;
      for (int Place = Gap - 1; Place >= 0 && Offset[Gap] - Offset[Place + 1] < Reach; --Place)
        Add(Order[Place]);
      for (int Place = Gap; Place < Count && Offset[Place] - Offset[Gap] < Reach; ++Place)
        Add(Order[Place]);
    }
    return Saved;
  }

  // Returns the places near a block, in one direction, at which no block falls into the next.
  SmallVector<int, GapsToTry> gapsFrom(int Place, int Direction) const {
    SmallVector<int, GapsToTry> Gaps;
    for (int Steps = 0; Steps < MaxRunBlocks && Place > 0 && Place <= Count;
         ++Steps, Place += Direction) {
      if (!fallsThrough(Place - 1))
        Gaps.push_back(Place);
      if (Gaps.size() == GapsToTry)
        break;
    }
    return Gaps;
  }

  // Tries to move the blocks around one end of an edge to the other end.
  bool bringTogether(int Source, int Target) {
    RunMove Best{};
    int BestSaving = 0;
    for (const auto &[Moved, Staying] : {std::pair(Target, Source), std::pair(Source, Target)}) {
      const int From = Position[Moved], To = Position[Staying];
      SmallVector<int, 8> Starts{From}, Ends{From + 1}, Places{Staying == Source ? To + 1 : To};
      append_range(Starts, gapsFrom(From, -1));
      append_range(Ends, gapsFrom(From + 1, 1));
      append_range(Places, gapsFrom(To, -1));
      append_range(Places, gapsFrom(To + 1, 1));
      for (auto *List : {&Starts, &Ends, &Places}) {
        sort(*List);
        List->erase(std::unique(List->begin(), List->end()), List->end());
      }
      for (const int First : Starts) {
        for (const int End : Ends) {
          for (const int Before : Places) {
            const RunMove Move{First, End - 1, Before};
            if (const int Saved = isLegal(Move) ? saving(Move) : 0; Saved > BestSaving) {
              Best = Move;
              BestSaving = Saved;
            }
          }
        }
      }
    }
    return BestSaving > 0 && tryMove(Best);
  }

  // Makes the move, and takes it back unless the whole function has shrunk.
  bool tryMove(RunMove Move) {
    const std::vector<int> Before = Order;
    const auto At = [&](int Place) { return Order.begin() + Place; };
    if (Move.Before > Move.Last)
      std::rotate(At(Move.First), At(Move.Last + 1), At(Move.Before));
    else
      std::rotate(At(Move.Before), At(Move.First), At(Move.Last + 1));
    if (const int After = measure(); After < Total) {
      Total = After;
      return true;
    }
    Order = Before;
    measure();
    return false;
  }

  const Branches &Sizes;
  const std::vector<LayoutNode> Nodes;
  const int Count, Fixed;
  // The block at each position, the position of each block, and the offset of each position.
  std::vector<int> Order, Position, Offset;
  std::vector<int> BranchBytes;
  int Total = 0;
  // For each block, the last estimate that has counted it.
  std::vector<unsigned> Visited;
  unsigned Visit = 0;
};

LayoutNode describeBlock(MachineBasicBlock &Block, BlockExit Exit, const Branches &Sizes,
                         const DenseMap<const MachineBasicBlock *, int> &Numbers) {
  auto NumberOf = [&](const MachineBasicBlock *Other) {
    return Other ? Numbers.lookup(Other) : NoBlock;
  };
  const TargetInstrInfo &TII = *Block.getParent()->getSubtarget().getInstrInfo();
  LayoutNode Node{};
  Node.BodyBytes = Exit.BodyBytes;
  Node.Taken = NumberOf(Exit.Taken);
  Node.Otherwise = NumberOf(Exit.Otherwise);
  Node.MustFallThrough = !Exit.IsAnalyzable && Exit.Otherwise;
  Node.CanReverse = Exit.Taken && !TII.reverseBranchCondition(Exit.Condition);
  Node.CanFuseTest = Exit.CanFuseTest;
  if (!Sizes.isX86() && !Block.empty() && Block.back().isIndirectBranch())
    for (const MachineBasicBlock *Target : Block.successors())
      Node.TableTargets.push_back(NumberOf(Target));
  return Node;
}

// On x86-64 a later pass mends the unwind table for any order. On Arm none does, so no block may
// come before a prologue that it used to follow.
int countFixedBlocks(ArrayRef<MachineBasicBlock *> Blocks, const Branches &Sizes) {
  size_t Fixed = 1;
  for (size_t Index = 0; Index < Blocks.size() && !Sizes.isX86(); ++Index)
    if (any_of(*Blocks[Index], [](auto &MI) { return MI.getFlag(MachineInstr::FrameSetup); }))
      Fixed = Index + 1;
  return Fixed;
}

} // namespace

void layOutForSize(MachineFunction &MF) {
  const std::optional<Branches> Sizes = Branches::of(MF);
  if (!Sizes)
    return;
  const std::vector<MachineBasicBlock *> Blocks = [&] {
    auto All = make_pointer_range(MF);
    return std::vector<MachineBasicBlock *>(All.begin(), All.end());
  }();
  DenseMap<const MachineBasicBlock *, int> Numbers;
  for (const MachineBasicBlock *Block : Blocks)
    Numbers.try_emplace(Block, Numbers.size());

  std::vector<LayoutNode> Nodes;
  std::vector<bool> IsAnalyzable;
  for (MachineBasicBlock *Block : Blocks) {
    const BlockExit Exit = Sizes->exitOf(*Block);
    // A conditional branch may fall into nothing, if that way is never taken.
    if (Exit.Taken &&
        (!Exit.Otherwise || !Block->isSuccessor(Exit.Otherwise) || Exit.Otherwise->isEHPad()))
      return;
    IsAnalyzable.push_back(Exit.IsAnalyzable);
    Nodes.push_back(describeBlock(*Block, Exit, *Sizes, Numbers));
  }
  for (size_t Source = 0; Source < Nodes.size(); ++Source)
    for (const MachineBasicBlock *Target : Blocks[Source]->successors())
      if (!Target->isEHPad())
        Nodes[Numbers[Target]].Sources.push_back(Source);

  const std::vector<int> Order =
      LayoutSearch(*Sizes, std::move(Nodes), countFixedBlocks(Blocks, *Sizes)).run();
  for (size_t Place = 1; Place < Order.size(); ++Place)
    Blocks[Order[Place]]->moveAfter(Blocks[Order[Place - 1]]);
  for (size_t Index = 0; Index < Blocks.size(); ++Index) {
    MachineBasicBlock *Followed = Index + 1 < Blocks.size() ? Blocks[Index + 1] : nullptr;
    if (IsAnalyzable[Index] && Blocks[Index]->getNextNode() != Followed)
      Blocks[Index]->updateTerminator(Followed);
  }
}

} // namespace rlopt::functions
