#pragma once

// The instructions that C++ cannot say. The tests' stand-in for the driver has its own version.

namespace treadle::cuda {

inline float from_float16(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

/// Two numbers, rounded to nearest, in one word with `low` first.
inline unsigned to_float16_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
inline unsigned to_bfloat16_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

/// `(word & mask) | bits`, in one instruction.
inline unsigned masked_or(unsigned word, unsigned mask, unsigned bits) {
  unsigned result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
  return result;
}

/// Good to two units in the last place. Subnormal results become zero.
inline float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Before sm_90, kernels do not overlap, and these four do nothing.

inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
/// Drops what L1 may hold from before other kernels' writes.
inline void refresh_cache() {
#if __CUDA_ARCH__ >= 900 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.acquire.gpu;" ::: "memory");
#elif __CUDA_ARCH__ >= 900
  __threadfence();
#endif
}
/// Asks L2 for the whole 16-byte pieces of a range. That is safe even while it is being written.
inline void prefetch_bytes(const void* start, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  const unsigned skipped = -reinterpret_cast<unsigned long>(start) % 16;
  if (bytes < skipped + 16) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                   __cvta_generic_to_global(static_cast<const char*>(start) + skipped)),
               "r"((bytes - skipped) / 16 * 16));
#endif
}

/// Starts to copy 16 bytes to shared memory, or to write zeros there.
inline void start_copy(void* to, const void* from, bool is_present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                   static_cast<unsigned>(__cvta_generic_to_shared(to))),
               "l"(__cvta_generic_to_global(from)), "r"(is_present ? 16 : 0)
               : "memory");
}
inline void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

}  // namespace treadle::cuda
