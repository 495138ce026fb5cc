// Usage: advisor POLICY OTHER_MODEL
// The advisor's C API and its C++ wrapper. POLICY has five features and two actions, and the other
// model is no policy. It appends to the file `log`.

#include <rlopt.hpp>

#include <cassert>
#include <string>

namespace {

std::size_t decide(rlopt::Advisor &Advisor, unsigned Row) {
  for (unsigned Index = 0; Index < 5; ++Index)
    Advisor.set(("feature" + std::to_string(Index)).c_str(), (Row >> Index & 1) * 500);
  return Advisor.choose(2, 7);
}

} // namespace

int main(int, char **Argv) {
  rlopt::Model Policy;
  rlopt::Advisor Opened, Deployed;
  assert(decide(Opened, 0) == 7 && rlopt_advisor_choose_number(nullptr, 0.5) == 0.5);
  assert(Policy.open(Argv[1]).ok() && Deployed.deploy(Policy).ok() && Opened.open(Argv[1]).ok());
  alignas(64) static char Scratch[1 << 14];
  for (unsigned Row = 0; Row < 32; ++Row) {
    std::int64_t Features[5];
    for (unsigned Index = 0; Index < 5; ++Index)
      Features[Index] = (Row >> Index & 1) * 500;
    std::size_t Expected;
    assert(rlopt::Session(Policy, Scratch, sizeof Scratch).decide(Features, 5, Expected).ok());
    assert(decide(Opened, Row) == Expected && decide(Deployed, Row) == Expected);
  }
  assert(Deployed.close().ok() && Policy.scratchSize() > 0 && decide(Deployed, 0) == 7);
  assert(Opened.choose(2, 7) == 7 && Opened.close().code() == RLOPT_ERROR_FEATURES);

  assert(Opened.open("no such model").code() == RLOPT_ERROR_IO && decide(Opened, 0) == 7);
  assert(Opened.open(Argv[2]).code() == RLOPT_ERROR_FEATURES && decide(Opened, 0) == 7);
  assert(Opened.open(Argv[1], "no/such/log").code() == RLOPT_ERROR_LOG);
  assert(Opened.open(Argv[1], "", "seed").code() == RLOPT_ERROR_SEED && decide(Opened, 0) == 7);

  for (int Run = 0; Run < 2; ++Run) {
    assert(Opened.open("", "log").ok());
    Opened.candidate();
    Opened.set("x", 0.5);
    assert(Opened.chooseCandidate(0) == 0);
    Opened.cost(2);
    Opened.total(3);
  }
}
