/* Trains a network with a JAX training step until its loss is small. */
#include <stdio.h>

#include "init.h"
#include "train.h"

enum { kLayers = 3, kWidth = 32, kMostSteps = 5000 };
static const float kTargetLoss = 0.002f;

typedef struct {
  float w[kWidth * kWidth];
  float b[kWidth];
} layer;

static layer layers[kLayers], mean[kLayers], square[kLayers];
static int32_t step;
static uint32_t key[2];

/* The state appears in three generated structs, which have the same members. */
#define POINT_AT_STATE(tree)            \
  do {                                  \
    for (int i = 0; i < kLayers; ++i) { \
      (tree).layers[i].w = layers[i].w; \
      (tree).layers[i].b = layers[i].b; \
      (tree).mean[i].w = mean[i].w;     \
      (tree).mean[i].b = mean[i].b;     \
      (tree).square[i].w = square[i].w; \
      (tree).square[i].b = square[i].b; \
    }                                   \
    (tree).step = &step;                \
    (tree).key = key;                   \
  } while (0)

static union {
  char init[INIT_MAIN_WORKSPACE_SIZE];
  char train[TRAIN_MAIN_WORKSPACE_SIZE];
} workspace;

int main(void) {
  graft_context context = {.workspace = &workspace, .workspace_size = sizeof workspace};
  const int32_t seed = 0;
  const init_main_args init_args = {.seed = &seed};
  init_main_results initial;
  POINT_AT_STATE(initial);
  graft_status status = init_main(&context, &init_args, &initial);

  /* The state is donated, so each step updates it in place. */
  float loss = 1;
  train_main_args args;
  train_main_results results = {.loss = &loss};
  POINT_AT_STATE(args.state);
  POINT_AT_STATE(results.state);
  while (status == GRAFT_OK && loss >= kTargetLoss && step < kMostSteps) {
    status = train_main(&context, &args, &results);
    if (step % 100 == 1 || loss < kTargetLoss) printf("step %d: loss %.5f\n", step, loss);
  }
  if (status != GRAFT_OK) fprintf(stderr, "%s\n", context.error);
  return status == GRAFT_OK && loss < kTargetLoss ? 0 : 1;
}
