/* The layout of an external weights file: this header, little-endian, then zeros
 * up to GRAFT_WEIGHTS_OFFSET, then the packed weights. */
#ifndef GRAFT_SRC_WEIGHTS_FILE_H_
#define GRAFT_SRC_WEIGHTS_FILE_H_

#include <stdint.h>

#define GRAFT_WEIGHTS_MAGIC "GRAFTWTS"
#define GRAFT_WEIGHTS_VERSION 1
#define GRAFT_WEIGHTS_OFFSET 4096

typedef struct graft_weights_header {
  char magic[8];
  uint32_t version;
  uint32_t offset; /* Of the weights in the file. */
  uint64_t size;
  uint64_t id[2]; /* A hash of the weights, which the model holds too. */
} graft_weights_header;

#endif /* GRAFT_SRC_WEIGHTS_FILE_H_ */
