/* The functions of the CUDA driver that Graft calls, as X(field, symbol, parameters). Each
 * returns a CUresult. An includer may first define the driver's types, to check this list. */
#ifndef GRAFT_RUNTIME_GPU_CUDA_API_H_
#define GRAFT_RUNTIME_GPU_CUDA_API_H_

#include <stddef.h>

#ifndef CUDA_VERSION
typedef int CUresult;
typedef int CUdevice;
typedef int CUstreamCaptureMode;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st* CUcontext;
typedef struct CUmod_st* CUmodule;
typedef struct CUfunc_st* CUfunction;
typedef struct CUstream_st* CUstream;
typedef struct CUgraph_st* CUgraph;
typedef struct CUgraphExec_st* CUgraphExec;
#endif

/* As X(name, value), where cuda.h has the name less its prefix. */
#define GRAFT_CUDA_CONSTANTS(X)  \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
  X(CUDA_ERROR_NO_DEVICE, 100)   \
  X(CU_STREAM_NON_BLOCKING, 1)   \
  X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)

/* clang-format off */
#define GRAFT_CUDA_FUNCTIONS(X)                                                                   \
  X(init, cuInit, (unsigned))                                                                     \
  X(error_text, cuGetErrorString, (CUresult, const char**))                                       \
  X(count_devices, cuDeviceGetCount, (int*))                                                      \
  X(get_device, cuDeviceGet, (CUdevice*, int))                                                    \
  X(retain_context, cuDevicePrimaryCtxRetain, (CUcontext*, CUdevice))                             \
  X(release_context, cuDevicePrimaryCtxRelease_v2, (CUdevice))                                    \
  X(push_context, cuCtxPushCurrent_v2, (CUcontext))                                               \
  X(pop_context, cuCtxPopCurrent_v2, (CUcontext*))                                                \
  X(load_module, cuModuleLoadData, (CUmodule*, const void*))                                      \
  X(unload_module, cuModuleUnload, (CUmodule))                                                    \
  X(get_function, cuModuleGetFunction, (CUfunction*, CUmodule, const char*))                      \
  X(create_stream, cuStreamCreate, (CUstream*, unsigned))                                         \
  X(destroy_stream, cuStreamDestroy_v2, (CUstream))                                               \
  X(synchronize, cuStreamSynchronize, (CUstream))                                                 \
  X(allocate, cuMemAlloc_v2, (CUdeviceptr*, size_t))                                              \
  X(free, cuMemFree_v2, (CUdeviceptr))                                                            \
  X(upload, cuMemcpyHtoDAsync_v2, (CUdeviceptr, const void*, size_t, CUstream))                   \
  X(download, cuMemcpyDtoHAsync_v2, (void*, CUdeviceptr, size_t, CUstream))                       \
  X(copy, cuMemcpyDtoDAsync_v2, (CUdeviceptr, CUdeviceptr, size_t, CUstream))                     \
  X(launch, cuLaunchKernel, (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned,        \
                             unsigned, unsigned, CUstream, void**, void**))                       \
  X(begin_capture, cuStreamBeginCapture_v2, (CUstream, CUstreamCaptureMode))                      \
  X(end_capture, cuStreamEndCapture, (CUstream, CUgraph*))                                        \
  X(instantiate, cuGraphInstantiateWithFlags, (CUgraphExec*, CUgraph, unsigned long long))        \
  X(destroy_graph, cuGraphDestroy, (CUgraph))                                                     \
  X(launch_graph, cuGraphLaunch, (CUgraphExec, CUstream))                                         \
  X(destroy_executable, cuGraphExecDestroy, (CUgraphExec))
/* clang-format on */

#endif /* GRAFT_RUNTIME_GPU_CUDA_API_H_ */
