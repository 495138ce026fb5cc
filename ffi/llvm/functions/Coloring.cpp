#include "functions/Coloring.h"

using namespace llvm;

namespace rlopt::functions {

static constexpr int MaxColoringRounds = 3;
// One change takes at most this many nodes.
static constexpr size_t MaxChangedNodes = 48;
// This keeps the search's time in proportion to the function's size.
static constexpr int64_t BudgetPerWish = 4000;

Coloring::Node Coloring::addNode(Color Current, ColorSet Allowed) {
  Nodes.push_back({Current, Allowed | ColorSet(1) << Current, {}, {}});
  return Nodes.size() - 1;
}

void Coloring::addInterference(Node A, Node B) {
  Nodes[A].Neighbours.push_back(B);
  Nodes[B].Neighbours.push_back(A);
}

void Coloring::addWish(Wish Added) {
  SmallVector<Node, 6> Members(make_first_range(Added.Limits));
  append_range(Members, Added.Sources);
  if (!Added.Sources.empty())
    Members.push_back(Added.Result);
  for (const Node Member : Members)
    if (auto &List = Nodes[Member].Wishes; List.empty() || List.back() != Wishes.size())
      List.push_back(Wishes.size());
  Met.push_back(isMet(Added));
  Wishes.push_back(std::move(Added));
}

bool Coloring::isMet(const Wish &Of) const {
  const bool IsWithinLimits =
      all_of(Of.Limits, [&](auto Limit) { return contains(Limit.second, colorOf(Limit.first)); });
  if (Of.Sources.empty() || IsWithinLimits == Of.EitherSuffices)
    return IsWithinLimits;
  return any_of(Of.Sources, [&](Node Source) { return colorOf(Source) == colorOf(Of.Result); });
}

int Coloring::savingCost() const {
  ColorSet Used = 0;
  for (ColorSet Left = CalleeSaved; Left; Left &= Left - 1)
    Used |= ColorSet(Users[countr_zero(Left)] != 0) << countr_zero(Left);
  return SavingCost(Used);
}

void Coloring::recolor(Node Changed, Color To) {
  NodeState &State = Nodes[Changed];
  --Users[State.Current];
  ++Users[State.Current = To];
  Budget -= State.Wishes.size();
  for (const unsigned Index : State.Wishes) {
    const bool IsMet = isMet(Wishes[Index]);
    Saved += (int(IsMet) - int(Met[Index])) * Wishes[Index].BytesSaved;
    Met[Index] = IsMet;
  }
}

void Coloring::extend(Change &Made, Node Changed, Color To) {
  Made.emplace_back(Changed, colorOf(Changed));
  Nodes[Changed].IsChanged = true;
  recolor(Changed, To);
}

void Coloring::undo(Change &Made, size_t Keep) {
  while (Made.size() > Keep) {
    const auto [Changed, From] = Made.pop_back_val();
    Nodes[Changed].IsChanged = false;
    recolor(Changed, From);
  }
}

// Returns what one node alone would gain by another color.
int Coloring::gainOf(Node Changed, Color To) {
  const Color From = colorOf(Changed);
  const int Before = Saved - savingCost();
  recolor(Changed, To);
  const int After = Saved - savingCost();
  recolor(Changed, From);
  return After - Before;
}

ColorSet Coloring::freeColors(Node Of) const {
  ColorSet Free = Nodes[Of].Allowed;
  Budget -= Nodes[Of].Neighbours.size();
  for (const Node Neighbour : Nodes[Of].Neighbours)
    Free &= ~(ColorSet(1) << colorOf(Neighbour));
  return Free;
}

// Returns the nodes that gain by having the same color as this one, which comes first.
SmallVector<Coloring::Node, 8> Coloring::tiedGroup(Node Of) const {
  SmallVector<Node, 8> Group{Of};
  auto Add = [&](Node Other) {
    if (colorOf(Other) == colorOf(Of) && !has_single_bit(Nodes[Other].Allowed) &&
        Group.size() < MaxChangedNodes / 2 && !is_contained(Group, Other))
      Group.push_back(Other);
  };
  for (size_t Index = 0; Index < Group.size(); ++Index) {
    Budget -= Nodes[Group[Index]].Wishes.size();
    for (const unsigned WishIndex : Nodes[Group[Index]].Wishes) {
      const Wish &Tie = Wishes[WishIndex];
      if (Tie.Result == Group[Index])
        for_each(Tie.Sources, Add);
      else if (is_contained(Tie.Sources, Group[Index]))
        Add(Tie.Result);
    }
  }
  return Group;
}

// Gives a group another color. A neighbour that has that color takes the group's old one, and so on
// along a Kempe chain. With `MayEvict`, it takes its best free color instead, if it has one.
// Returns false if a node is in the way that cannot move.
bool Coloring::displace(Change &Made, ArrayRef<Node> Group, Color To, bool MayEvict) {
  const Color From = colorOf(Group.front());
  for (const Node Member : Group)
    extend(Made, Member, To);
  for (size_t Index = 0; Index < Made.size(); ++Index) {
    const Node Changed = Made[Index].first;
    Budget -= Nodes[Changed].Neighbours.size();
    for (const Node Neighbour : Nodes[Changed].Neighbours) {
      if (colorOf(Neighbour) != colorOf(Changed))
        continue;
      if (Nodes[Neighbour].IsChanged || Made.size() == MaxChangedNodes)
        return false;
      Color Other = colorOf(Changed) == To ? From : To;
      int BestGain = INT_MIN;
      for (ColorSet Left = MayEvict ? freeColors(Neighbour) : 0; Left; Left &= Left - 1) {
        if (const int Gain = gainOf(Neighbour, countr_zero(Left)); Gain > BestGain) {
          BestGain = Gain;
          Other = countr_zero(Left);
        }
      }
      if (!contains(Nodes[Neighbour].Allowed, Other))
        return false;
      extend(Made, Neighbour, Other);
    }
  }
  return true;
}

// Makes the best change that starts with another color for this group, if any gains.
bool Coloring::improveGroup(ArrayRef<Node> Group) {
  const Color From = colorOf(Group.front());
  ColorSet Allowed = ~(ColorSet(1) << From);
  bool IsContent = !contains(CalleeSaved, From) || Users[From] > Group.size();
  for (const Node Member : Group) {
    Allowed &= Nodes[Member].Allowed;
    IsContent &= all_of(Nodes[Member].Wishes, [&](unsigned Index) { return Met[Index]; });
  }
  if (IsContent)
    return false;

  const int Before = Saved - savingCost();
  int BestGain = 0;
  std::pair<Color, bool> Best;
  Change Made;
  for (; Allowed; Allowed &= Allowed - 1) {
    const Color To = countr_zero(Allowed);
    for (const Node Member : Group)
      extend(Made, Member, To);
    const bool IsWanted = Saved - savingCost() > Before;
    undo(Made);
    for (const bool MayEvict : {false, true}) {
      if (!IsWanted)
        break;
      if (displace(Made, Group, To, MayEvict) && Saved - savingCost() - Before > BestGain) {
        BestGain = Saved - savingCost() - Before;
        Best = {To, MayEvict};
      }
      undo(Made);
    }
  }
  if (BestGain == 0)
    return false;
  displace(Made, Group, Best.first, Best.second);
  for (const auto &[Changed, Old] : Made)
    Nodes[Changed].IsChanged = false;
  return true;
}

// Exchanges two colors in the whole function, if that gains.
bool Coloring::exchangeColors(Color A, Color B) {
  SmallVector<std::pair<Node, Color>> Exchange;
  Budget -= Nodes.size();
  for (Node Index = 0; Index < Nodes.size(); ++Index) {
    const Color Current = colorOf(Index), Other = Current == A ? B : A;
    if (Current != A && Current != B)
      continue;
    if (contains(Nodes[Index].Allowed, Other))
      Exchange.emplace_back(Index, Other);
    else if (!Nodes[Index].Neighbours.empty())
      return false;
  }
  const int Before = Saved - savingCost();
  Change Made;
  for (const auto &[Changed, To] : Exchange)
    extend(Made, Changed, To);
  if (Saved - savingCost() <= Before)
    undo(Made);
  for (const auto &[Changed, Old] : Made)
    Nodes[Changed].IsChanged = false;
  return !Made.empty();
}

void Coloring::improve() {
  Budget = BudgetPerWish * int64_t(Wishes.size());
  ColorSet Movable = 0;
  for (NodeState &State : Nodes) {
    sort(State.Neighbours);
    State.Neighbours.erase(std::unique(State.Neighbours.begin(), State.Neighbours.end()),
                           State.Neighbours.end());
    if (!has_single_bit(State.Allowed))
      Movable |= State.Allowed;
  }
  bool HasImproved = true;
  for (int Round = 0; Round < MaxColoringRounds && HasImproved; ++Round) {
    HasImproved = false;
    for (Color A = 0; A < MaxColors; ++A)
      for (Color B = 0; B < A; ++B)
        if (contains(Movable & CalleeSaved, A) && contains(Movable & CalleeSaved, B) &&
            (Users[A] || Users[B]))
          HasImproved |= exchangeColors(A, B);
    for (Node Index = 0; Index < Nodes.size() && Budget > 0; ++Index) {
      if (has_single_bit(Nodes[Index].Allowed))
        continue;
      const auto Group = tiedGroup(Index);
      if (Group.size() > 1 && *std::min_element(Group.begin(), Group.end()) == Index)
        HasImproved |= improveGroup(Group);
      HasImproved |= improveGroup(Index);
    }
  }
}

} // namespace rlopt::functions
