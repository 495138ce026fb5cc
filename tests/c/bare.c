// Runs an embedded model on a spread of inputs, and writes its raw outputs.

#include "model.h"
#include "no_libc.h"
#include <rlopt.h>

static alignas(64) unsigned char scratch[model_scratch_size];

static void fill(const rlopt_tensor *input, int seed) {
  void *elements = scratch + input->offset;
  for (size_t i = 0; i < input->elements; i++) {
    int value = (seed * 37 + (int)i * 11) % 64 - 32;
    if (input->type == RLOPT_TYPE_F32)
      ((float *)elements)[i] = (float)value / 8;
    else if (input->type == RLOPT_TYPE_I64)
      ((int64_t *)elements)[i] = value * (seed % 20);
    else if (input->type == RLOPT_TYPE_I8)
      ((int8_t *)elements)[i] = (int8_t)(4 * value);
  }
}

int main(void) {
  rlopt_model loaded;
  rlopt_tensor tensor;
  if (rlopt_load_model(&loaded))
    return 1;
  for (int run = 0; run < 50; run++) {
    for (size_t i = 0; rlopt_model_input_at(&loaded, i, &tensor) == RLOPT_OK; i++)
      fill(&tensor, run + 7 * (int)i);
    if (rlopt_model_run(&loaded, scratch, sizeof scratch) ||
        rlopt_model_output_at(&loaded, 0, &tensor) ||
        write(1, scratch + tensor.offset, tensor.elements * sizeof(float)) <= 0)
      return 1;
  }
  return 0;
}
