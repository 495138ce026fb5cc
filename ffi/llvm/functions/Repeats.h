// Finds the sequences that repeat in a module's code, and chooses those that are worth outlining.

#ifndef RLOPT_LLVM_FUNCTIONS_REPEATS_H
#define RLOPT_LLVM_FUNCTIONS_REPEATS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>
#include <vector>

namespace rlopt::functions {

// The code is a text with one letter for each step. Steps that do the same have the same letter.
using Letter = uint32_t;
// No sequence includes this letter.
inline constexpr Letter Barrier = 0;

// What it costs to have a sequence as a function.
struct BodyCost {
  int Bytes;
  // Bodies with the same section can share a function, and so its entry in the unwind table. The
  // first of them costs `SectionBytes` more.
  uint64_t Section;
  int SectionBytes;
};

struct RepeatCosts {
  // Returns nothing if the sequence at this place cannot be outlined.
  llvm::function_ref<std::optional<BodyCost>(uint32_t Start, uint32_t Length)> Body;
  // Returns the bytes that a call saves at this place, or nothing if there cannot be one.
  llvm::function_ref<std::optional<float>(uint32_t Start, uint32_t Length)> Saving;
};

struct Repeat {
  uint32_t Length;
  std::vector<uint32_t> Starts;
  BodyCost Cost;
};

// Returns sequences that do not overlap, such that every section saves bytes.
std::vector<Repeat> chooseRepeats(llvm::ArrayRef<Letter> Text, RepeatCosts Costs);

} // namespace rlopt::functions

#endif
