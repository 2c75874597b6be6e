// The scalar types of both languages.

#include <type_traits>

#define TREADLE_INLINE [[gnu::always_inline]] inline

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;
using size_t = unsigned long;
using ptrdiff_t = long;
using intptr_t = long;
using uintptr_t = unsigned long;

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VALF INFINITY
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define DBL_MAX __DBL_MAX__
#define INT_MAX __INT_MAX__
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffU
#define M_PI 3.14159265358979323846

namespace treadle::jit {

template <class To, class From>
TREADLE_INLINE constexpr To bit_cast(const From& x) {
  static_assert(sizeof(To) == sizeof(From), "reinterpreting needs two types of one size");
  return __builtin_bit_cast(To, x);
}

/// A choice by masks, which the compiler does not turn into a branch.
TREADLE_INLINE constexpr uint choose_bits(bool condition, uint a, uint b) {
  return (a & -uint(condition)) | (b & ~-uint(condition));
}

// The conversions have no branches, so that loops around them vectorise.
struct Float16Format {
  TREADLE_INLINE static constexpr float widen(ushort bits) {
    const uint word = uint(bits) << 16;
    const int normal = (word >> 3 & 0xfffe000) + (112 << 23);
    // A subnormal has no leading one. Only for those is this the smaller value.
    const int subnormal = bit_cast<int>(bit_cast<float>(normal) * 2 - 0x1p-14F);
    const uint size = subnormal < normal ? subnormal : normal;
    return bit_cast<float>(size | choose_bits(normal >= 143 << 23, 255U << 23, 0) |
                           (word & 1U << 31));
  }
  TREADLE_INLINE static constexpr ushort narrow(float x) {
    const uint size = bit_cast<uint>(x) & 0x7fffffff;
    const bool is_tiny = size < 113U << 23;
    const uint subnormal =
        bit_cast<uint>(bit_cast<float>(choose_bits(is_tiny, size, 0)) + 0.5F) - (126U << 23);
    const uint normal = (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const uint beyond = choose_bits(size > 255U << 23, 0x7e00, 0x7c00);
    return choose_bits(size >= 143U << 23, beyond, choose_bits(is_tiny, subnormal, normal)) |
           (bit_cast<uint>(x) >> 16 & 0x8000);
  }
  static constexpr float largest = 65504, smallest = 0x1p-14F, epsilon = 0x1p-10F;
};

struct BFloat16Format {
  TREADLE_INLINE static constexpr float widen(ushort bits) {
    return bit_cast<float>(uint(bits) << 16);
  }
  TREADLE_INLINE static constexpr ushort narrow(float x) {
    const uint word = bit_cast<uint>(x);
    return (x != x ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16;
  }
  static constexpr float largest = 0x1.fep127F, smallest = FLT_MIN, epsilon = 0x1p-7F;
};

/// A 16-bit float. Each operation computes in float and rounds.
template <class F>
struct Narrow {
  using Format = F;
  Narrow() = default;
  template <class T>
    requires std::is_convertible_v<T, float>
  TREADLE_INLINE constexpr Narrow(const T& x) : bits(F::narrow(static_cast<float>(x))) {}
  TREADLE_INLINE constexpr operator float() const { return F::widen(bits); }
  TREADLE_INLINE operator float() const volatile { return F::widen(bits); }
  TREADLE_INLINE constexpr Narrow operator-() const {
    return bit_cast<Narrow, ushort>(bits ^ 0x8000);
  }
  template <class = void>
  void operator=(Narrow x) volatile {
    bits = x.bits;
  }
  constexpr Narrow& operator++() { return *this = *this + 1; }
  constexpr Narrow& operator--() { return *this = *this - 1; }
  constexpr Narrow operator++(int) {
    const Narrow old = *this;
    ++*this;
    return old;
  }
  constexpr Narrow operator--(int) {
    const Narrow old = *this;
    --*this;
    return old;
  }

  ushort bits;
};
using Float16 = Narrow<Float16Format>;
using BFloat16 = Narrow<BFloat16Format>;

template <class T>
constexpr bool is_narrow = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T> || is_narrow<T>;

/// The type that `T` is computed in.
template <class T>
using Wide = std::conditional_t<is_narrow<T>, float, T>;

template <class A, class... Others>
struct CommonOf {
  using Type = A;
};
template <class A, class B, class... Others>
struct CommonOf<A, B, Others...> {
  static auto pair() {
    if constexpr (std::is_same_v<A, B> || (is_narrow<A> && std::is_integral_v<B>)) {
      return A();
    } else if constexpr (is_narrow<B> && std::is_integral_v<A>) {
      return B();
    } else {
      return Wide<A>() + Wide<B>();
    }
  }
  using Type = typename CommonOf<decltype(pair()), Others...>::Type;
};
/// The type of a function of mixed arguments.
template <class... T>
using Common = typename CommonOf<T...>::Type;

#define TREADLE_NARROW_OPERATOR(op)                             \
  template <Number A, Number B>                                 \
    requires(is_narrow<A> || is_narrow<B>)                      \
  TREADLE_INLINE constexpr Common<A, B> operator op(A a, B b) { \
    using C = Common<A, B>;                                     \
    return Wide<C>(C(a)) op Wide<C>(C(b));                      \
  }                                                             \
  template <Number A, Number B>                                 \
    requires(is_narrow<A> || is_narrow<B>)                      \
  TREADLE_INLINE constexpr A& operator op## = (A & a, B b) {    \
    return a = a op b;                                          \
  }                                                             \
  template <class F, Number B>                                  \
  void operator op## = (volatile Narrow<F> & a, B b) {          \
    a = Narrow<F>(float(a)) op b;                               \
  }
TREADLE_NARROW_OPERATOR(+)
TREADLE_NARROW_OPERATOR(-)
TREADLE_NARROW_OPERATOR(*)
TREADLE_NARROW_OPERATOR(/)

/// `c ? x : 0` is ambiguous for a class that converts both ways, so the translator writes each arm
/// as `(Arm(), x)`. That widens a 16-bit float and leaves any other type alone.
struct Arm {};
template <class F>
TREADLE_INLINE constexpr float operator,(Arm /*arm*/, Narrow<F> x) {
  return x;
}

struct Complex64 {
  Complex64() = default;
  constexpr Complex64(float re, float im) : real(re), imag(im) {}
  template <Number T>
  constexpr Complex64(T re) : real(re), imag(0) {}

  using C = Complex64;
  friend constexpr C operator-(C a) { return {-a.real, -a.imag}; }
  friend constexpr C operator+(C a, C b) { return {a.real + b.real, a.imag + b.imag}; }
  friend constexpr C operator-(C a, C b) { return {a.real - b.real, a.imag - b.imag}; }
  friend constexpr C operator*(C a, C b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }
  friend constexpr C operator/(C a, C b) {
    const double re = b.real, im = b.imag, norm = re * re + im * im;
    return C((a.real * re + a.imag * im) / norm, (a.imag * re - a.real * im) / norm);
  }
  friend constexpr bool operator==(C a, C b) { return a.real == b.real && a.imag == b.imag; }
  constexpr C& operator+=(C b) { return *this = *this + b; }
  constexpr C& operator-=(C b) { return *this = *this - b; }
  constexpr C& operator*=(C b) { return *this = *this * b; }

  float real, imag;
};

template <class T>
struct numeric_limits {
  static constexpr bool is_integer = std::is_integral_v<T>;
  static constexpr bool is_signed = !std::is_unsigned_v<T>;
  static constexpr bool has_infinity = !is_integer;
  static constexpr bool has_quiet_NaN = !is_integer;

  static constexpr T max() {
    if constexpr (is_integer) {
      return T(~0UL >> (64 - 8 * sizeof(T) + is_signed));
    } else if constexpr (is_narrow<T>) {
      return T::Format::largest;
    } else {
      return sizeof(T) == 4 ? FLT_MAX : DBL_MAX;
    }
  }
  static constexpr T min() {
    if constexpr (is_integer) {
      return is_signed ? T(-max() - 1) : T(0);
    } else if constexpr (is_narrow<T>) {
      return T::Format::smallest;
    } else {
      return sizeof(T) == 4 ? FLT_MIN : __DBL_MIN__;
    }
  }
  static constexpr T epsilon() {
    if constexpr (is_narrow<T>) {
      return T::Format::epsilon;
    } else {
      return is_integer ? 0 : sizeof(T) == 4 ? FLT_EPSILON : __DBL_EPSILON__;
    }
  }
  static constexpr T lowest() { return is_integer ? min() : T(-max()); }
  static constexpr T infinity() { return is_integer ? T(0) : T(INFINITY); }
  static constexpr T quiet_NaN() { return is_integer ? T(0) : T(NAN); }
};

}  // namespace treadle::jit

using half = treadle::jit::Float16;
using float16_t = treadle::jit::Float16;
using bfloat16_t = treadle::jit::BFloat16;
using complex64_t = treadle::jit::Complex64;

// The helpers that MLX documents for kernels.

template <class A, class B>
constexpr A ceildiv(A a, B b) {
  return (a + b - 1) / b;
}

/// Where the element at row-major `position` lies.
template <class Offset = int64_t, class Position>
inline Offset elem_to_loc(Position position, const int* shape, const int64_t* strides, int ndim) {
  Offset offset = 0;
  for (int axis = ndim - 1; axis >= 0 && position > 0; --axis) {
    offset += position % shape[axis] * strides[axis];
    position /= shape[axis];
  }
  return offset;
}
