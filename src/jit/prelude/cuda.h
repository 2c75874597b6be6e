// CUDA's types, functions and atomics.

#define __CUDACC__ 1
#define __device__
#define __host__
#define __global__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define CUDART_INF_F INFINITY
#define CUDART_NAN_F NAN
#define CUDART_PI_F 3.141592654F
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_LOG2E 1.4426950408889634074
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define M_2_SQRTPI 1.12837916709551257390

constexpr int warpSize = 32;
constexpr int WARP_SIZE = 32;

using __half = half;
using __nv_bfloat16 = bfloat16_t;
using nv_bfloat16 = bfloat16_t;
using __half2 = treadle::jit::Vector<half, 2>;
using half2 = __half2;
using __nv_bfloat162 = treadle::jit::Vector<bfloat16_t, 2>;
using nv_bfloat162 = __nv_bfloat162;

#define TREADLE_VECTORS(name, T)                                                 \
  using name##2 = treadle::jit::Vector<T, 2>;                                    \
  using name##3 = treadle::jit::Vector<T, 3, true>;                              \
  using name##4 = treadle::jit::Vector<T, 4>;                                    \
  constexpr name##2 make_##name##2(auto x, auto y) { return {x, y}; }            \
  constexpr name##3 make_##name##3(auto x, auto y, auto z) { return {x, y, z}; } \
  constexpr name##4 make_##name##4(auto x, auto y, auto z, auto w) { return {x, y, z, w}; }
// clang-format off
TREADLE_VECTORS(char, int8_t) TREADLE_VECTORS(uchar, uchar) TREADLE_VECTORS(short, short)
TREADLE_VECTORS(ushort, ushort) TREADLE_VECTORS(int, int) TREADLE_VECTORS(uint, uint)
TREADLE_VECTORS(long, long) TREADLE_VECTORS(ulong, ulong) TREADLE_VECTORS(longlong, long long)
TREADLE_VECTORS(float, float) TREADLE_VECTORS(double, double)
    // clang-format on

    struct dim3 {
  constexpr dim3(uint nx = 1, uint ny = 1, uint nz = 1) : x(nx), y(ny), z(nz) {}
  constexpr dim3(treadle::jit::abi::Triple t) : x(t.x), y(t.y), z(t.z) {}
  constexpr operator uint3() const { return {x, y, z}; }

  uint x, y, z;
};

#if TREADLE_FIBERS
#define TREADLE_HERE ::treadle::jit::this_thread().place
#else
// For the header's functions. In the kernel's body a parameter hides it.
static thread_local treadle::jit::abi::Place treadle_here;
#define TREADLE_HERE treadle_here
#endif
#define threadIdx (::dim3(TREADLE_HERE.in_group))
#define blockIdx (::dim3(TREADLE_HERE.group))
#define blockDim (::dim3(TREADLE_HERE.launch.group_size))
#define gridDim (::dim3(TREADLE_HERE.launch.groups))

namespace treadle::jit {

/// A `NAME_shape` or `NAME_strides`.
template <class T>
struct AxisList {
  const T* values;

  const T* data() const { return values; }
  operator const T*() const { return values; }
};

/// Initialises the pointer that stands for an `extern __shared__` array.
struct DynamicShared {
  static char* memory() {
    alignas(64) static thread_local char bytes[TREADLE_SHARED_BYTES + 1];
    return bytes;
  }
  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(memory());
  }
};

namespace functions {
// clang-format off
TREADLE_INLINED_1(erf) TREADLE_LIBM_1(cbrt) TREADLE_LIBM_1(erfc) TREADLE_LIBM_1(expm1)
TREADLE_LIBM_1(lgamma) TREADLE_LIBM_1(tgamma) TREADLE_LIBM_1(nearbyint) TREADLE_LIBM_2(hypot)
TREADLE_LIBM_2(remainder)
// clang-format on
}  // namespace functions

}  // namespace treadle::jit

using namespace treadle::jit::functions;

namespace treadle::jit::standard {
using namespace functions;
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using jit::numeric_limits;
}  // namespace treadle::jit::standard
namespace std {
using namespace treadle::jit::standard;
}
namespace cuda::std {
using namespace ::std;
}

// Defines `name` as `function` of arguments converted to `T`.
#define TREADLE_ALIAS(name, T, function) \
  TREADLE_INLINE auto name(auto... x) { return function(static_cast<T>(x)...); }
#define TREADLE_FLOAT(name) TREADLE_ALIAS(name##f, float, name)
#define TREADLE_FAST_FLOAT(name) TREADLE_FLOAT(name) TREADLE_ALIAS(__##name##f, float, name)
#define TREADLE_HALF(name) \
  TREADLE_INLINE auto h##name(auto x) { return name(x); }
#define TREADLE_INTRINSIC(name, Result, parameters, ...) \
  template <class = void>                                \
  TREADLE_INLINE Result name parameters {                \
    return __VA_ARGS__;                                  \
  }
#define TREADLE_ARITHMETIC(name, op)                                   \
  TREADLE_INTRINSIC(__f##name##_rn, float, (float a, float b), a op b) \
  TREADLE_INTRINSIC(__h##name, auto, (auto a, auto b), a op b)         \
  TREADLE_INTRINSIC(__h##name##2, auto, (auto a, auto b), a op b)
#define TREADLE_CAST(name, To, From) TREADLE_INTRINSIC(name, To, (From x), To(x))
#define TREADLE_BITS(name, To, From) \
  TREADLE_INTRINSIC(name, To, (From x), treadle::jit::bit_cast<To>(x))
// clang-format off
TREADLE_FAST_FLOAT(exp) TREADLE_FAST_FLOAT(exp10) TREADLE_FAST_FLOAT(log) TREADLE_FAST_FLOAT(log2)
TREADLE_FAST_FLOAT(log10) TREADLE_FAST_FLOAT(pow) TREADLE_FAST_FLOAT(sin) TREADLE_FAST_FLOAT(cos)
TREADLE_FAST_FLOAT(tan) TREADLE_FAST_FLOAT(tanh)
TREADLE_FLOAT(acos) TREADLE_FLOAT(acosh) TREADLE_FLOAT(asin) TREADLE_FLOAT(asinh) TREADLE_FLOAT(atan)
TREADLE_FLOAT(atan2) TREADLE_FLOAT(atanh) TREADLE_FLOAT(cbrt) TREADLE_FLOAT(ceil)
TREADLE_FLOAT(copysign) TREADLE_FLOAT(cosh) TREADLE_FLOAT(cospi) TREADLE_FLOAT(erf)
TREADLE_FLOAT(erfc) TREADLE_FLOAT(exp2) TREADLE_FLOAT(expm1) TREADLE_FLOAT(fabs) TREADLE_FLOAT(floor)
TREADLE_FLOAT(fma) TREADLE_FLOAT(fmax) TREADLE_FLOAT(fmin) TREADLE_FLOAT(fmod) TREADLE_FLOAT(hypot)
TREADLE_FLOAT(ldexp) TREADLE_FLOAT(lgamma) TREADLE_FLOAT(log1p) TREADLE_FLOAT(nearbyint)
TREADLE_FLOAT(remainder) TREADLE_FLOAT(rint) TREADLE_FLOAT(round) TREADLE_FLOAT(rsqrt)
TREADLE_FLOAT(sinh) TREADLE_FLOAT(sinpi) TREADLE_FLOAT(sqrt) TREADLE_FLOAT(tgamma)
TREADLE_FLOAT(trunc)
TREADLE_ALIAS(__fmaf_rn, float, fma) TREADLE_ALIAS(__fsqrt_rn, float, sqrt)
TREADLE_ALIAS(__frsqrt_rn, float, rsqrt)
TREADLE_HALF(exp) TREADLE_HALF(exp2) TREADLE_HALF(log) TREADLE_HALF(log2) TREADLE_HALF(sqrt)
TREADLE_HALF(rsqrt) TREADLE_HALF(sin) TREADLE_HALF(cos) TREADLE_HALF(tanh) TREADLE_HALF(floor)
TREADLE_ARITHMETIC(add, +) TREADLE_ARITHMETIC(sub, -) TREADLE_ARITHMETIC(mul, *)
TREADLE_ARITHMETIC(div, /)
TREADLE_CAST(__half2float, float, half) TREADLE_CAST(__float2half, half, float)
TREADLE_CAST(__float2half_rn, half, float) TREADLE_CAST(__bfloat162float, float, bfloat16_t)
TREADLE_CAST(__float2bfloat16, bfloat16_t, float) TREADLE_CAST(__float2bfloat16_rn, bfloat16_t, float)
TREADLE_CAST(__half22float2, float2, half2) TREADLE_CAST(__float22half2_rn, half2, float2)
TREADLE_CAST(__bfloat1622float2, float2, nv_bfloat162) TREADLE_CAST(__float2half2_rn, half2, float)
TREADLE_CAST(__float22bfloat162_rn, nv_bfloat162, float2) TREADLE_CAST(__int2float_rn, float, int)
TREADLE_CAST(__uint2float_rn, float, uint) TREADLE_CAST(__float2int_rz, int, float)
TREADLE_BITS(__float_as_int, int, float) TREADLE_BITS(__int_as_float, float, int)
TREADLE_BITS(__float_as_uint, uint, float) TREADLE_BITS(__uint_as_float, float, uint)
TREADLE_BITS(__half_as_ushort, ushort, half) TREADLE_BITS(__ushort_as_half, half, ushort)
TREADLE_BITS(__bfloat16_as_ushort, ushort, bfloat16_t)
TREADLE_BITS(__ushort_as_bfloat16, bfloat16_t, ushort)
TREADLE_BITS(__double_as_longlong, long long, double)
TREADLE_BITS(__longlong_as_double, double, long long)
TREADLE_INTRINSIC(__floats2half2_rn, half2, (float a, float b), half2(a, b))
TREADLE_INTRINSIC(__floats2bfloat162_rn, nv_bfloat162, (float a, float b), nv_bfloat162(a, b))
TREADLE_INTRINSIC(__hfma, auto, (auto a, auto b, auto c), fma(a, b, c))
TREADLE_INTRINSIC(__hfma2, auto, (auto a, auto b, auto c), fma(a, b, c))
TREADLE_INTRINSIC(__hmax, auto, (auto a, auto b), max(a, b))
TREADLE_INTRINSIC(__hmin, auto, (auto a, auto b), min(a, b))
TREADLE_INTRINSIC(__habs, auto, (auto x), abs(x))
TREADLE_INTRINSIC(__hneg, auto, (auto x), -x)
TREADLE_INTRINSIC(__float2int_rn, int, (float x), rint(x))
TREADLE_INTRINSIC(__float2int_rd, int, (float x), floor(x))
TREADLE_INTRINSIC(__float2int_ru, int, (float x), ceil(x))
TREADLE_INTRINSIC(__fdividef, float, (float a, float b), a / b)
TREADLE_INTRINSIC(__frcp_rn, float, (float x), 1 / x)
TREADLE_INTRINSIC(__saturatef, float, (float x), min(max(x, 0), 1))
TREADLE_INTRINSIC(sincosf, void, (float x, float* s, float* c), void((*s = sin(x), *c = cos(x))))
TREADLE_INTRINSIC(__sincosf, void, (float x, float* s, float* c), sincosf(x, s, c))
TREADLE_INTRINSIC(__popc, int, (uint x), __builtin_popcount(x))
TREADLE_INTRINSIC(__popcll, int, (ulong x), __builtin_popcountl(x))
TREADLE_INTRINSIC(__clz, int, (uint x), treadle::jit::leading_zeros(x))
TREADLE_INTRINSIC(__clzll, int, (ulong x), treadle::jit::leading_zeros(x))
TREADLE_INTRINSIC(__ffs, int, (int x), __builtin_ffs(x))
TREADLE_INTRINSIC(__brev, uint, (uint x), treadle::jit::reversed_bits(x))
TREADLE_INTRINSIC(__umulhi, uint, (uint a, uint b), ulong(a) * b >> 32)
TREADLE_INTRINSIC(__mulhi, int, (int a, int b), long(a) * b >> 32)
TREADLE_INTRINSIC(__ldg, auto, (const auto* address), *address)
TREADLE_INTRINSIC(__threadfence, void, (), __atomic_thread_fence(__ATOMIC_SEQ_CST))
TREADLE_INTRINSIC(__threadfence_block, void, (), __atomic_signal_fence(__ATOMIC_SEQ_CST))
    // clang-format on
    extern "C" int printf(const char*, ...);

#define TREADLE_ATOMIC(name, ...)                                                        \
  template <class T>                                                                     \
  T atomic##name(volatile T* address, TREADLE_ANY<T> x) {                                \
    return treadle::jit::change_atomically(address, [x](T old) { return __VA_ARGS__; }); \
  }
// clang-format off
TREADLE_ATOMIC(Add, old + x) TREADLE_ATOMIC(Sub, old - x) TREADLE_ATOMIC(Exch, x)
TREADLE_ATOMIC(Max, max(old, x)) TREADLE_ATOMIC(Min, min(old, x))
TREADLE_ATOMIC(And, old & x) TREADLE_ATOMIC(Or, old | x) TREADLE_ATOMIC(Xor, old ^ x)
TREADLE_ATOMIC(Inc, old >= x ? 0 : old + 1) TREADLE_ATOMIC(Dec, old == 0 || old > x ? x : old - 1)
    // clang-format on

    template <class T>
    T atomicCAS(volatile T* address, TREADLE_ANY<T> expected, TREADLE_ANY<T> desired) {
  return treadle::jit::change_atomically(address,
                                         [&](T old) { return old == expected ? desired : old; });
}
