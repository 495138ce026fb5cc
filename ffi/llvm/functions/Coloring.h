// Improves a coloring of an interference graph, so that more instructions have their short forms.

#ifndef RLOPT_LLVM_FUNCTIONS_COLORING_H
#define RLOPT_LLVM_FUNCTIONS_COLORING_H

#include "functions/ShortForms.h"

namespace rlopt::functions {

class Coloring {
public:
  // Nodes are numbered as they are added. One whose only color is the one that it has is fixed.
  using Node = unsigned;

  // `SavingCost` tells what it costs to use a set of the colors in `CalleeSaved`.
  Coloring(ColorSet CalleeSaved, llvm::function_ref<int(ColorSet)> SavingCost)
      : CalleeSaved(CalleeSaved), SavingCost(SavingCost) {}

  Node addNode(Color Current, ColorSet Allowed);
  void addInterference(Node A, Node B);

  // Counts a use of a color. That of a node that changes its color goes with it.
  void addUser(Color Used) { ++Users[Used]; }

  // A ShortForm, in terms of nodes.
  struct Wish {
    int BytesSaved = 0;
    llvm::SmallVector<std::pair<Node, ColorSet>, 3> Limits;
    Node Result = 0;
    llvm::SmallVector<Node, 2> Sources;
    bool EitherSuffices = false;
  };
  void addWish(Wish Added);

  // Searches for a coloring that saves more bytes. Nodes that interfere never come to share a
  // color.
  void improve();

  Color colorOf(Node Of) const { return Nodes[Of].Current; }

private:
  struct NodeState {
    Color Current;
    ColorSet Allowed;
    llvm::SmallVector<Node, 0> Neighbours;
    llvm::SmallVector<unsigned, 0> Wishes;
    // Whether the change that is being built includes this node.
    bool IsChanged = false;
  };
  // A change of several nodes is made one node at a time. This notes each with its old color.
  using Change = llvm::SmallVector<std::pair<Node, Color>, 16>;

  bool isMet(const Wish &Of) const;
  int savingCost() const;
  void recolor(Node Changed, Color To);
  void extend(Change &Made, Node Changed, Color To);
  void undo(Change &Made, size_t Keep = 0);
  int gainOf(Node Changed, Color To);
  ColorSet freeColors(Node Of) const;
  llvm::SmallVector<Node, 8> tiedGroup(Node Of) const;
  bool displace(Change &Made, llvm::ArrayRef<Node> Group, Color To, bool MayEvict);
  bool improveGroup(llvm::ArrayRef<Node> Group);
  bool exchangeColors(Color A, Color B);

  const ColorSet CalleeSaved;
  const llvm::function_ref<int(ColorSet)> SavingCost;
  std::vector<NodeState> Nodes;
  std::vector<Wish> Wishes;
  std::vector<bool> Met;
  // The bytes that the met wishes save, and the number of nodes that have each color.
  int Saved = 0;
  std::array<unsigned, MaxColors> Users{};
  // The number of wishes and neighbours that the search may still look at.
  mutable int64_t Budget = 0;
};

} // namespace rlopt::functions

#endif
