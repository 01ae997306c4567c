#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "graft/model.h"
#include "runtime/src/weights_file.h"

/* Returns what is wrong, or NULL. */
static const char* map_weights(const graft_model* model, int file, const void** weights) {
  graft_weights_header header;
  struct stat status;
  if (fstat(file, &status) != 0 || pread(file, &header, sizeof header, 0) != sizeof header ||
      memcmp(header.magic, GRAFT_WEIGHTS_MAGIC, sizeof header.magic) != 0) {
    return "not a Graft weights file, or a truncated one";
  }
  if (header.version != GRAFT_WEIGHTS_VERSION) return "the weights file has an unknown version";
  if (header.offset != GRAFT_WEIGHTS_OFFSET || header.size != model->weights_size ||
      memcmp(header.id, model->weights_id, sizeof header.id) != 0) {
    return "the weights file belongs to another model or another build";
  }
  const uint64_t size = header.offset + header.size;
  if ((uint64_t)status.st_size < size) return "the weights file is truncated";
  if ((uint64_t)status.st_size > size) return "the weights file is longer than its header says";
  const void* mapping = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (mapping == MAP_FAILED) return "the weights file cannot be mapped";
  *weights = mapping;
  return NULL;
}

graft_status graft_weights_open(const graft_model* model, const char* path,
                                graft_context* context) {
  if (model == NULL || context == NULL) return GRAFT_BAD_ARGUMENT;
  if (model->weights_file == NULL) return GRAFT_OK;
  const int file =
      open(path != NULL ? path : model->weights_file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) {
    context->error = "the weights file cannot be opened";
    return GRAFT_BAD_WEIGHTS;
  }
  context->error = map_weights(model, file, &context->weights);
  close(file);
  return context->error == NULL ? GRAFT_OK : GRAFT_BAD_WEIGHTS;
}

void graft_weights_close(graft_context* context) {
  if (context == NULL || context->weights == NULL) return;
  const graft_weights_header* header = context->weights;
  munmap((void*)context->weights, header->offset + header->size);
  context->weights = NULL;
}
