// The mathematics that both languages have, for scalars and vectors of any type.

namespace treadle::jit {

// The common float functions have no branches or calls, so that loops around them vectorise. They
// use the polynomials of the engine's own kernels.
namespace inlined {

template <class... Higher>
TREADLE_INLINE float polynomial(float x, float c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return c0;
  } else {
    return polynomial(x, higher...) * x + c0;
  }
}

constexpr float round_shift = 0x1.8p23F;
constexpr float ln2_high = 0x1.62e4p-1F;
constexpr float ln2_low = 0x1.7f7d1cp-20F;

/// `e^r * 2^n`, where `shifted` is `n + round_shift`. Two steps reach subnormals and infinity.
TREADLE_INLINE float scaled_exp(float r, float shifted) {
  const uint biased = bit_cast<uint>(shifted) - bit_cast<uint>(round_shift) + 254;
  return polynomial(r, 1.0F, 1.0F, 0.5F, 0.166665196F, 0.0416663922F, 0.00836883578F,
                    0.00139415381F) *
         bit_cast<float>(biased >> 1 << 23) * bit_cast<float>((biased - (biased >> 1)) << 23);
}

TREADLE_INLINE float choose(bool condition, float a, float b) {
  return bit_cast<float>(choose_bits(condition, bit_cast<uint>(a), bit_cast<uint>(b)));
}

TREADLE_INLINE float exp(float x) {
  const bool vanishes = x < -104.0F;
  x = choose(vanishes, 0, choose(x > 89.0F, 89.0F, x));
  const float shifted = x * 1.44269504F + round_shift;
  const float n = shifted - round_shift;
  return choose(vanishes, 0, scaled_exp(x - n * ln2_high - n * ln2_low, shifted));
}

TREADLE_INLINE float exp2(float x) {
  const bool vanishes = x < -151.0F;
  x = choose(vanishes, 0, choose(x > 129.0F, 129.0F, x));
  const float shifted = x + round_shift;
  return choose(vanishes, 0, scaled_exp((x - (shifted - round_shift)) * 0.693147181F, shifted));
}

/// `combine(e, log(m))` for `x = m * 2^e`.
TREADLE_INLINE float logarithm(float x, auto combine) {
  const bool subnormal = x < 0x1p-126F;
  const uint word = bit_cast<uint>(choose(subnormal, x * 0x1p23F, x));
  const int exponent = int(word - bit_cast<uint>(0.70710678F)) >> 23;
  const float f = bit_cast<float>(word - (uint(exponent) << 23)) - 1.0F;
  const float e = float(exponent) - choose(subnormal, 23, 0);
  const float tail = polynomial(f, -0.5F, 0.333333164F, -0.250008106F, 0.20002301F, -0.16624552F,
                                0.141809568F, -0.131286293F, 0.128828481F, -0.0786100477F);
  const float y = combine(e, f * f * tail + f);
  return choose(x > 0, choose(x < INFINITY, y, x), choose(x == 0, -INFINITY, NAN));
}

TREADLE_INLINE float log(float x) {
  return logarithm(x, [](float e, float rest) { return e * ln2_high + (e * ln2_low + rest); });
}
TREADLE_INLINE float log2(float x) {
  return logarithm(x, [](float e, float rest) { return rest * 1.44269504F + e; });
}
TREADLE_INLINE float log1p(float x) {
  const float sum = x + 1.0F;
  const float lost = choose(sum > 0, choose(sum < 0x1p24F, (x - (sum - 1.0F)) / sum, 0), 0);
  return choose(x == 0, x, log(sum) + lost);
}

TREADLE_INLINE float tanh(float x) {
  const float a = __builtin_fabsf(x);
  const float z = a * a;
  const float series = polynomial(z, -0.333333015F, 0.133323044F, -0.0538579635F, 0.0213199612F,
                                  -0.00743304798F, 0.00159694185F);
  return __builtin_copysignf(
      choose(a < 0.8F, series * z * a + a, 1.0F - 2.0F / (exp(a + a) + 1.0F)), x);
}

TREADLE_INLINE float erf(float x) {
  const float a = choose(__builtin_fabsf(x) > 4.0F, 4.0F, __builtin_fabsf(x));
  const float series = polynomial(a * a, 0.128379166F, -0.376126289F, 0.112836182F, -0.026855126F,
                                  0.00519073382F, -0.000803076138F, 7.92036808e-05F);
  const float log_erfc =
      polynomial(a - 1.0F, -1.84960556F, -2.63896322F, -0.843161881F, -0.0413271599F,
                 0.00960949808F, -0.00163851352F, 0.000146429244F, -1.77178458e-06F);
  return __builtin_copysignf(choose(a < 1.0F, series * a + a, 1.0F - exp(log_erfc)), x);
}

/// The sine of `x` plus `quarters` quarter turns. The product of `x` with each short piece of
/// 1 / 2 pi is exact, so whole turns drop out for any `x`.
TREADLE_INLINE float sine(float x, uint quarters) {
  const auto rest = [x](double piece) { return x * piece - __builtin_rint(x * piece); };
  const double turns = rest(0x1.45f306dp-3) + rest(0x1.9391054p-32) + rest(0x1.4fe13abp-61) +
                       rest(0x1.d1f534dp-90) + rest(0x1.b81b6c5p-119) + x * 0x1.5993c439041fep-150;
  const double n = __builtin_rint(4 * turns);
  const float r = (4 * turns - n) * (M_PI / 2);
  const float z = r * r;
  const float odd = polynomial(z, -0.166666552F, 0.00833218824F, -0.00019517995F) * z * r + r;
  const float even = polynomial(z, 1.0F, -0.5F, 0.0416666456F, -0.0013887299F, 2.443021e-05F);
  quarters += bit_cast<uint>(float(n) + round_shift);
  return bit_cast<float>(bit_cast<uint>(choose(quarters & 1, even, odd)) ^ (quarters & 2) << 30);
}
TREADLE_INLINE float sin(float x) { return choose(__builtin_fabsf(x) < 0x1p-12F, x, sine(x, 0)); }
TREADLE_INLINE float cos(float x) { return sine(x, 1); }

/// These ignore a NaN, as `fmax` and `fmin` do.
template <class T>
TREADLE_INLINE constexpr T larger(T a, T b) {
  return ((a < b) | (a != a)) ? b : a;
}
template <class T>
TREADLE_INLINE constexpr T smaller(T a, T b) {
  return ((b < a) | (a != a)) ? b : a;
}

}  // namespace inlined

template <class T>
using Real = std::conditional_t<std::is_integral_v<T>, float, T>;

// Each defines `name` from an expression in `x`, `y` and `z`, whose lanes are rounded to `T`.
#define TREADLE_FUNCTION_1(name, Type, Result, ...)         \
  template <::treadle::jit::Value X>                        \
  TREADLE_INLINE constexpr auto name(X a) {                 \
    using T = Type<::treadle::jit::Element<X>>;             \
    return ::treadle::jit::each_lane<Result, T>(            \
        TREADLE_LAMBDA(auto x) { return __VA_ARGS__; }, a); \
  }
#define TREADLE_FUNCTION_2(name, Type, ...)                            \
  template <::treadle::jit::Value X, ::treadle::jit::Value Y>          \
  TREADLE_INLINE constexpr auto name(X a, Y b) {                       \
    using T = Type<::treadle::jit::Shared<X, Y>>;                      \
    return ::treadle::jit::each_lane<T, T>(                            \
        TREADLE_LAMBDA(auto x, auto y) { return __VA_ARGS__; }, a, b); \
  }
#define TREADLE_FUNCTION_3(name, Type, ...)                                            \
  template <::treadle::jit::Value X, ::treadle::jit::Value Y, ::treadle::jit::Value Z> \
  TREADLE_INLINE constexpr auto name(X a, Y b, Z c) {                                  \
    using T = Type<::treadle::jit::Shared<X, Y, Z>>;                                   \
    return ::treadle::jit::each_lane<T, T>(                                            \
        TREADLE_LAMBDA(auto x, auto y, auto z) { return __VA_ARGS__; }, a, b, c);      \
  }
#define TREADLE_REAL ::treadle::jit::Real
#define TREADLE_ANY ::std::type_identity_t
#define TREADLE_LIBM(name, ...) \
  (sizeof(x) == 4 ? __builtin_##name##f(__VA_ARGS__) : decltype(x)(__builtin_##name(__VA_ARGS__)))
#define TREADLE_LIBM_1(name) TREADLE_FUNCTION_1(name, TREADLE_REAL, T, TREADLE_LIBM(name, x))
#define TREADLE_LIBM_2(name) TREADLE_FUNCTION_2(name, TREADLE_REAL, TREADLE_LIBM(name, x, y))
#define TREADLE_INLINED_1(name) \
  TREADLE_FUNCTION_1(           \
      name, TREADLE_REAL, T,    \
      sizeof(x) == 4 ? ::treadle::jit::inlined::name(x) : decltype(x)(__builtin_##name(x)))

namespace functions {

// clang-format off
TREADLE_INLINED_1(exp) TREADLE_INLINED_1(exp2) TREADLE_INLINED_1(log) TREADLE_INLINED_1(tanh)
TREADLE_LIBM_1(acos) TREADLE_LIBM_1(acosh) TREADLE_LIBM_1(asin) TREADLE_LIBM_1(asinh)
TREADLE_LIBM_1(atan) TREADLE_LIBM_1(atanh) TREADLE_LIBM_1(ceil) TREADLE_INLINED_1(cos)
TREADLE_LIBM_1(cosh) TREADLE_LIBM_1(fabs) TREADLE_LIBM_1(floor) TREADLE_LIBM_1(log10)
TREADLE_INLINED_1(log1p) TREADLE_INLINED_1(log2) TREADLE_LIBM_1(rint) TREADLE_LIBM_1(round)
TREADLE_INLINED_1(sin) TREADLE_LIBM_1(sinh) TREADLE_LIBM_1(sqrt) TREADLE_LIBM_1(tan)
TREADLE_LIBM_1(trunc)
TREADLE_LIBM_2(atan2) TREADLE_LIBM_2(copysign) TREADLE_LIBM_2(fdim) TREADLE_LIBM_2(fmod)
TREADLE_LIBM_2(nextafter)
TREADLE_FUNCTION_2(pow, Real, __builtin_constant_p(y) && y == 3 ? x * x * x : TREADLE_LIBM(pow, x, y))
TREADLE_FUNCTION_1(abs, TREADLE_ANY, T, x <= 0 ? decltype(x)(0 - x) : x)
TREADLE_FUNCTION_1(cospi, Real, T, __builtin_cos(M_PI * __builtin_fmod(x, 2)))
TREADLE_FUNCTION_1(sinpi, Real, T, __builtin_sin(M_PI * __builtin_fmod(x, 2)))
TREADLE_FUNCTION_1(exp10, Real, T, __builtin_pow(10, x))
TREADLE_FUNCTION_1(rsqrt, Real, T, 1 / TREADLE_LIBM(sqrt, x))
TREADLE_FUNCTION_1(ilogb, Real, int, __builtin_ilogb(x))
TREADLE_FUNCTION_1(isfinite, Real, bool, __builtin_isfinite(x))
TREADLE_FUNCTION_1(isinf, Real, bool, __builtin_isinf(x))
TREADLE_FUNCTION_1(isnan, Real, bool, x != x)
TREADLE_FUNCTION_1(signbit, Real, bool, __builtin_signbit(x))
TREADLE_FUNCTION_2(ldexp, Real, TREADLE_LIBM(ldexp, x, int(y)))
TREADLE_FUNCTION_2(fmax, Real, inlined::larger(x, y))
TREADLE_FUNCTION_2(fmin, Real, inlined::smaller(x, y))
TREADLE_FUNCTION_2(max, TREADLE_ANY, inlined::larger(x, y))
TREADLE_FUNCTION_2(min, TREADLE_ANY, inlined::smaller(x, y))
TREADLE_FUNCTION_3(fma, Real, TREADLE_LIBM(fma, x, y, z))
// clang-format on

}  // namespace functions

template <class T>
constexpr int leading_zeros(T x) {
  const ulong bits = std::make_unsigned_t<T>(x);
  return (bits == 0 ? 64 : __builtin_clzl(bits)) - (64 - 8 * sizeof(T));
}

template <class T>
constexpr T reversed_bits(T x) {
  ulong reversed = 0;
  for (uint i = 0; i < 8 * sizeof(T); ++i) reversed = reversed << 1 | (ulong(x) >> i & 1);
  return T(reversed);
}

}  // namespace treadle::jit
