// Asks an embedded inlining policy about one call site. It opens no file and allocates nothing.

#include "policy.h"
#include <rlopt.h>

#include <stdio.h>
#include <stdlib.h>

static rlopt_model model;
static alignas(64) unsigned char scratch[policy_scratch_size];

static void check(rlopt_status status, const char *what) {
  if (status != RLOPT_OK) {
    fprintf(stderr, "%s: %s\n", what, rlopt_status_message(status));
    exit(1);
  }
}

static void set_feature(const char *name, int64_t value) {
  rlopt_tensor input;
  check(rlopt_model_input(&model, name, &input), name);
  *(int64_t *)(scratch + input.offset) = value;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: decide CALL_SITES INSTRUCTIONS\n");
    return 2;
  }
  check(rlopt_model_load(&model, policy, sizeof policy), "the policy");

  // A real compiler sets every input. The others stay zero here.
  set_feature("callee_sites", atoll(argv[1]));
  set_feature("callee_instructions", atoll(argv[2]));
  check(rlopt_model_run(&model, scratch, sizeof scratch), "run");

  rlopt_tensor output;
  check(rlopt_model_output(&model, "logits", &output), "logits");
  const float *logits = (const float *)(scratch + output.offset);
  size_t decision;
  check(rlopt_argmax(logits, output.elements, &decision), "argmax");
  printf("%s (%.9g against %.9g)\n", decision ? "inline" : "call", logits[1], logits[0]);
  return 0;
}
