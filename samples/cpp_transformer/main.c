/* Calls the block through the structs that mirror its C++ fields. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "block.h"

enum { kTokens = 16, kWidth = 64, kHidden = 4 * kWidth };

/* Stands in for trained weights and real input: the next `count` values of a fixed sequence. */
static const float* next_values(int count) {
  static float values[14 * kWidth * kWidth];
  static int used;
  float* first = values + used;
  for (int i = 0; i < count; ++i, ++used) values[used] = (float)(sin((double)used * used) / 4);
  return first;
}

#define FILL_NORM(norm) ((norm).scale = next_values(kWidth), (norm).bias = next_values(kWidth))
#define FILL_DENSE(dense, inputs, outputs) \
  ((dense).kernel = next_values((inputs) * (outputs)), (dense).bias = next_values(outputs))

int main(void) {
  block_apply_args args;
  FILL_NORM(args.params.attention_norm);
  FILL_DENSE(args.params.query, kWidth, kWidth);
  FILL_DENSE(args.params.key, kWidth, kWidth);
  FILL_DENSE(args.params.value, kWidth, kWidth);
  FILL_DENSE(args.params.output, kWidth, kWidth);
  FILL_NORM(args.params.mlp_norm);
  FILL_DENSE(args.params.up, kWidth, kHidden);
  FILL_DENSE(args.params.down, kHidden, kWidth);
  args.x = next_values(kTokens * kWidth);

  static float y[kTokens * kWidth];
  static char workspace[BLOCK_APPLY_WORKSPACE_SIZE];
  const block_apply_results results = {y};
  graft_context context = {.workspace = workspace, .workspace_size = sizeof workspace};
  const graft_status status = block_apply(&context, &args, &results);
  if (status != GRAFT_OK) {
    fprintf(stderr, "%s\n", graft_status_text(status));
    return EXIT_FAILURE;
  }
  for (int i = 0; i < kTokens * kWidth; ++i) printf("%.6f%c", y[i], (i + 1) % kWidth ? ' ' : '\n');
  return EXIT_SUCCESS;
}
