/* Options for calls into a model that was compiled for a GPU. A call needs none: with
 * context->device NULL it uses the default device, and copies its arguments and results. */
#ifndef GRAFT_DEVICE_H_
#define GRAFT_DEVICE_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  /* The leaves of the arguments, or of the results, are in the device's memory: each is a
   * CUdeviceptr, or a cl_mem of the context that context->stream belongs to. With both flags
   * and a stream, a call returns once its work is queued. */
  GRAFT_DEVICE_ARGUMENTS = 1,
  GRAFT_DEVICE_RESULTS = 2,
  /* On CUDA, a function with fixed shapes and no control flow runs as one captured graph. */
  GRAFT_DEVICE_REPLAY = 4,
  /* A call only loads the model and allocates for its dimensions. It touches no leaf. */
  GRAFT_DEVICE_PREPARE = 8
};

/* What one model holds for one graft_device. */
typedef struct graft_device_use graft_device_use;
struct graft_device_use {
  graft_device_use* next;
  void (*close)(graft_device_use* use);
};

/* Start from all zeros, and point context->device at it. One call at a time may use it. */
typedef struct graft_device {
  int32_t index; /* Which device, from 0. An OpenCL queue in context->stream decides instead. */
  uint32_t flags;
  graft_device_use* uses;
  void* reserved[6]; /* Zero. */
} graft_device;

/* Frees the device memory that calls through `device` took. It may then be used again. */
static inline void graft_device_close(graft_device* device) {
  while (device->uses) {
    graft_device_use* use = device->uses;
    device->uses = use->next;
    use->close(use);
  }
}

#ifdef __cplusplus
}
#endif

#endif /* GRAFT_DEVICE_H_ */
