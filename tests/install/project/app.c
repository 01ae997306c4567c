#include <stdio.h>

#include "graft/model.h"
#include "mover.h"
#include "scale.h"

/* Replaces the two values with the model's result for them. */
static int apply(const graft_model* model, float* values) {
  const int64_t shape[] = {2};
  const graft_tensor argument = {GRAFT_F32, 1, shape, values};
  graft_context context = {0};
  graft_runner* runner = graft_runner_create(graft_find_function(model, NULL));
  const int ok = graft_runner_bind(runner, &argument, NULL) == GRAFT_OK &&
                 graft_runner_run(runner, &context, NULL) == GRAFT_OK;
  for (int i = 0; ok && i < 2; ++i)
    values[i] = ((const float*)graft_runner_results(runner)->data)[i];
  graft_runner_destroy(runner);
  return ok;
}

int main(void) {
  float values[] = {1, 2};
  if (!apply(&scale_model, values) || !apply(&mover_model, values)) return 1;
  printf("%g %g\n", values[0], values[1]);
  return 0;
}
