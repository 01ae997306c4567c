/* A C99 program that links two models, through nothing but their headers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "3d-net.h"
#include "free.h"

#define CHECK(condition)                                                      \
  do {                                                                        \
    if (!(condition)) {                                                       \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                                \
    }                                                                         \
  } while (0)

/* An application's own Halide runtime defines these, and the models must neither clash with
 * them nor call them. */
void halide_do_par_for(void) { abort(); }
void halide_error(void) { abort(); }
void halide_malloc(void) { abort(); }

static void predict(graft_pool* pool) {
  static char workspace[FREE_PREDICT_WORKSPACE_SIZE];
  graft_context context = {
      .workspace = workspace, .workspace_size = sizeof workspace, .pool = pool};
  const float w0[] = {1, -1, 2, -2, 3, -3}, b0[] = {1, 1}, w1[] = {2, 5}, b1[] = {3},
              x[] = {1, 2, 3};
  float hidden[2], y;
  free_predict_args args = {.params.layers = {{.w = w0, .b = b0}, {.w = w1}}, .x = x};
  const free_predict_results results = {.hidden = hidden, .y_scaled = &y};

  CHECK(free_predict(&context, &args, &results) == GRAFT_BAD_ARGUMENT);
  CHECK(strcmp(context.error, "params/layers/1/b: null pointer") == 0);
  args.params.layers[1].b = b1;
  CHECK(free_predict(NULL, &args, &results) == GRAFT_BAD_ARGUMENT);
  CHECK(free_predict(&context, NULL, &results) == GRAFT_BAD_ARGUMENT);
  CHECK(free_predict(&context, &args, NULL) == GRAFT_BAD_ARGUMENT);
  CHECK(free_predict(&context, &args, &results) == GRAFT_OK);
  CHECK(hidden[0] == 15 && hidden[1] == 0 && y == 330);
}

static void step_in_place(void) {
  static char workspace[FREE_STEP_WORKSPACE_SIZE];
  graft_context context = {.workspace = workspace, .workspace_size = sizeof workspace};
  float total[] = {0, 100};
  int32_t count = 0;
  const float x[] = {1, 2};
  const free_step_args args = {.state = {.total = total, .count = &count}, .x = x};
  const free_step_results results = {.total = total, .count = &count};
  for (int i = 0; i < 3; ++i) CHECK(free_step(&context, &args, &results) == GRAFT_OK);
  CHECK(total[0] == 3 && total[1] == 106 && count == 3);
}

static void project(graft_pool* pool) {
  graft_context context = {.pool = pool};
  model_3d_net_project_dims dims = {.batch = 2};
  model_3d_net_project_shapes shapes;
  CHECK(model_3d_net_project_sizes(&dims, NULL, NULL) == GRAFT_OK);
  CHECK(model_3d_net_project_sizes(&dims, &context.workspace_size, &shapes) == GRAFT_OK);
  CHECK(shapes._2[0] == 4 && shapes._2[1] == 3);
  context.workspace = malloc(context.workspace_size);

  const float x[] = {1, 0, 1, 1};
  float total, y[4][3];
  const model_3d_net_project_args args = {.x = x};
  const model_3d_net_project_results results = {._0 = &total, ._2 = &y[0][0]};
  CHECK(model_3d_net_project(&context, &dims, &args, &results) == GRAFT_OK);
  CHECK(total == 27 && y[0][2] == 3 && y[3][1] == 7);

  CHECK(model_3d_net_project(&context, NULL, &args, &results) == GRAFT_BAD_ARGUMENT);
  const int64_t bad_sizes[] = {-1, INT32_MAX, INT64_MAX};
  for (int i = 0; i < 3; ++i) {
    dims.batch = bad_sizes[i];
    CHECK(model_3d_net_project_sizes(&dims, NULL, &shapes) == GRAFT_BAD_DIMENSIONS);
    CHECK(model_3d_net_project(&context, &dims, &args, &results) == GRAFT_BAD_DIMENSIONS);
  }
  free(context.workspace);
}

static void grow_a_result(void) {
  static char workspace[1 << 16];
  graft_context context = {.workspace = workspace, .workspace_size = sizeof workspace};
  const model_3d_net_head_dims dims = {.n = 4};
  model_3d_net_head_shapes bounds;
  CHECK(model_3d_net_head_sizes(&dims, NULL, &bounds) == GRAFT_OK && bounds.first[0] == 4);

  const int32_t x[] = {10, 20, 30, 40};
  const int64_t count = 3;
  int32_t first[] = {0, 0, 0, 0}, total;
  const model_3d_net_head_args args = {.x = x, .count = &count};
  model_3d_net_head_results results = {.first = {first, 2 * sizeof(int32_t)}, .total = &total};
  CHECK(model_3d_net_head(&context, &dims, &args, &results) == GRAFT_RESULT_TOO_SMALL);
  CHECK(results.first.shape[0] == 3 && first[2] == 0);
  results.first.capacity = 3 * sizeof(int32_t);
  CHECK(model_3d_net_head(&context, &dims, &args, &results) == GRAFT_OK);
  CHECK(results.first.shape[0] == 3 && first[2] == 31 && first[3] == 0 && total == 100);
}

int main(void) {
  graft_pool* pool = graft_pool_create(2);
  CHECK(pool != NULL);
  predict(pool);
  step_in_place();
  project(pool);
  grow_a_result();
  CHECK(strcmp(graft_status_text(GRAFT_BAD_DIMENSIONS), "bad dimensions") == 0);
  graft_pool_destroy(pool);
  return 0;
}
