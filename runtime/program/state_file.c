#include "runtime/program/state_file.h"

#include <string.h>

#include "runtime/program/numpy.h"

bool graft_grow_state(graft_job* job, graft_context* context) {
  void* grown = graft_allocate(job, context->state_needed, 1);
  if (grown == NULL) return false;
  if (context->state != NULL) memcpy(grown, context->state, context->state_size);
  context->state = grown;
  context->state_size = context->state_needed;
  return true;
}

/* Reads into `to` if there is one, and otherwise writes from `from`. */
static bool access_variable(graft_job* job, const graft_state* state, graft_context* context,
                            int32_t leaf, void* to, const void* from) {
  for (;;) {
    const graft_status status = to != NULL ? state->read(state, context, leaf, to)
                                           : state->write(state, context, leaf, from);
    if (status == GRAFT_OK) return true;
    if (status != GRAFT_STATE_TOO_SMALL) return graft_fail(job, "%s", context->error);
    if (!graft_grow_state(job, context)) return false;
  }
}

bool graft_load_state(graft_job* job, const graft_state* state, graft_context* context,
                      const char* path) {
  const graft_function taker = {.arguments = state->variables};
  graft_tensor* leaves = graft_allocate(job, state->variables->leaf_count, sizeof *leaves);
  graft_bytes file;
  bool ok = leaves != NULL && graft_read_file(job, path, &file) &&
            graft_read_npz_leaves(job, file, state->variables, leaves) &&
            graft_infer_dims(&taker, leaves, NULL, &job->error) == GRAFT_OK;
  for (int32_t i = 0; ok && i < state->variables->leaf_count; ++i) {
    ok = access_variable(job, state, context, i, NULL, leaves[i].data);
  }
  return ok || graft_fail_within(job, path);
}

bool graft_save_state(graft_job* job, const graft_state* state, graft_context* context,
                      const char* path) {
  const graft_tree* variables = state->variables;
  graft_tensor* leaves = graft_allocate(job, variables->leaf_count, sizeof *leaves);
  if (leaves == NULL) return false;
  for (int32_t i = 0; i < variables->leaf_count; ++i) {
    const graft_leaf* leaf = &variables->leaves[i];
    graft_tensor tensor = {leaf->dtype, leaf->rank, leaf->shape, NULL};
    void* data = graft_allocate(job, graft_tensor_bytes(&tensor), 1);
    if (data == NULL || !access_variable(job, state, context, i, data, NULL)) return false;
    tensor.data = data;
    leaves[i] = tensor;
  }
  return graft_write_npz(job, path, variables, leaves);
}
