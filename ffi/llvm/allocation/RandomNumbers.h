// The random numbers with which a rollout explores.

#ifndef RLOPT_LLVM_ALLOCATION_RANDOMNUMBERS_H
#define RLOPT_LLVM_ALLOCATION_RANDOMNUMBERS_H

#include <cmath>
#include <random>

namespace rlopt::allocation {

// The distributions are computed here because those of the standard library differ between its
// implementations, and a seed must give the same rollout on every machine.
class RandomNumbers {
public:
  explicit RandomNumbers(uint64_t Seed) : Generator(Seed) {}

  // Returns a number strictly between 0 and 1.
  double uniform() { return (Generator() + 0.5) / (std::mt19937::max() + 1.0); }

  // Draws from the standard normal distribution, by the Box-Muller transform.
  double normal() {
    const double Radius = std::sqrt(-2 * std::log(uniform()));
    return Radius * std::cos(2 * M_PI * uniform());
  }

  // Draws from the standard Gumbel distribution.
  double gumbel() { return -std::log(-std::log(uniform())); }

private:
  std::mt19937 Generator;
};

} // namespace rlopt::allocation

#endif
