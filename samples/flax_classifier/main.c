/* Calls a Flax model through the structs that mirror its parameters. */
#include <stdio.h>
#include <stdlib.h>

#include "classifier.h"

enum { kInputs = 2, kHidden = 32, kArms = 3, kPoints = 3 };

/* In the order of jax.tree.leaves. */
static struct {
  float hidden_bias[kHidden];
  float hidden_kernel[kInputs * kHidden];
  float output_bias[kArms];
  float output_kernel[kHidden * kArms];
} weights;

static int load_weights(const char* path) {
  FILE* file = fopen(path, "rb");
  if (file == NULL) return 0;
  const size_t count = fread(&weights, sizeof weights, 1, file);
  return fclose(file) == 0 && count == 1;
}

int main(int argc, char** argv) {
  if (argc != 2 || !load_weights(argv[1])) {
    fputs("usage: classify params.bin\n", stderr);
    return 2;
  }
  const float points[kPoints * kInputs] = {0.0f, 0.5f, -0.45f, -0.2f, 0.45f, -0.3f};
  const classifier_main_dims dims = {.batch = kPoints};
  classifier_main_args args = {.points = points};
  args.params.hidden.bias = weights.hidden_bias;
  args.params.hidden.kernel = weights.hidden_kernel;
  args.params.output.bias = weights.output_bias;
  args.params.output.kernel = weights.output_kernel;

  int32_t labels[kPoints];
  float probabilities[kPoints * kArms];
  const classifier_main_results results = {.label = labels, .probabilities = probabilities};

  graft_context context = {0};
  graft_status status = classifier_main_sizes(&dims, &context.workspace_size, NULL);
  context.workspace = malloc(context.workspace_size);
  if (status == GRAFT_OK) status = classifier_main(&context, &dims, &args, &results);
  free(context.workspace);
  if (status != GRAFT_OK) {
    fprintf(stderr, "%s\n", graft_status_text(status));
    return 1;
  }
  for (int i = 0; i < kPoints; ++i) {
    printf("arm %d with probability %.4f\n", labels[i], probabilities[i * kArms + labels[i]]);
  }
  return 0;
}
