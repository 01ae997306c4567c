/* Calls two GPU models from one program, with the host's memory and then with the device's.
 * It writes marks among the runtime's trace, on standard error. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graft/device.h"
#include "scale.h"
#include "shift.h"

#define CHECK(condition) ((condition) ? (void)0 : (void)(printf("line %d\n", __LINE__), exit(1)))
#define DRIVER(type, name) ((type(*)())dlsym(driver, name))

static void* driver;
static void* stream;

#ifdef USE_CUDA
static void open_driver(void) {
  void* context;
  CHECK((driver = dlopen("libcuda.so.1", RTLD_NOW)) != NULL);
  CHECK(DRIVER(int, "cuDevicePrimaryCtxRetain")(&context, 0) == 0);
  CHECK(DRIVER(int, "cuCtxPushCurrent_v2")(context) == 0);
  CHECK(DRIVER(int, "cuStreamCreate")(&stream, 0) == 0);
}

static void* to_device(const float* values) {
  void* memory;
  CHECK(DRIVER(int, "cuMemAlloc_v2")(&memory, (size_t)16) == 0);
  CHECK(DRIVER(int, "cuMemcpyHtoDAsync_v2")(memory, values, (size_t)16, stream) == 0);
  return memory;
}

static void from_device(float* values, void* memory) {
  CHECK(DRIVER(int, "cuMemcpyDtoHAsync_v2")(values, memory, (size_t)16, stream) == 0);
  CHECK(DRIVER(int, "cuStreamSynchronize")(stream) == 0);
}
#else
static void* context;

static void open_driver(void) {
  void *platform, *id;
  CHECK((driver = dlopen("libOpenCL.so.1", RTLD_NOW)) != NULL);
  CHECK(DRIVER(int, "clGetPlatformIDs")(1, &platform, NULL) == 0);
  CHECK(DRIVER(int, "clGetDeviceIDs")(platform, (uint64_t)1, 1, &id, NULL) == 0);
  context = DRIVER(void*, "clCreateContext")(NULL, 1, &id, NULL, NULL, NULL);
  CHECK((stream = DRIVER(void*, "clCreateCommandQueue")(context, id, (uint64_t)0, NULL)) != NULL);
}

static void* to_device(const float* values) {
  const uint64_t copy_host_pointer = 32;
  return DRIVER(void*, "clCreateBuffer")(context, copy_host_pointer, (size_t)16, values, NULL);
}

static void from_device(float* values, void* memory) {
  CHECK(DRIVER(int, "clEnqueueReadBuffer")(stream, memory, 1, (size_t)0, (size_t)16, values, 0,
                                           NULL, NULL) == 0);
}
#endif

static const float x[4] = {1, 2, 3, 4};
static const float scaled[4] = {2, 6, 12, 20};
static const float shifted[4] = {12, 26, 42, 60};

static graft_status scale(graft_context* call, const float* in, float* out) {
  const scale_f_args arguments = {in};
  scale_f_results result = {out};
  return scale_f(call, &arguments, &result);
}

static graft_status shift(graft_context* call, const float* in, float* out) {
  const shift_f_args arguments = {in};
  shift_f_results result = {out};
  return shift_f(call, &arguments, &result);
}

static void* call_both(void* unused) {
  for (int i = 0; i < 5; ++i) {
    graft_context call = {0};
    float y[4], z[4];
    CHECK(scale(&call, x, y) == GRAFT_OK && shift(&call, y, z) == GRAFT_OK);
    CHECK(memcmp(z, shifted, sizeof z) == 0);
  }
  return unused;
}

int main(void) {
  pthread_t other;
  CHECK(pthread_create(&other, NULL, call_both, NULL) == 0);
  call_both(NULL);
  pthread_join(other, NULL);

  fputs("== prepare\n", stderr);
  open_driver();
  graft_device device = {0};
  graft_context call = {0};
  float y[4] = {0};
  call.device = &device;
  call.stream = stream;
  device.flags = GRAFT_DEVICE_PREPARE;
  CHECK(scale(&call, x, y) == GRAFT_OK && shift(&call, x, y) == GRAFT_OK && y[0] == 0);

  fputs("== host leaves\n", stderr);
  device.flags = 0;
  CHECK(scale(&call, x, y) == GRAFT_OK && memcmp(y, scaled, sizeof y) == 0);

  fputs("== device leaves\n", stderr);
  device.flags = GRAFT_DEVICE_ARGUMENTS | GRAFT_DEVICE_RESULTS | GRAFT_DEVICE_REPLAY;
  for (int round = 0; round < 2; ++round) {
    float *in = to_device(x), *out = to_device(x);
    CHECK(scale(&call, in, out) == GRAFT_OK && scale(&call, in, out) == GRAFT_OK);
    CHECK(shift(&call, out, out) == GRAFT_OK);
    from_device(y, out);
    CHECK(memcmp(y, shifted, sizeof y) == 0);
  }

  fputs("== close\n", stderr);
  graft_device_close(&device);
  device.flags = 1 << 20;
  CHECK(scale(&call, x, y) == GRAFT_BAD_ARGUMENT);
  device.flags = 0;
  device.index = 99;
  call.stream = NULL;
  CHECK(scale(&call, x, y) == GRAFT_NO_DEVICE && strstr(call.error, "has that index") != NULL);
  device.index = 0;
  CHECK(scale(&call, x, y) == GRAFT_OK && memcmp(y, scaled, sizeof y) == 0);
  graft_device_close(&device);
  return 0;
}
