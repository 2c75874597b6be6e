#pragma once

// The parts of the driver's, NVRTC's and cuBLASLt's interfaces that are used, so that the build
// needs no toolkit. tests/cuda/api_check.cpp compares them with the toolkit's headers.

#include <cstddef>
#include <cstdint>

namespace treadle::cuda::api {

using Status = int;
using Handle = void*;

inline constexpr int oldest_driver = 12040;

inline constexpr Status invalid_value = 1;
inline constexpr Status out_of_memory = 2;
inline constexpr Status not_ready = 600;

inline constexpr int multiprocessor_count = 16;
inline constexpr int capability_major = 75;
inline constexpr int capability_minor = 76;
inline constexpr int most_shared_bytes = 97;
inline constexpr int dynamic_shared_limit = 8;
inline constexpr int programmatic_serialization = 6;
inline constexpr int relaxed_capture = 2;
inline constexpr unsigned non_blocking_stream = 1;
inline constexpr unsigned untimed_event = 2;
inline constexpr unsigned mapped_host_memory = 2;
inline constexpr std::uintptr_t parameter_buffer = 1;
inline constexpr std::uintptr_t parameter_size = 2;

struct Dimensions {
  unsigned x = 1, y = 1, z = 1;
};
struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};
struct LaunchConfig {
  Dimensions blocks, threads;
  unsigned shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};
struct KernelNode {
  Handle function;
  Dimensions blocks, threads;
  unsigned shared_bytes;
  void** parameters;
  void** extra;
  Handle kernel;
  Handle context;
};

inline constexpr int float32_data = 0;
inline constexpr int float64_data = 1;
inline constexpr int float16_data = 2;
inline constexpr int bfloat16_data = 14;
inline constexpr int float32_compute = 68;
inline constexpr int float64_compute = 70;
inline constexpr int transposes_a = 3;
inline constexpr int transposes_b = 4;
inline constexpr int epilogue = 7;
inline constexpr int bias_pointer = 8;
inline constexpr int bias_epilogue = 4;
inline constexpr int batch_count = 5;
inline constexpr int batch_stride = 6;
inline constexpr int workspace_limit = 1;
inline constexpr int reduction_schemes = 3;
inline constexpr int compute_type_reduction = 2;
/// Those of B, C and D follow.
inline constexpr int alignment_of_a = 5;

struct Algorithm {
  std::uint64_t data[8];
};
struct Heuristic {
  Algorithm algorithm;
  std::size_t workspace_bytes;
  Status state;
  float waves;
  int reserved[4];
};

// X(symbol, result, parameters...)

#define TREADLE_DRIVER_CALLS(X)                                                               \
  X(cuInit, Status, unsigned)                                                                 \
  X(cuDriverGetVersion, Status, int*)                                                         \
  X(cuGetErrorString, Status, Status, const char**)                                           \
  X(cuDeviceGet, Status, int*, int)                                                           \
  X(cuDeviceGetName, Status, char*, int, int)                                                 \
  X(cuDeviceGetAttribute, Status, int*, int, int)                                             \
  X(cuDeviceTotalMem_v2, Status, std::size_t*, int)                                           \
  X(cuDevicePrimaryCtxRetain, Status, Handle*, int)                                           \
  X(cuCtxPushCurrent_v2, Status, Handle)                                                      \
  X(cuCtxPopCurrent_v2, Status, Handle*)                                                      \
  X(cuMemAlloc_v2, Status, void**, std::size_t)                                               \
  X(cuMemFree_v2, Status, void*)                                                              \
  X(cuMemHostAlloc, Status, void**, std::size_t, unsigned)                                    \
  X(cuMemcpyHtoDAsync_v2, Status, void*, const void*, std::size_t, Handle)                    \
  X(cuMemcpyDtoHAsync_v2, Status, void*, const void*, std::size_t, Handle)                    \
  X(cuStreamCreate, Status, Handle*, unsigned)                                                \
  X(cuStreamSynchronize, Status, Handle)                                                      \
  X(cuEventCreate, Status, Handle*, unsigned)                                                 \
  X(cuEventRecord, Status, Handle, Handle)                                                    \
  X(cuEventQuery, Status, Handle)                                                             \
  X(cuEventSynchronize, Status, Handle)                                                       \
  X(cuModuleLoadData, Status, Handle*, const void*)                                           \
  X(cuModuleGetFunction, Status, Handle*, Handle, const char*)                                \
  X(cuFuncGetParamInfo, Status, Handle, std::size_t, std::size_t*, std::size_t*)              \
  X(cuFuncSetAttribute, Status, Handle, int, int)                                             \
  X(cuLaunchKernelEx, Status, const LaunchConfig*, Handle, void**, void**)                    \
  X(cuStreamBeginCapture_v2, Status, Handle, int)                                             \
  X(cuStreamGetCaptureInfo_v3, Status, Handle, int*, std::uint64_t*, Handle*, const Handle**, \
    const void**, std::size_t*)                                                               \
  X(cuStreamEndCapture, Status, Handle, Handle*)                                              \
  X(cuGraphInstantiateWithFlags, Status, Handle*, Handle, std::uint64_t)                      \
  X(cuGraphExecKernelNodeSetParams_v2, Status, Handle, Handle, const KernelNode*)             \
  X(cuGraphLaunch, Status, Handle, Handle)                                                    \
  X(cuGraphExecDestroy, Status, Handle)                                                       \
  X(cuGraphDestroy, Status, Handle)

#define TREADLE_NVRTC_CALLS(X)                                                              \
  X(nvrtcVersion, Status, int*, int*)                                                       \
  X(nvrtcGetNumSupportedArchs, Status, int*)                                                \
  X(nvrtcGetSupportedArchs, Status, int*)                                                   \
  X(nvrtcGetErrorString, const char*, Status)                                               \
  X(nvrtcCreateProgram, Status, Handle*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                                     \
  X(nvrtcCompileProgram, Status, Handle, int, const char* const*)                           \
  X(nvrtcGetProgramLogSize, Status, Handle, std::size_t*)                                   \
  X(nvrtcGetProgramLog, Status, Handle, char*)                                              \
  X(nvrtcGetCUBINSize, Status, Handle, std::size_t*)                                        \
  X(nvrtcGetCUBIN, Status, Handle, char*)                                                   \
  X(nvrtcGetPTXSize, Status, Handle, std::size_t*)                                          \
  X(nvrtcGetPTX, Status, Handle, char*)                                                     \
  X(nvrtcDestroyProgram, Status, Handle*)

#define TREADLE_BLAS_CALLS(X)                                                                      \
  X(cublasLtCreate, Status, Handle*)                                                               \
  X(cublasLtGetStatusString, const char*, Status)                                                  \
  X(cublasLtMatmulDescCreate, Status, Handle*, int, int)                                           \
  X(cublasLtMatmulDescSetAttribute, Status, Handle, int, const void*, std::size_t)                 \
  X(cublasLtMatmulDescDestroy, Status, Handle)                                                     \
  X(cublasLtMatrixLayoutCreate, Status, Handle*, int, std::uint64_t, std::uint64_t, std::int64_t)  \
  X(cublasLtMatrixLayoutSetAttribute, Status, Handle, int, const void*, std::size_t)               \
  X(cublasLtMatrixLayoutDestroy, Status, Handle)                                                   \
  X(cublasLtMatmulPreferenceCreate, Status, Handle*)                                               \
  X(cublasLtMatmulPreferenceSetAttribute, Status, Handle, int, const void*, std::size_t)           \
  X(cublasLtMatmulPreferenceDestroy, Status, Handle)                                               \
  X(cublasLtMatmulAlgoGetHeuristic, Status, Handle, Handle, Handle, Handle, Handle, Handle,        \
    Handle, int, Heuristic*, int*)                                                                 \
  X(cublasLtMatmul, Status, Handle, Handle, const void*, const void*, Handle, const void*, Handle, \
    const void*, const void*, Handle, void*, Handle, const Algorithm*, void*, std::size_t, Handle)

struct Calls {
#define TREADLE_ROW(symbol, Result, ...) Result (*symbol)(__VA_ARGS__) = nullptr;
  TREADLE_DRIVER_CALLS(TREADLE_ROW)
  TREADLE_NVRTC_CALLS(TREADLE_ROW)
  TREADLE_BLAS_CALLS(TREADLE_ROW)
#undef TREADLE_ROW
};

}  // namespace treadle::cuda::api
