// A small host whose optimum is known: a JIT's made-up decisions, of each kind of action.
//
//   host KIND MODULE MODEL LOG SEED
//
// KIND is `tier`, `evict` or `threshold`. The module holds a number, from which its functions are
// drawn. The host prints its cost, its heuristic's and the optimum. These variables change it:
//
//   ONLY_TOTAL   it does not log the cost of each decision
//   FAULTS       one in so many sampled runs crashes, hangs or writes half a log

#include <math.h>
#include <rlopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static rlopt_advisor advisor;
static uint64_t state;

typedef struct {
  double taken, heuristic, best;
} Costs;

// A number whose logarithm is spread evenly.
static double draw(double least, double most) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return least * pow(most / least, (double)(state >> 40) / (1 << 24));
}

// Whether to interpret a function, to compile it quickly, or to optimize it.
static Costs tier(void) {
  double calls = floor(draw(1, 3000)), bytes = floor(draw(20, 400)), loops = floor(draw(1, 5)) - 1;
  double work = calls * (1 + 2 * loops);
  double costs[] = {work, 0.5 * bytes + 0.3 * work, 4 * bytes + 0.1 * work};
  size_t heuristic = calls > 1000 ? 2 : calls > 200;
  rlopt_advisor_set(&advisor, "calls", calls);
  rlopt_advisor_set(&advisor, "bytes", bytes);
  rlopt_advisor_set(&advisor, "loops", loops);
  size_t action = rlopt_advisor_choose(&advisor, 3, heuristic);
  return (Costs){costs[action], costs[heuristic], fmin(costs[0], fmin(costs[1], costs[2]))};
}

// Which function to evict from the code cache. The heuristic takes the one with the fewest calls.
static Costs evict(void) {
  size_t count = (size_t)draw(1, 10), heuristic = 0;
  double costs[10], fewest = INFINITY, best = INFINITY, loops = floor(draw(1, 5)) - 1;
  rlopt_advisor_set(&advisor, "loops", loops);
  for (size_t index = 0; index < count; index++) {
    double calls = floor(draw(1, 100)), bytes = floor(draw(20, 400));
    costs[index] = calls * (1 + loops) + 0.5 * bytes;
    best = fmin(best, costs[index]);
    if (calls < fewest) {
      fewest = calls;
      heuristic = index;
    }
    rlopt_advisor_candidate(&advisor);
    rlopt_advisor_set(&advisor, "calls", calls);
    rlopt_advisor_set(&advisor, "bytes", bytes);
  }
  return (Costs){costs[rlopt_advisor_choose_candidate(&advisor, heuristic)], costs[heuristic],
                 best};
}

static double cost_of_waiting(double threshold, double ideal) {
  return 50 + fabs(threshold - ideal) * (threshold < ideal ? 0.2 : 0.1);
}

// After how many calls to compile a function.
static Costs threshold(void) {
  double bytes = floor(draw(20, 400)), loops = floor(draw(1, 5)) - 1;
  double ideal = 500 + 6 * bytes / (1 + loops), heuristic = 1000;
  rlopt_advisor_set(&advisor, "calls", floor(draw(1, 3000)));
  rlopt_advisor_set(&advisor, "bytes", bytes);
  rlopt_advisor_set(&advisor, "loops", loops);
  double number = rlopt_advisor_choose_number(&advisor, heuristic);
  return (Costs){cost_of_waiting(number, ideal), cost_of_waiting(heuristic, ideal), 50};
}

static void maybe_fail(const char *log, const char *seed) {
  const char *faults = getenv("FAULTS");
  if (!faults || !*seed || atoi(seed) % atoi(faults) != 0)
    return;
  rlopt_advisor_close(&advisor);
  int fault = atoi(seed) / atoi(faults) % 16;
  if (fault == 0)
    pause();
  if (fault < 8)
    abort();
  exit(truncate(log, 100 + fault));
}

int main(int argc, char **argv) {
  FILE *module = argc == 6 ? fopen(argv[2], "r") : NULL;
  unsigned number;
  if (!module || fscanf(module, "%u", &number) != 1 || fclose(module) != 0)
    return 2;
  state = number * 0x9e3779b97f4a7c15u;
  rlopt_status status = rlopt_advisor_open(&advisor, argv[3], argv[4], argv[5]);

  Costs total = {0, 0, 0};
  for (int function = 0; function < 40; function++) {
    Costs costs = !strcmp(argv[1], "tier")    ? tier()
                  : !strcmp(argv[1], "evict") ? evict()
                                              : threshold();
    if (!getenv("ONLY_TOTAL"))
      rlopt_advisor_cost(&advisor, costs.taken);
    total = (Costs){total.taken + costs.taken, total.heuristic + costs.heuristic,
                    total.best + costs.best};
  }
  maybe_fail(argv[4], argv[5]);
  rlopt_advisor_total(&advisor, total.taken);
  printf("%.17g %.17g %.17g\n", total.taken, total.heuristic, total.best);
  if (status == RLOPT_OK)
    status = rlopt_advisor_close(&advisor);
  if (status != RLOPT_OK)
    fprintf(stderr, "error: %s\n", rlopt_status_message(status));
  return status != RLOPT_OK;
}
