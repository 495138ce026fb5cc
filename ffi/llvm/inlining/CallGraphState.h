// Keeps the sizes of a module's functions and of its call graph up to date while the inliner runs.
//
// The numbers mean what they do in LLVM's MLInlineAdvisor, so that MLGO's models fit. That class
// analyses the caller's control flow anew after each inlined call, which takes quadratic time.

#ifndef RLOPT_LLVM_INLINING_CALLGRAPHSTATE_H
#define RLOPT_LLVM_INLINING_CALLGRAPHSTATE_H

#include "llvm/Analysis/LazyCallGraph.h"
#include "llvm/IR/PassManager.h"

namespace rlopt::inlining {

// Only the blocks that can be reached from the entry are counted.
struct FunctionCounts {
  int64_t Blocks = 0;
  // The successors of conditional branches and switches.
  int64_t ConditionalBlocks = 0;
  int64_t Instructions = 0;
  // The direct calls of functions that the module defines. These are the call graph's edges.
  int64_t Edges = 0;
  // The function's uses, and one more if other modules can see it.
  int64_t Users = 0;
};

class CallGraphState {
public:
  CallGraphState(llvm::Module &M, llvm::FunctionAnalysisManager &FAM, llvm::LazyCallGraph &Graph);

  // The inliner starts or ends its visit of a component. Other passes run between the visits.
  void enter(llvm::LazyCallGraph::SCC *Component);
  void leave(llvm::LazyCallGraph::SCC *Component);

  // Updates the counts after a call was inlined. `CalleeCounts` are those from before.
  void noteInlining(llvm::Function &Caller, llvm::Function &Callee,
                    const FunctionCounts &CalleeCounts, bool CalleeWasDeleted);

  FunctionCounts counts(llvm::Function &F);
  bool isReachable(const llvm::BasicBlock &Block);
  // Returns the length of the longest chain of calls below a function, before any inlining.
  int64_t height(const llvm::Function &F) const { return Heights.lookup(Graph.lookup(F)); }

  int64_t nodeCount() const { return NodeCount; }
  int64_t edgeCount() const { return EdgeCount; }
  // Whether inlining has doubled the module's instructions.
  bool hasDoubled() const { return HasDoubled; }

private:
  using Node = llvm::LazyCallGraph::Node;

  void computeHeights(llvm::Module &M);
  // Makes F the current caller, finds its unreachable blocks, and returns its exact counts.
  FunctionCounts countCaller(const llvm::Function &F);
  int64_t edgesOfLastNodes();

  llvm::FunctionAnalysisManager &FAM;
  llvm::LazyCallGraph &Graph;

  // These are valid during one visit.
  llvm::DenseMap<const llvm::Function *, FunctionCounts> Counts;
  const llvm::Function *CurrentCaller = nullptr;
  llvm::SmallPtrSet<const llvm::BasicBlock *, 8> UnreachableBlocks;
  int64_t InliningsSinceCount = 0;

  // This has every node that was seen so far.
  llvm::DenseMap<const Node *, int64_t> Heights;
  // The nodes of the last visit, and their edges when it ended.
  llvm::SmallSetVector<Node *, 4> LastNodes;
  int64_t LastEdges = 0;

  int64_t NodeCount = 0;
  int64_t EdgeCount = 0;
  int64_t InitialInstructions = 0;
  int64_t AddedInstructions = 0;
  bool HasDoubled = false;
};

} // namespace rlopt::inlining

#endif
