// The part of NVIDIA's libraries that the plugin uses, found by dlopen. Every call gives 0 or the
// number of an error. Where the toolkit is installed, a test compares these lists with its headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace graft::cuda {

using Handle = void*;
using Address = unsigned long long;
struct UniqueId {
  char bytes[128];
};

#define GRAFT_DRIVER_CALLS(X)                                                                     \
  X(cuInit, unsigned)                                                                             \
  X(cuDriverGetVersion, int*)                                                                     \
  X(cuGetErrorName, int, const char**)                                                            \
  X(cuDeviceGetCount, int*)                                                                       \
  X(cuDeviceGet, int*, int)                                                                       \
  X(cuDeviceGetName, char*, int, int)                                                             \
  X(cuDeviceGetAttribute, int*, int, int)                                                         \
  X(cuDevicePrimaryCtxRetain, Handle*, int)                                                       \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                            \
  X(cuCtxPushCurrent_v2, Handle)                                                                  \
  X(cuCtxPopCurrent_v2, Handle*)                                                                  \
  X(cuMemAlloc_v2, Address*, size_t)                                                              \
  X(cuMemFree_v2, Address)                                                                        \
  X(cuMemHostAlloc, void**, size_t, unsigned)                                                     \
  X(cuMemFreeHost, void*)                                                                         \
  X(cuMemcpyHtoDAsync_v2, Address, const void*, size_t, Handle)                                   \
  X(cuMemcpyDtoHAsync_v2, void*, Address, size_t, Handle)                                         \
  X(cuMemsetD8Async, Address, unsigned char, size_t, Handle)                                      \
  X(cuPointerGetAttribute, void*, int, Address)                                                   \
  X(cuStreamCreate, Handle*, unsigned)                                                            \
  X(cuStreamDestroy_v2, Handle)                                                                   \
  X(cuStreamSynchronize, Handle)                                                                  \
  X(cuStreamWaitEvent, Handle, Handle, unsigned)                                                  \
  X(cuEventCreate, Handle*, unsigned)                                                             \
  X(cuEventDestroy_v2, Handle)                                                                    \
  X(cuEventRecord, Handle, Handle)                                                                \
  X(cuEventQuery, Handle)                                                                         \
  X(cuEventSynchronize, Handle)                                                                   \
  X(cuModuleLoadData, Handle*, const void*)                                                       \
  X(cuModuleUnload, Handle)                                                                       \
  X(cuModuleGetFunction, Handle*, Handle, const char*)                                            \
  X(cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    Handle, void**, void**)                                                                       \
  X(cuStreamBeginCapture_v2, Handle, int)                                                         \
  X(cuStreamEndCapture, Handle, Handle*)                                                          \
  X(cuGraphInstantiateWithFlags, Handle*, Handle, unsigned long long)                             \
  X(cuGraphDestroy, Handle)                                                                       \
  X(cuGraphLaunch, Handle, Handle)                                                                \
  X(cuGraphExecDestroy, Handle)

#define GRAFT_NVRTC_CALLS(X)                                                        \
  X(nvrtcVersion, int*, int*)                                                       \
  X(nvrtcGetNumSupportedArchs, int*)                                                \
  X(nvrtcGetSupportedArchs, int*)                                                   \
  X(nvrtcCreateProgram, Handle*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                             \
  X(nvrtcDestroyProgram, Handle*)                                                   \
  X(nvrtcCompileProgram, Handle, int, const char* const*)                           \
  X(nvrtcGetProgramLogSize, Handle, size_t*)                                        \
  X(nvrtcGetProgramLog, Handle, char*)                                              \
  X(nvrtcGetCUBINSize, Handle, size_t*)                                             \
  X(nvrtcGetCUBIN, Handle, char*)                                                   \
  X(nvrtcGetPTXSize, Handle, size_t*)                                               \
  X(nvrtcGetPTX, Handle, char*)

#define GRAFT_CUBLAS_CALLS(X)                                                                    \
  X(cublasLtCreate, Handle*)                                                                     \
  X(cublasLtDestroy, Handle)                                                                     \
  X(cublasLtMatmulDescCreate, Handle*, int, int)                                                 \
  X(cublasLtMatmulDescDestroy, Handle)                                                           \
  X(cublasLtMatrixLayoutCreate, Handle*, int, uint64_t, uint64_t, int64_t)                       \
  X(cublasLtMatrixLayoutSetAttribute, Handle, int, const void*, size_t)                          \
  X(cublasLtMatrixLayoutDestroy, Handle)                                                         \
  X(cublasLtMatmulPreferenceCreate, Handle*)                                                     \
  X(cublasLtMatmulPreferenceSetAttribute, Handle, int, const void*, size_t)                      \
  X(cublasLtMatmulPreferenceDestroy, Handle)                                                     \
  X(cublasLtMatmulAlgoGetHeuristic, Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, \
    void*, int*)                                                                                 \
  X(cublasLtMatmul, Handle, Handle, const void*, const void*, Handle, const void*, Handle,       \
    const void*, const void*, Handle, void*, Handle, const void*, void*, size_t, Handle)

#define GRAFT_NCCL_CALLS(X)                                                  \
  X(ncclGetUniqueId, UniqueId*)                                              \
  X(ncclCommInitRank, Handle*, int, UniqueId, int)                           \
  X(ncclCommDestroy, Handle)                                                 \
  X(ncclGroupStart, void)                                                    \
  X(ncclGroupEnd, void)                                                      \
  X(ncclBroadcast, const void*, void*, size_t, int, int, Handle, Handle)     \
  X(ncclAllReduce, const void*, void*, size_t, int, int, Handle, Handle)     \
  X(ncclReduce, const void*, void*, size_t, int, int, int, Handle, Handle)   \
  X(ncclAllGather, const void*, void*, size_t, int, Handle, Handle)          \
  X(ncclReduceScatter, const void*, void*, size_t, int, int, Handle, Handle) \
  X(ncclSend, const void*, size_t, int, int, Handle, Handle)                 \
  X(ncclRecv, void*, size_t, int, int, Handle, Handle)

#define GRAFT_CONSTANTS(X)                            \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                      \
  X(CUDA_ERROR_NOT_READY, 600)                        \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)     \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)           \
  X(CU_STREAM_NON_BLOCKING, 1)                        \
  X(CU_EVENT_DISABLE_TIMING, 2)                       \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                \
  X(CUDA_R_32F, 0)                                    \
  X(CUDA_R_16F, 2)                                    \
  X(CUDA_R_16BF, 14)                                  \
  X(CUBLAS_COMPUTE_32F, 68)                           \
  X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)      \
  X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)    \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)    \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)    \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)    \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)    \
  X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)        \
  X(CUBLAS_STATUS_NOT_SUPPORTED, 15)                  \
  X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)            \
  X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)   \
  X(ncclInt8, 0)                                      \
  X(ncclUint8, 1)                                     \
  X(ncclInt32, 2)                                     \
  X(ncclUint32, 3)                                    \
  X(ncclInt64, 4)                                     \
  X(ncclUint64, 5)                                    \
  X(ncclFloat16, 6)                                   \
  X(ncclFloat32, 7)                                   \
  X(ncclFloat64, 8)                                   \
  X(ncclBfloat16, 9)                                  \
  X(ncclSum, 0)                                       \
  X(ncclProd, 1)                                      \
  X(ncclMax, 2)                                       \
  X(ncclMin, 3)

#define GRAFT_CONSTANT(name, value) constexpr int name = value;
GRAFT_CONSTANTS(GRAFT_CONSTANT)

/// Each has a `problem`, which is empty if all its calls were found.
#define GRAFT_CALL(name, ...) int (*name)(__VA_ARGS__) = nullptr;
#define GRAFT_LIBRARY_OF(Name, CALLS) \
  struct Name {                       \
    CALLS(GRAFT_CALL)                 \
    std::string problem;              \
  }
GRAFT_LIBRARY_OF(Driver, GRAFT_DRIVER_CALLS);
GRAFT_LIBRARY_OF(Nvrtc, GRAFT_NVRTC_CALLS);
GRAFT_LIBRARY_OF(Cublas, GRAFT_CUBLAS_CALLS);
GRAFT_LIBRARY_OF(Nccl, GRAFT_NCCL_CALLS);

/// Each is loaded on first use.
const Driver& driver();
const Nvrtc& nvrtc();
const Cublas& cublas();
const Nccl& nccl();

}  // namespace graft::cuda
