#pragma once

// The kernels' hardware.cuh in plain C++, and the built-in functions that the executor lacks.

inline void memcpy(void* to, const void* from, size_t bytes) { __builtin_memcpy(to, from, bytes); }

inline ulong __umul64hi(ulong a, ulong b) { return static_cast<unsigned __int128>(a) * b >> 64; }

inline uint __byte_perm(uint low, uint high, uint selector) {
  uint result = 0;
  for (int i = 0; i < 4; ++i)
    result |= ((ulong{high} << 32 | low) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

template <class T>
T erfinv(T y) {
  if (!(fabs(y) < 1)) return fabs(y) == 1 ? y * INFINITY : NAN;
  if (y == 0) return y;
  double low = 0;
  double high = fabs(y) * 7;
  for (int i = 0; i < 64; ++i) {
    const double middle = (low + high) / 2;
    const bool is_below =
        middle < 1 ? __builtin_erf(middle) < fabs(y) : __builtin_erfc(middle) > 1 - fabs(y);
    if (is_below) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return copysign(low, y);
}

namespace treadle::cuda {

inline float from_float16(unsigned short bits) { return jit::Float16Format::widen(bits); }

inline unsigned to_float16_pair(float low, float high) {
  return jit::Float16Format::narrow(low) | unsigned{jit::Float16Format::narrow(high)} << 16;
}
inline unsigned to_bfloat16_pair(float low, float high) {
  return jit::BFloat16Format::narrow(low) | unsigned{jit::BFloat16Format::narrow(high)} << 16;
}

inline unsigned masked_or(unsigned word, unsigned mask, unsigned bits) {
  return (word & mask) | bits;
}

inline float quick_exp2(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }

// Kernels run one after another here.
inline void release_next_kernel() {}
inline void wait_for_previous_kernel() {}
inline void refresh_cache() {}
inline void prefetch_bytes(const void* /*start*/, unsigned /*bytes*/) {}

inline void start_copy(void* to, const void* from, bool is_present) {
  is_present ? __builtin_memcpy(to, from, 16) : __builtin_memset(to, 0, 16);
}
inline void finish_copies() {}

}  // namespace treadle::cuda
