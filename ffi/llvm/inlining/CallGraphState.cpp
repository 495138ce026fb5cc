#include "inlining/CallGraphState.h"

#include "llvm/ADT/DepthFirstIterator.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/Analysis/CallGraph.h"
#include "llvm/Analysis/FunctionPropertiesAnalysis.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace rlopt::inlining {
namespace {

// A caller of up to this many instructions is counted again after each inlined call.
constexpr int64_t MaxExactInstructions = 4096;
// A larger one is counted again once it has inlined a call for each so many of its instructions. In
// between, the callees' counts are added to its own. That keeps the time linear in its size.
constexpr int64_t InstructionsPerInlining = 128;

Function *definedCallee(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  Function *Callee = Call ? Call->getCalledFunction() : nullptr;
  return Callee && !Callee->isDeclaration() ? Callee : nullptr;
}

void addBlock(const BasicBlock &Block, FunctionCounts &Counts) {
  ++Counts.Blocks;
  const Instruction *End = Block.getTerminator();
  if (isa<SwitchInst>(End) || (isa<BranchInst>(End) && End->getNumSuccessors() > 1))
    Counts.ConditionalBlocks += End->getNumSuccessors();
  for (const Instruction &I : Block) {
    if (isa<CallBase>(I)) {
      Counts.Edges += definedCallee(I) != nullptr;
      Counts.Instructions -= I.isDebugOrPseudoInst();
    }
    ++Counts.Instructions;
  }
}

} // namespace

CallGraphState::CallGraphState(Module &M, FunctionAnalysisManager &FAM, LazyCallGraph &Graph)
    : FAM(FAM), Graph(Graph) {
  computeHeights(M);
  NodeCount = Heights.size();
  for (Function &F : M) {
    if (F.isDeclaration())
      continue;
    const FunctionCounts Initial = counts(F);
    InitialInstructions += Initial.Instructions;
    EdgeCount += Heights.contains(Graph.lookup(F)) ? Initial.Edges : 0;
  }
}

void CallGraphState::computeHeights(Module &M) {
  const CallGraph Calls(M);
  // Callees come before their callers, so a callee without a height is in the same component.
  for (auto Component = scc_begin(&Calls); !Component.isAtEnd(); ++Component) {
    SmallVector<Function *> Members;
    for (const CallGraphNode *Member : *Component)
      if (Function *F = Member->getFunction(); F && !F->isDeclaration())
        Members.push_back(F);

    int64_t Height = 0;
    for (const Function *F : Members)
      for (const Instruction &I : instructions(F))
        if (Function *Callee = definedCallee(I))
          if (auto Known = Heights.find(&Graph.get(*Callee)); Known != Heights.end())
            Height = std::max(Height, Known->second + 1);
    for (Function *F : Members)
      Heights[&Graph.get(*F)] = Height;
  }
}

void CallGraphState::enter(LazyCallGraph::SCC *Component) {
  Counts.clear();
  if (!Component)
    return;
  // Other passes may have changed the functions of the last visit, or split new ones off them.
  for (size_t Index = 0; Index < LastNodes.size(); ++Index) {
    Node &Last = *LastNodes[Index];
    if (Last.isDead())
      continue;
    for (const LazyCallGraph::Edge &Reference : *Last) {
      if (Heights.try_emplace(&Reference.getNode(), Heights.lookup(&Last)).second) {
        ++NodeCount;
        LastNodes.insert(&Reference.getNode());
      }
    }
  }
  EdgeCount += edgesOfLastNodes() - std::exchange(LastEdges, 0);
  LastNodes.clear();
  for (Node &Member : *Component)
    LastNodes.insert(&Member);
}

void CallGraphState::leave(LazyCallGraph::SCC *Component) {
  Counts.clear();
  CurrentCaller = nullptr;
  if (!Component)
    return;
  for (Node &Member : *Component)
    LastNodes.insert(&Member);
  LastEdges = edgesOfLastNodes();
}

int64_t CallGraphState::edgesOfLastNodes() {
  int64_t Edges = 0;
  for (const Node *Last : LastNodes)
    if (!Last->isDead())
      Edges += counts(Last->getFunction()).Edges;
  return Edges;
}

FunctionCounts CallGraphState::counts(Function &F) {
  auto [Entry, IsNew] = Counts.try_emplace(&F);
  if (IsNew) {
    const FunctionPropertiesInfo &Info = FAM.getResult<FunctionPropertiesAnalysis>(F);
    Entry->second = {Info.BasicBlockCount, Info.BlocksReachedFromConditionalInstruction,
                     Info.TotalInstructionCount, Info.DirectCallsToDefinedFunctions, Info.Uses};
  }
  return Entry->second;
}

bool CallGraphState::isReachable(const BasicBlock &Block) {
  if (Block.getParent() != CurrentCaller)
    countCaller(*Block.getParent());
  return Block.isEntryBlock() || (!pred_empty(&Block) && !UnreachableBlocks.contains(&Block));
}

FunctionCounts CallGraphState::countCaller(const Function &F) {
  FunctionCounts Exact;
  Exact.Users = F.getNumUses() + !F.hasLocalLinkage();
  df_iterator_default_set<const BasicBlock *> Reachable;
  for (const BasicBlock *Block : depth_first_ext(&F, Reachable))
    addBlock(*Block, Exact);

  CurrentCaller = &F;
  InliningsSinceCount = 0;
  UnreachableBlocks.clear();
  for (const BasicBlock &Block : F)
    if (!Reachable.contains(&Block))
      UnreachableBlocks.insert(&Block);
  return Exact;
}

void CallGraphState::noteInlining(Function &Caller, Function &Callee,
                                  const FunctionCounts &CalleeCounts, bool CalleeWasDeleted) {
  const FunctionCounts Before = counts(Caller);
  FunctionCounts After = Before;
  if (Before.Instructions <= MaxExactInstructions ||
      ++InliningsSinceCount * InstructionsPerInlining >= Before.Instructions) {
    After = countCaller(Caller);
  } else {
    // The callee's entry joins the block of the call, and both the call and the return are gone.
    After.Blocks += CalleeCounts.Blocks - 1;
    After.ConditionalBlocks += CalleeCounts.ConditionalBlocks;
    After.Instructions += CalleeCounts.Instructions - 2;
    After.Edges += CalleeCounts.Edges - 1;
  }
  Counts[&Caller] = After;

  AddedInstructions += After.Instructions - Before.Instructions;
  EdgeCount += After.Edges - Before.Edges;
  if (CalleeWasDeleted) {
    AddedInstructions -= CalleeCounts.Instructions;
    EdgeCount -= CalleeCounts.Edges;
    --NodeCount;
    LastNodes.remove(Graph.lookup(Callee));
  }
  HasDoubled |= AddedInstructions > InitialInstructions;
}

} // namespace rlopt::inlining
