#pragma once

// Elements, packs of them, positions, and what every kernel does on entry and exit.

#include "hardware.cuh"
#include "parameters.h"

namespace treadle::cuda {

template <class A, class B>
inline constexpr bool is_same = false;
template <class A>
inline constexpr bool is_same<A, A> = true;

template <bool Condition, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool Condition, class A, class B>
using Either = typename Choice<Condition, A, B>::Type;

struct Bool8 {
  unsigned char byte;
};
struct Float16 {
  unsigned short bits;
};
struct BFloat16 {
  unsigned short bits;
};
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long;
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long;
struct alignas(16) uint128 {
  unsigned words[4];
};

template <class T>
inline constexpr bool is_half = is_same<T, Float16> || is_same<T, BFloat16>;
template <class T>
inline constexpr bool is_real = is_same<T, float> || is_same<T, double>;
template <class T>
inline constexpr bool is_signed = T(-1) < T(0);

/// The type that `T` is computed in.
template <class T>
using Lane = Either<is_half<T>, float, Either<(sizeof(T) < 4), int, T>>;
template <class T>
using Unsigned = Either<sizeof(T) == 8, uint64, uint32>;

template <class To, class From>
__forceinline__ To bits_as(const From& x) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &x, sizeof(To));
  return result;
}

template <class T>
__forceinline__ T highest() {
  if constexpr (is_real<T>) {
    return bits_as<float>(0x7f800000);
  } else {
    return ~Unsigned<T>{0} >> (is_signed<T> ? 1 : 0);
  }
}
template <class T>
__forceinline__ T lowest() {
  if constexpr (is_real<T>) {
    return -highest<T>();
  } else {
    return ~highest<T>();
  }
}
inline float not_a_number() { return bits_as<float>(0x7fc00000); }

template <class T>
__forceinline__ T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
__forceinline__ T larger(T a, T b) {
  return a < b ? b : a;
}

template <class T>
__forceinline__ Lane<T> widen(T x) {
  if constexpr (is_same<T, Bool8>) {
    return x.byte != 0;
  } else if constexpr (is_same<T, Float16>) {
    return from_float16(x.bits);
  } else if constexpr (is_same<T, BFloat16>) {
    return bits_as<float>(static_cast<unsigned>(x.bits) << 16);
  } else {
    return x;
  }
}

template <class Half>
__forceinline__ unsigned to_pair(float low, float high) {
  if constexpr (is_same<Half, Float16>) {
    return to_float16_pair(low, high);
  } else {
    return to_bfloat16_pair(low, high);
  }
}

/// Converts a lane as `astype` documents.
template <class T, class L>
__forceinline__ T narrow(L x) {
  if constexpr (is_same<T, Bool8>) {
    return {x != 0};
  } else if constexpr (is_half<T>) {
    return {static_cast<uint16>(to_pair<T>(static_cast<float>(x), 0))};
  } else if constexpr (is_real<L> && !is_real<T>) {
    using Wide = Lane<T>;
    if (x >= static_cast<L>(highest<Wide>())) return static_cast<T>(highest<Wide>());
    if (x <= static_cast<L>(lowest<Wide>())) return static_cast<T>(lowest<Wide>());
    return static_cast<T>(x != x ? 0 : static_cast<Wide>(x));
  } else {
    return static_cast<T>(x);
  }
}

/// The nearest value of `T`, as a lane.
template <class T, class L>
__forceinline__ Lane<T> rounded(L x) {
  if constexpr (is_same<T, BFloat16>) {
    return bits_as<float>(to_bfloat16_pair(0, static_cast<float>(x)));
  } else {
    return widen(narrow<T>(x));
  }
}

/// Values in registers.
template <class T, int Width>
struct Pack {
  T items[Width];

  __forceinline__ T& operator[](int i) { return items[i]; }
  __forceinline__ const T& operator[](int i) const { return items[i]; }
};

template <int Bytes>
using Unit = Either<
    (Bytes >= 16), uint128,
    Either<Bytes == 8, uint64, Either<Bytes == 4, uint32, Either<Bytes == 2, uint16, uint8>>>>;

/// `from` must be aligned to the pack's size, or to 16 bytes.
template <int Width, class T>
__forceinline__ Pack<T, Width> load(const T* from) {
  if constexpr (Width == 1) {
    return {{*from}};
  } else {
    using U = Unit<Width * sizeof(T)>;
    constexpr int count = Width * sizeof(T) / sizeof(U);
    Pack<U, count> units;
#pragma unroll
    for (int i = 0; i < count; ++i) units[i] = reinterpret_cast<const U*>(from)[i];
    return bits_as<Pack<T, Width>>(units);
  }
}

template <class T, int Width>
__forceinline__ void store(T* to, const Pack<T, Width>& pack) {
  if constexpr (Width == 1) {
    *to = pack[0];
  } else {
    using U = Unit<Width * sizeof(T)>;
    constexpr int count = Width * sizeof(T) / sizeof(U);
    const auto units = bits_as<Pack<U, count>>(pack);
#pragma unroll
    for (int i = 0; i < count; ++i) reinterpret_cast<U*>(to)[i] = units[i];
  }
}

template <class T, int Width>
__forceinline__ Pack<Lane<T>, Width> widen(const Pack<T, Width>& pack) {
  Pack<Lane<T>, Width> lanes;
#pragma unroll
  for (int i = 0; i < Width; ++i) lanes[i] = widen(pack[i]);
  return lanes;
}

template <int Width, class T>
__forceinline__ Pack<Lane<T>, Width> load_lanes(const T* from) {
  return widen(load<Width>(from));
}

template <class T, class L, int Width>
__forceinline__ void store_lanes(T* to, const Pack<L, Width>& lanes) {
  if constexpr (is_half<T> && Width % 2 == 0) {
    Pack<unsigned, Width / 2> pairs;
#pragma unroll
    for (int i = 0; i < Width / 2; ++i) pairs[i] = to_pair<T>(lanes[2 * i], lanes[2 * i + 1]);
    store(reinterpret_cast<unsigned*>(to), pairs);
  } else {
    Pack<T, Width> pack;
#pragma unroll
    for (int i = 0; i < Width; ++i) pack[i] = narrow<T>(lanes[i]);
    store(to, pack);
  }
}

template <class T>
__forceinline__ const T* as(const void* pointer) {
  return static_cast<const T*>(pointer);
}
template <class T>
__forceinline__ T* as(void* pointer) {
  return static_cast<T*>(pointer);
}

/// `exp(x)`, as exactly as a result of type `T` needs it.
template <class T>
__forceinline__ Lane<T> exp_for(Lane<T> x) {
  if constexpr (is_half<T>) {
    return quick_exp2(x * 1.44269504F);
  } else {
    return ::exp(x);
  }
}

inline Index thread_number() { return static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x; }

/// Divides a non-negative `n`, and returns the remainder.
__forceinline__ Index split_off(Index& n, const Divisor& by) {
  const Index whole = n;
  n = static_cast<Index>((__umul64hi(n, by.magic) + n) >> static_cast<int>(by.shift));
  return whole - n * by.value;
}

__forceinline__ Index offset_of(const Walk& walk, Index position) {
  Index offset = 0;
#pragma unroll 1
  for (int axis = static_cast<int>(walk.rank) - 1; axis > 0; --axis)
    offset += split_off(position, walk.lengths[axis]) * walk.strides[axis];
  return offset + position * walk.strides[0];
}

template <class Parameters>
Parameters parameters_of(void (*kernel)(const Parameters&));

/// A kernel overloads this to ask for memory while it waits for the one before it.
template <class Parameters>
void prefetch(const Parameters& /*parameters*/) {}

template <class Parameters>
__forceinline__ void enter(const Arguments<Parameters>& arguments) {
  const Ordering& ordering = arguments.ordering;
  if (ordering.release == Ordering::at_entry) release_next_kernel();
  prefetch(arguments.parameters);
  if (ordering.is_independent != 0) {
    refresh_cache();
  } else {
    wait_for_previous_kernel();
  }
  if (ordering.release == Ordering::after_waiting) release_next_kernel();
}

/// Whoever waits for this kernel has then waited for all before it.
__forceinline__ void leave(const Ordering& ordering) {
  if (ordering.is_independent != 0 && blockIdx.x + blockIdx.y + blockIdx.z == 0)
    wait_for_previous_kernel();
}

}  // namespace treadle::cuda
