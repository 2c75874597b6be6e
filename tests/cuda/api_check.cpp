// Compares backends/cuda/api.h with the toolkit's headers, where there are any. To compile is to
// pass.

#if __has_include(<cublasLt.h>) && __has_include(<cuda.h>) && __has_include(<nvrtc.h>)

#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

#include <type_traits>

#include "backends/cuda/api.h"

namespace treadle::cuda::api {
namespace {

template <class T>
constexpr bool is_whole = std::is_integral_v<T> || std::is_enum_v<T>;

// Whether ours can stand for theirs in a call. A `void*` is any handle or device address.
template <class Ours, class Theirs>
constexpr bool stands_for() {
  using O = std::remove_cv_t<Ours>;
  using T = std::remove_cv_t<Theirs>;
  if constexpr (std::is_same_v<O, void*> || std::is_same_v<O, const void*>) {
    return std::is_pointer_v<T> || std::is_same_v<T, CUdeviceptr>;
  } else if constexpr (std::is_pointer_v<O> && std::is_pointer_v<T>) {
    return stands_for<std::remove_pointer_t<O>, std::remove_pointer_t<T>>();
  } else {
    return sizeof(O) == sizeof(T) && is_whole<O> == is_whole<T> &&
           std::is_class_v<O> == std::is_class_v<T>;
  }
}

template <class R, class... Ours, class S, class... Theirs>
constexpr bool matches(R (* /*ours*/)(Ours...), S (* /*theirs*/)(Theirs...)) {
  return stands_for<R, S>() && (stands_for<Ours, Theirs>() && ...);
}

#define CHECK(symbol, ...) \
  static_assert(matches(decltype(Calls::symbol){}, decltype(&::symbol){}), #symbol);
TREADLE_DRIVER_CALLS(CHECK)
TREADLE_NVRTC_CALLS(CHECK)
TREADLE_BLAS_CALLS(CHECK)

static_assert(invalid_value == CUDA_ERROR_INVALID_VALUE);
static_assert(out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(not_ready == CUDA_ERROR_NOT_READY);
static_assert(multiprocessor_count == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(capability_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(capability_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(most_shared_bytes == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(dynamic_shared_limit == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(programmatic_serialization == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(relaxed_capture == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(non_blocking_stream == CU_STREAM_NON_BLOCKING);
static_assert(untimed_event == CU_EVENT_DISABLE_TIMING);
static_assert(mapped_host_memory == CU_MEMHOSTALLOC_DEVICEMAP);
static_assert(parameter_buffer == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
static_assert(parameter_size == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);

static_assert(float16_data == CUDA_R_16F && bfloat16_data == CUDA_R_16BF);
static_assert(float32_data == CUDA_R_32F && float64_data == CUDA_R_64F);
static_assert(float32_compute == CUBLAS_COMPUTE_32F && float64_compute == CUBLAS_COMPUTE_64F);
static_assert(transposes_a == CUBLASLT_MATMUL_DESC_TRANSA);
static_assert(transposes_b == CUBLASLT_MATMUL_DESC_TRANSB && CUBLAS_OP_T == 1);
static_assert(epilogue == CUBLASLT_MATMUL_DESC_EPILOGUE && bias_epilogue == CUBLASLT_EPILOGUE_BIAS);
static_assert(bias_pointer == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
static_assert(batch_count == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
static_assert(batch_stride == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
static_assert(workspace_limit == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(reduction_schemes == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
static_assert(compute_type_reduction == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
static_assert(alignment_of_a == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES &&
              alignment_of_a + 1 == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES &&
              alignment_of_a + 2 == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES &&
              alignment_of_a + 3 == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);

#define SAME_PLACE(Ours, ours, Theirs, theirs) \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs));
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
SAME_PLACE(LaunchAttribute, value, CUlaunchAttribute, value)
SAME_PLACE(LaunchConfig, threads, CUlaunchConfig, blockDimX)
SAME_PLACE(LaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes)
SAME_PLACE(LaunchConfig, stream, CUlaunchConfig, hStream)
SAME_PLACE(LaunchConfig, attributes, CUlaunchConfig, attrs)
SAME_PLACE(LaunchConfig, attribute_count, CUlaunchConfig, numAttrs)
SAME_PLACE(KernelNode, blocks, CUDA_KERNEL_NODE_PARAMS_v2, gridDimX)
SAME_PLACE(KernelNode, threads, CUDA_KERNEL_NODE_PARAMS_v2, blockDimX)
SAME_PLACE(KernelNode, shared_bytes, CUDA_KERNEL_NODE_PARAMS_v2, sharedMemBytes)
SAME_PLACE(KernelNode, extra, CUDA_KERNEL_NODE_PARAMS_v2, extra)
SAME_PLACE(KernelNode, context, CUDA_KERNEL_NODE_PARAMS_v2, ctx)
SAME_PLACE(Heuristic, workspace_bytes, cublasLtMatmulHeuristicResult_t, workspaceSize)

}  // namespace
}  // namespace treadle::cuda::api

#endif
