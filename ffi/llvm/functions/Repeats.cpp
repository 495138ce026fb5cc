#include "functions/Repeats.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>
#include <queue>
#include <unordered_map>
#include <unordered_set>

using namespace llvm;

namespace rlopt::functions {
namespace {

constexpr uint32_t MaxRepeatLength = 40;
// The choice is made again without the sections that did not pay, at most this often.
constexpr int MaxChoices = 4;

// A sequence with all of its places, each with what a call saves there.
struct RepeatCandidate {
  uint32_t Length;
  BodyCost Cost;
  std::vector<std::pair<uint32_t, float>> Places;
};

class RepeatFinder {
public:
  RepeatFinder(ArrayRef<Letter> Text, RepeatCosts Costs) : Text(Text), Costs(Costs) {
    std::vector<uint32_t> Ends(Text.size());
    std::iota(Ends.begin(), Ends.end(), 1);
    extend(Ends, 0);
  }

  std::vector<Repeat> choose() {
    for (int Choice = 1;; ++Choice) {
      std::unordered_map<uint64_t, float> Gains;
      std::vector<Repeat> Chosen = chooseGreedily(Gains);
      const size_t Banned = Unprofitable.size();
      for (const auto &[Section, Gain] : Gains)
        if (Gain <= 0)
          Unprofitable.insert(Section);
      if (Unprofitable.size() == Banned || Choice == MaxChoices) {
        erase_if(Chosen, [&](const Repeat &Each) { return Unprofitable.count(Each.Cost.Section); });
        return Chosen;
      }
    }
  }

private:
  // The same `Length` letters come before each of these ends. This parts them by one letter more.
  void extend(MutableArrayRef<uint32_t> Ends, uint32_t Length) {
    auto LetterBefore = [&](uint32_t End) {
      return End > Length ? Text[End - Length - 1] : Barrier;
    };
    sort(Ends, [&](uint32_t A, uint32_t B) {
      return std::pair(LetterBefore(A), A) < std::pair(LetterBefore(B), B);
    });
    while (!Ends.empty()) {
      const Letter First = LetterBefore(Ends.front());
      const size_t Count =
          find_if(Ends, [&](uint32_t End) { return LetterBefore(End) != First; }) - Ends.begin();
      if (First != Barrier && Count > 1) {
        addCandidate(Ends.take_front(Count), Length + 1);
        if (Length + 1 < MaxRepeatLength)
          extend(Ends.take_front(Count), Length + 1);
      }
      Ends = Ends.drop_front(Count);
    }
  }

  void addCandidate(ArrayRef<uint32_t> Ends, uint32_t Length) {
    const std::optional<BodyCost> Cost = Costs.Body(Ends.front() - Length, Length);
    if (!Cost)
      return;
    RepeatCandidate Candidate{Length, *Cost, {}};
    float Gain = -Cost->Bytes;
    for (const uint32_t End : Ends) {
      if (const std::optional<float> Saving = Costs.Saving(End - Length, Length)) {
        Candidate.Places.emplace_back(End - Length, *Saving);
        Gain += *Saving;
      }
    }
    if (Gain > 0)
      Candidates.push_back(std::move(Candidate));
  }

  // Takes the candidate that gains most, again and again. A gain only falls as others are taken, so
  // it is brought up to date when its candidate comes first.
  std::vector<Repeat> chooseGreedily(std::unordered_map<uint64_t, float> &Gains) const {
    std::vector<bool> IsTaken(Text.size());
    std::vector<uint32_t> Starts;
    auto GainOf = [&](const RepeatCandidate &Candidate) {
      float Gain = -Candidate.Cost.Bytes;
      Starts.clear();
      for (const auto &[Start, Saving] : Candidate.Places) {
        const auto First = IsTaken.begin() + Start, Last = First + Candidate.Length;
        if ((Starts.empty() || Starts.back() + Candidate.Length <= Start) &&
            std::find(First, Last, true) == Last) {
          Starts.push_back(Start);
          Gain += Saving;
        }
      }
      return Gain;
    };

    std::priority_queue<std::pair<float, size_t>> Queue;
    for (size_t Index = 0; Index < Candidates.size(); ++Index)
      if (!Unprofitable.count(Candidates[Index].Cost.Section))
        Queue.emplace(GainOf(Candidates[Index]), Index);
    std::vector<Repeat> Chosen;
    while (!Queue.empty()) {
      const size_t Index = Queue.top().second;
      const RepeatCandidate &Candidate = Candidates[Index];
      Queue.pop();
      const float Gain = GainOf(Candidate);
      if (Gain <= 0)
        continue;
      if (!Queue.empty() && Gain < Queue.top().first) {
        Queue.emplace(Gain, Index);
        continue;
      }
      for (const uint32_t Start : Starts)
        std::fill_n(IsTaken.begin() + Start, Candidate.Length, true);
      Gains.try_emplace(Candidate.Cost.Section, -Candidate.Cost.SectionBytes).first->second += Gain;
      Chosen.push_back({Candidate.Length, Starts, Candidate.Cost});
    }
    return Chosen;
  }

  const ArrayRef<Letter> Text;
  const RepeatCosts Costs;
  std::vector<RepeatCandidate> Candidates;
  std::unordered_set<uint64_t> Unprofitable;
};

} // namespace

std::vector<Repeat> chooseRepeats(ArrayRef<Letter> Text, RepeatCosts Costs) {
  return RepeatFinder(Text, Costs).choose();
}

} // namespace rlopt::functions
