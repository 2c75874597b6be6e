// Metal's types, functions and atomics.

#define __METAL_VERSION__ 310
#define METAL_FUNC inline
#define MAXFLOAT FLT_MAX
#define HALF_MAX half(65504)
#define HALF_MIN half(0x1p-14F)
#define HALF_EPSILON half(0x1p-10F)
#define MAXHALF HALF_MAX
#define HUGE_VALH half(INFINITY)
#define M_E_F 2.718281828F
#define M_LOG2E_F 1.442695041F
#define M_LOG10E_F 0.4342944819F
#define M_LN2_F 0.6931471806F
#define M_LN10_F 2.302585093F
#define M_PI_F 3.141592654F
#define M_PI_2_F 1.570796327F
#define M_PI_4_F 0.7853981634F
#define M_1_PI_F 0.3183098862F
#define M_2_PI_F 0.6366197724F
#define M_2_SQRTPI_F 1.128379167F
#define M_SQRT2_F 1.414213562F
#define M_SQRT1_2_F 0.7071067812F

using bfloat = bfloat16_t;

namespace metal {

template <class T, int N>
using vec = treadle::jit::Vector<T, N>;
template <class T, int N>
using packed_vec = treadle::jit::Vector<T, N, N == 3>;

#define TREADLE_VECTORS(T)                \
  using T##2 = vec<T, 2>;                 \
  using T##3 = vec<T, 3>;                 \
  using T##4 = vec<T, 4>;                 \
  using packed_##T##2 = packed_vec<T, 2>; \
  using packed_##T##3 = packed_vec<T, 3>; \
  using packed_##T##4 = packed_vec<T, 4>;
// clang-format off
TREADLE_VECTORS(bool) TREADLE_VECTORS(uchar) TREADLE_VECTORS(short) TREADLE_VECTORS(ushort)
TREADLE_VECTORS(int) TREADLE_VECTORS(uint) TREADLE_VECTORS(long) TREADLE_VECTORS(ulong)
TREADLE_VECTORS(half) TREADLE_VECTORS(bfloat) TREADLE_VECTORS(float) TREADLE_VECTORS(char)
    // clang-format on

    // Kernels add traits of their own to `metal`, which then hide these.
    namespace treadle_traits {
  using std::bool_constant, std::conditional, std::conditional_t, std::conjunction, std::decay_t,
      std::declval, std::disjunction, std::enable_if, std::enable_if_t, std::false_type,
      std::integral_constant, std::is_const_v, std::is_convertible, std::is_convertible_v,
      std::is_integral, std::is_integral_v, std::is_pointer_v, std::is_same, std::is_same_v,
      std::is_unsigned, std::is_unsigned_v, std::make_signed_t, std::make_unsigned_t,
      std::remove_const_t, std::remove_cv, std::remove_cv_t, std::remove_pointer_t,
      std::remove_reference, std::remove_reference_t, std::true_type;
}
using namespace treadle_traits;
using treadle::jit::numeric_limits;

#define TREADLE_WIDE_TRAIT(name)                     \
  template <class T>                                 \
  struct name : std::name<treadle::jit::Wide<T>> {}; \
  template <class T>                                 \
  constexpr bool name##_v = name<T>::value;
TREADLE_WIDE_TRAIT(is_arithmetic)
TREADLE_WIDE_TRAIT(is_floating_point)
TREADLE_WIDE_TRAIT(is_signed)

template <class T, size_t N>
struct array {
  T elements[N];

  constexpr T& operator[](size_t i) { return elements[i]; }
  constexpr const T& operator[](size_t i) const { return elements[i]; }
  constexpr T* data() { return elements; }
  constexpr const T* data() const { return elements; }
  constexpr T* begin() { return elements; }
  constexpr T* end() { return elements + N; }
  constexpr const T* begin() const { return elements; }
  constexpr const T* end() const { return elements + N; }
  static constexpr size_t size() { return N; }
};

template <class To, class From>
TREADLE_INLINE constexpr To as_type(From x) {
  return treadle::jit::bit_cast<To>(x);
}

using namespace treadle::jit::functions;

// clang-format off
TREADLE_FUNCTION_1(fract, TREADLE_REAL, T,
                   min(x - floor(x), 1 - decltype(x)(numeric_limits<T>::epsilon()) / 2))
TREADLE_FUNCTION_1(saturate, TREADLE_REAL, T, min(max(x, 0), 1))
TREADLE_FUNCTION_1(sign, TREADLE_ANY, T, (x > 0) - (x < 0))
TREADLE_FUNCTION_1(tanpi, TREADLE_REAL, T, sinpi(x) / cospi(x))
TREADLE_FUNCTION_1(isnormal, TREADLE_REAL, bool, isfinite(x) && fabs(x) >= numeric_limits<T>::min())
TREADLE_FUNCTION_1(clz, TREADLE_ANY, T, treadle::jit::leading_zeros(x))
TREADLE_FUNCTION_1(ctz, TREADLE_ANY, T, x == 0 ? 8 * sizeof(x) : __builtin_ctzl(x))
TREADLE_FUNCTION_1(popcount, TREADLE_ANY, T, __builtin_popcountl(make_unsigned_t<T>(x)))
TREADLE_FUNCTION_1(reverse_bits, TREADLE_ANY, T, treadle::jit::reversed_bits(x))
TREADLE_FUNCTION_2(absdiff, TREADLE_ANY, x < y ? y - x : x - y)
TREADLE_FUNCTION_2(addsat, TREADLE_ANY, __int128(x) + y > numeric_limits<T>::max()
    ? numeric_limits<T>::max() : __int128(x) + y < numeric_limits<T>::min()
    ? numeric_limits<T>::min() : T(x + y))
TREADLE_FUNCTION_2(divide, TREADLE_REAL, x / y)
TREADLE_FUNCTION_2(mulhi, TREADLE_ANY, (unsigned __int128)(x) * y >> 8 * sizeof(x))
TREADLE_FUNCTION_2(powr, TREADLE_REAL, pow(x, y))
TREADLE_FUNCTION_2(rotate, TREADLE_ANY, make_unsigned_t<T>(x) << (y & (8 * sizeof(x) - 1)) |
                                        make_unsigned_t<T>(x) >> (-y & (8 * sizeof(x) - 1)))
TREADLE_FUNCTION_2(step, TREADLE_REAL, y < x ? 0 : 1)
TREADLE_FUNCTION_3(clamp, TREADLE_ANY, min(max(x, y), z))
TREADLE_FUNCTION_3(max3, TREADLE_ANY, max(max(x, y), z))
TREADLE_FUNCTION_3(min3, TREADLE_ANY, min(min(x, y), z))
TREADLE_FUNCTION_3(median3, TREADLE_ANY, max(min(x, y), min(max(x, y), z)))
TREADLE_FUNCTION_3(mix, TREADLE_REAL, x + (y - x) * z)
TREADLE_FUNCTION_3(smoothstep, TREADLE_REAL,
                   [](auto t) { return t * t * (3 - 2 * t); }(saturate((z - x) / (y - x))))
// clang-format on

template <class T>
constexpr T extract_bits(T x, uint offset, uint count) {
  constexpr uint width = 8 * sizeof(treadle::jit::Element<T>);
  return count == 0 ? T(0) : T(T(x << (width - offset - count)) >> (width - count));
}
template <class T>
constexpr T insert_bits(T base, TREADLE_ANY<T> inserted, uint offset, uint count) {
  const T mask = T(count == 0 ? 0 : ~0UL >> (64 - count) << offset);
  return (base & ~mask) | (inserted << offset & mask);
}
template <class T>
T sincos(T x, T& cosine) {
  cosine = cos(x);
  return sin(x);
}
template <class T>
T modf(T x, T& whole) {
  whole = trunc(x);
  return x - whole;
}
template <class T>
T frexp(T x, int& exponent) {
  return __builtin_frexp(x, &exponent);
}

template <class A, class B, class Condition>
TREADLE_INLINE constexpr auto select(A if_false, B if_true, Condition condition) {
  using T = treadle::jit::Shared<A, B>;
  return treadle::jit::each_lane<T, T>(
      TREADLE_LAMBDA(auto a, auto b, auto c) { return c != 0 ? b : a; }, if_false, if_true,
      condition != 0);
}
template <treadle::jit::Value V>
constexpr bool any(V flags) {
  bool found = treadle::jit::lane(flags, 0);
  for (int i = 1; i < treadle::jit::Form<V>::width; ++i) found |= treadle::jit::lane(flags, i);
  return found;
}
template <treadle::jit::Value V>
constexpr bool all(V flags) {
  return !any(!flags);
}

template <treadle::jit::Wider A, treadle::jit::Wider B>
TREADLE_INLINE constexpr treadle::jit::Element<A> dot(A a, B b) {
  treadle::jit::Wide<treadle::jit::Element<A>> total = 0;
  for (int i = 0; i < treadle::jit::Form<A>::width; ++i) total += decltype(total)(a[i]) * b[i];
  return total;
}
auto length_squared(treadle::jit::Wider auto a) { return dot(a, a); }
auto length(treadle::jit::Wider auto a) { return sqrt(dot(a, a)); }
auto distance_squared(treadle::jit::Wider auto a, auto b) { return length_squared(a - b); }
auto distance(treadle::jit::Wider auto a, auto b) { return length(a - b); }
auto normalize(treadle::jit::Wider auto a) { return a / length(a); }
template <treadle::jit::Wider V>
V cross(V a, V b) {
  return V(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
}

namespace precise {
using namespace metal;
}
namespace fast {
using namespace metal;
}

enum class mem_flags { mem_none = 0, mem_device = 1, mem_threadgroup = 2, mem_texture = 4 };
constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }
enum memory_order {
  memory_order_relaxed,
  memory_order_acquire,
  memory_order_release,
  memory_order_acq_rel,
  memory_order_seq_cst,
};
enum thread_scope {
  thread_scope_thread,
  thread_scope_simdgroup,
  thread_scope_threadgroup,
  thread_scope_device,
};
inline void atomic_thread_fence(mem_flags, memory_order, thread_scope = thread_scope_device) {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

template <class T>
struct atomic {
  T value;
};
using atomic_bool = atomic<bool>;
using atomic_int = atomic<int>;
using atomic_uint = atomic<uint>;
using atomic_ulong = atomic<ulong>;
using atomic_float = atomic<float>;

template <class T>
T atomic_load_explicit(const volatile atomic<T>* object, memory_order) {
  return treadle::jit::load_atomically(&object->value);
}
#define TREADLE_ATOMIC(name, ...)                                                               \
  template <class T>                                                                            \
  T atomic_##name##_explicit(volatile atomic<T>* object, TREADLE_ANY<T> x, memory_order) {      \
    return treadle::jit::change_atomically(&object->value, [x](T old) { return __VA_ARGS__; }); \
  }
// clang-format off
TREADLE_ATOMIC(store, x) TREADLE_ATOMIC(exchange, x)
TREADLE_ATOMIC(fetch_add, old + x) TREADLE_ATOMIC(fetch_sub, old - x)
TREADLE_ATOMIC(fetch_max, max(old, x)) TREADLE_ATOMIC(fetch_min, min(old, x))
TREADLE_ATOMIC(max, max(old, x)) TREADLE_ATOMIC(min, min(old, x))
TREADLE_ATOMIC(fetch_and, old & x) TREADLE_ATOMIC(fetch_or, old | x)
TREADLE_ATOMIC(fetch_xor, old ^ x)
    // clang-format on

    template <class T>
    bool atomic_compare_exchange_weak_explicit(volatile atomic<T>* object, T* expected,
                                               TREADLE_ANY<T> desired, memory_order, memory_order) {
  using Bits = treadle::jit::BitsOf<T>;
  const Bits wanted = as_type<Bits>(*expected);
  *expected = treadle::jit::change_atomically(
      &object->value, [&](T old) { return as_type<Bits>(old) == wanted ? desired : old; });
  return as_type<Bits>(*expected) == wanted;
}

}  // namespace metal

using namespace metal;

template <class T>
struct Limits {
  static constexpr T finite_max = numeric_limits<T>::max();
  static constexpr T finite_min = numeric_limits<T>::lowest();
  static constexpr T max = is_integral_v<T> ? finite_max : numeric_limits<T>::infinity();
  static constexpr T min = is_integral_v<T> ? finite_min : T(-max);
};

namespace treadle::jit {

TREADLE_INLINE uint3 to_uint3(abi::Triple t) { return {t.x, t.y, t.z}; }
TREADLE_INLINE uint runs_in(abi::Triple t, uint width) { return ceildiv(t.x * t.y * t.z, width); }

}  // namespace treadle::jit
