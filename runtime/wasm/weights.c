/* External weights where files cannot be mapped. */
#include "runtime/wasm/weights.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/src/weights_file.h"

const char* graft_weights_fault(const graft_model* model, const void* file, size_t size) {
  const graft_weights_header expected = {GRAFT_WEIGHTS_MAGIC,
                                         GRAFT_WEIGHTS_VERSION,
                                         GRAFT_WEIGHTS_OFFSET,
                                         model->weights_size,
                                         {model->weights_id[0], model->weights_id[1]}};
  if (size < sizeof expected || memcmp(file, &expected, sizeof expected) != 0) {
    return "not the weights file of this build of the model";
  }
  return size == expected.offset + expected.size ? NULL : "the weights file has the wrong length";
}

graft_status graft_weights_open(const graft_model* model, const char* path,
                                graft_context* context) {
  if (model == NULL || context == NULL) return GRAFT_BAD_ARGUMENT;
  if (model->weights_file == NULL) return GRAFT_OK;
  /* One byte more shows whether the file is too long. */
  const size_t room = GRAFT_WEIGHTS_OFFSET + model->weights_size + 1;
  void* bytes = NULL;
  if (posix_memalign(&bytes, 64, room) != 0) {
    context->error = "there is no memory for the weights";
    return GRAFT_OUT_OF_MEMORY;
  }
  context->error = "the weights file cannot be opened";
  FILE* file = fopen(path != NULL ? path : model->weights_file, "rb");
  if (file != NULL) {
    context->error = graft_weights_fault(model, bytes, fread(bytes, 1, room, file));
    fclose(file);
  }
  if (context->error != NULL) {
    free(bytes);
    return GRAFT_BAD_WEIGHTS;
  }
  context->weights = bytes;
  return GRAFT_OK;
}

void graft_weights_close(graft_context* context) {
  if (context == NULL) return;
  free((void*)context->weights);
  context->weights = NULL;
}
