// Usage: run_once MODEL ISA ROW
// Runs a model once through the C library, on the scratch memory that the file ROW holds.

#include <rlopt.h>

#include <stdio.h>

int main(int argc, char **argv) {
  static _Alignas(64) unsigned char scratch[1 << 17];
  rlopt_model model;
  FILE *row = argc == 4 ? fopen(argv[3], "rb") : NULL;
  if (!row || !fread(scratch, 1, sizeof scratch, row))
    return 2;
  rlopt_status status = rlopt_model_open(&model, argv[1]);
  if (status == RLOPT_OK)
    status = rlopt_model_set_isa(&model, argv[2]);
  if (status == RLOPT_OK)
    status = rlopt_model_run(&model, scratch, sizeof scratch);
  if (status != RLOPT_OK)
    fprintf(stderr, "%s\n", rlopt_status_message(status));
  return status;
}
