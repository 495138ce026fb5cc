// Gives a model that TL2cgen compiled the interface that the benchmark calls. It is compiled
// together with the generated code, and benches/zoo.py defines FEATURES, OUTPUTS, RESULT and
// BINARY.

#include "header.h"

// Returns the regression value, or the probability of the first class.
float predict_row(const float *features) {
  union Entry entries[FEATURES];
  for (int i = 0; i < FEATURES; i++) {
    if (isnan(features[i])) {
      entries[i].missing = -1;
    } else {
      entries[i].fvalue = features[i];
    }
  }
  // The generated code adds to the results.
  RESULT results[OUTPUTS] = {0};
  predict(entries, 0, results);
#ifdef BINARY
  // A binary booster gives only the probability of the second class.
  return (float)(1 - results[0]);
#else
  return (float)results[0];
#endif
}
