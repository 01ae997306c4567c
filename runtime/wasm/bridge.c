/* What a standalone module exports for loader.mjs. An instance holds one model and one context. */
#include <stdlib.h>
#include <string.h>

#include "graft/model.h"
#include "runtime/src/message.h"
#include "runtime/wasm/weights.h"

#define EXPORTED(name) __attribute__((export_name(#name)))

/* The loader reads descriptors and tensors at fixed offsets. */
typedef char layouts_are_as_loader_expects
    [sizeof(graft_node) == 28 && sizeof(graft_leaf) == 28 && sizeof(graft_tensor) == 16 ? 1 : -1];

extern const graft_model model_model;

static graft_context context;
static graft_message message;

EXPORTED(model) const graft_model* graft_js_model(void) { return &model_model; }
EXPORTED(message) const char* graft_js_message(void) { return message.text; }
EXPORTED(allocate) void* graft_js_allocate(size_t size) { return malloc(size); }
EXPORTED(release) void graft_js_release(void* bytes) { free(bytes); }
EXPORTED(setSeed) void graft_js_set_seed(uint64_t seed) { context.seed = seed; }
EXPORTED(typeName) const char* graft_js_type_name(graft_dtype dtype) {
  return graft_dtype_name(dtype);
}
EXPORTED(createRunner) graft_runner* graft_js_create_runner(const graft_function* function) {
  return graft_runner_create(function);
}
EXPORTED(results) const graft_tensor* graft_js_results(const graft_runner* runner) {
  return graft_runner_results(runner);
}

/* Returns what is wrong with the file, or NULL. */
EXPORTED(useWeights) const char* graft_js_use_weights(const void* file, size_t size) {
  const char* fault = graft_weights_fault(&model_model, file, size);
  if (fault == NULL) context.weights = file;
  return fault;
}

EXPORTED(resetState) void graft_js_reset_state(void) {
  if (context.state != NULL) memset(context.state, 0, context.state_size);
}

/* Zeros stand for the variables' initial values. */
static graft_status grow_state(void) {
  char* const state = calloc(context.state_needed, 1);
  if (state == NULL) {
    graft_message_clear(&message);
    graft_message_add(&message, "cannot allocate %zu bytes", context.state_needed);
    return GRAFT_OUT_OF_MEMORY;
  }
  if (context.state != NULL) memcpy(state, context.state, context.state_size);
  free(context.state);
  context.state = state;
  context.state_size = context.state_needed;
  return GRAFT_OK;
}

EXPORTED(call) graft_status graft_js_call(graft_runner* runner, const graft_tensor* arguments) {
  graft_status status = graft_runner_bind(runner, arguments, &message);
  while (status == GRAFT_OK) {
    status = graft_runner_run(runner, &context, &message);
    if (status != GRAFT_STATE_TOO_SMALL || context.state_needed <= context.state_size) break;
    status = grow_state();
  }
  return status;
}
