/* What the driver uses of libcuda, declared here so that building an artifact needs no CUDA toolkit.
   The declarations are lists, which a test expands to check each against NVIDIA's own header.
   Every enumeration is passed as the unsigned int that it is compatible with. */

typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;

typedef struct {
  unsigned id;
  _Alignas(8) union {
    char pad[64];
    int programmaticStreamSerializationAllowed;
  } value;
} launch_attribute;

typedef struct {
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  CUstream hStream;
  launch_attribute *attrs;
  unsigned numAttrs;
} launch_config;

#define CUDA_CONSTANTS(C)                                     \
  C(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)         \
  C(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)         \
  C(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)       \
  C(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6) \
  C(CU_MEMHOSTALLOC_DEVICEMAP, 2)                             \
  C(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                        \
  C(CU_STREAM_DEFAULT, 0)                                     \
  C(CU_STREAM_NON_BLOCKING, 1)

/* Each item is a result type, a symbol and the parameters. */
#define CUDA_FUNCTIONS(F)                                                              \
  F(unsigned, cuGetErrorName, unsigned, const char **)                                 \
  F(unsigned, cuGetErrorString, unsigned, const char **)                               \
  F(unsigned, cuInit, unsigned)                                                        \
  F(unsigned, cuDriverGetVersion, int *)                                               \
  F(unsigned, cuDeviceGetCount, int *)                                                 \
  F(unsigned, cuDeviceGet, int *, int)                                                 \
  F(unsigned, cuDeviceGetAttribute, int *, unsigned, int)                              \
  F(unsigned, cuDevicePrimaryCtxRetain, CUcontext *, int)                              \
  F(unsigned, cuDevicePrimaryCtxRelease_v2, int)                                       \
  F(unsigned, cuCtxPushCurrent_v2, CUcontext)                                          \
  F(unsigned, cuCtxPopCurrent_v2, CUcontext *)                                         \
  F(unsigned, cuModuleLoadData, CUmodule *, const void *)                              \
  F(unsigned, cuModuleUnload, CUmodule)                                                \
  F(unsigned, cuModuleGetFunction, CUfunction *, CUmodule, const char *)               \
  F(unsigned, cuFuncSetAttribute, CUfunction, unsigned, int)                           \
  F(unsigned, cuMemAlloc_v2, CUdeviceptr *, size_t)                                    \
  F(unsigned, cuMemFree_v2, CUdeviceptr)                                               \
  F(unsigned, cuMemHostAlloc, void **, size_t, unsigned)                               \
  F(unsigned, cuMemHostGetDevicePointer_v2, CUdeviceptr *, void *, unsigned)           \
  F(unsigned, cuMemFreeHost, void *)                                                   \
  F(unsigned, cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream)       \
  F(unsigned, cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream)             \
  F(unsigned, cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr, size_t, CUstream)        \
  F(unsigned, cuStreamCreate, CUstream *, unsigned)                                    \
  F(unsigned, cuStreamDestroy_v2, CUstream)                                            \
  F(unsigned, cuStreamSynchronize, CUstream)                                           \
  F(unsigned, cuStreamBeginCapture_v2, CUstream, unsigned)                             \
  F(unsigned, cuStreamEndCapture, CUstream, CUgraph *)                                 \
  F(unsigned, cuLaunchKernelEx, const launch_config *, CUfunction, void **, void **)   \
  F(unsigned, cuGraphInstantiateWithFlags, CUgraphExec *, CUgraph, unsigned long long) \
  F(unsigned, cuGraphLaunch, CUgraphExec, CUstream)                                    \
  F(unsigned, cuGraphExecDestroy, CUgraphExec)                                         \
  F(unsigned, cuGraphDestroy, CUgraph)
