// What the code of `lanes/loops.h` calls, when one flow of control runs a whole SIMD group.
// `active` has a bit for each lane that takes part, and is never zero.

#define TREADLE_ALWAYS __attribute__((always_inline))
#define TREADLE_UNROLL _Pragma("GCC unroll 32")
// GCC would copy an array of lanes in pieces smaller than the vectors that then read it, which
// stalls.
#if defined(__clang__)
#define TREADLE_KEEP_LOOPS
#else
#define TREADLE_KEEP_LOOPS __attribute__((optimize("no-tree-loop-distribute-patterns")))
#endif

namespace treadle::jit::lanes {

constexpr uint width = abi::simd_width;
constexpr uint everyone = ~0U;

/// Calls `body` with the place of each SIMD group's first lane.
template <class Body>
TREADLE_INLINE void run_simd_groups(const abi::Launch launch, abi::Word first, abi::Word last,
                                    Body body) {
  abi::Triple group = abi::position_of(first, launch.groups);
  for (abi::Word number = first; number < last; ++number, abi::step_within(group, launch.groups)) {
    abi::Place place = abi::start_of(launch, group, number);
    const uint threads = place.group_size.x * place.group_size.y * place.group_size.z;
    for (; place.index < threads; abi::pass_threads(place, width)) body(place);
  }
}

/// The lanes that the SIMD group has.
TREADLE_INLINE uint present(const abi::Place& first) {
  const uint left = first.group_size.x * first.group_size.y * first.group_size.z - first.index;
  return left < width ? (1U << left) - 1 : everyone;
}

/// How far `lane` is from the first lane along each axis, modulo 2^32.
TREADLE_INLINE abi::Triple distance(abi::Place place, uint lane) {
  const abi::Triple first = place.in_group;
  abi::pass_threads(place, lane);
  return {place.in_group.x - first.x, place.in_group.y - first.y, place.in_group.z - first.z};
}

template <class F>
TREADLE_INLINE void for_active(uint active, const F& f) {
  for (; active != 0; active &= active - 1) f(uint(__builtin_ctz(active)));
}

/// The loop that the compiler can vectorise, and another for when lanes are missing.
template <class F>
TREADLE_INLINE void run(uint active, const F& f) {
  if (active != everyone) return for_active(active, f);
  for (int lane = 0; lane < int(width); ++lane) f(uint(lane));
}

/// The active lanes for which `test` holds.
template <class F>
TREADLE_INLINE uint where(uint active, const F& test) {
  // A table, since not every instruction set shifts each element by its own count.
  static constexpr struct Bits {
    uint of[width];
    constexpr Bits() {
      for (uint lane = 0; lane < width; ++lane) of[lane] = 1U << lane;
    }
  } bits;
  uint found = 0;
  run(active, [&](uint lane) TREADLE_ALWAYS { found |= bits.of[lane] & -uint(test(lane)); });
  return found;
}

/// The same for a test that a count is below a bound. It rises evenly from `first` to `last`.
template <class F, class T>
TREADLE_INLINE uint where_below(uint active, const F& test, T first, T last) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 4) {
    if (0 <= first && first <= last && test(width - 1)) return active;
  }
  return where(active, test);
}

/// An index into a short array, which grows by `Step` from lane to lane. Unlike the kernel's own
/// arithmetic this cannot wrap, so the compiler sees which elements are neighbours.
template <long Step>
struct Ramp {
  long start;
  long turn;

  /// `first` is the index in the first lane, and `unrolled` the part of it that is a constant once
  /// short loops are unrolled.
  TREADLE_INLINE Ramp(uint first, long unrolled, uint lane)
      : start(long(int(first - uint(unrolled))) + Step * lane), turn(unrolled) {}
  TREADLE_INLINE long index() const { return start + turn; }

  /// Takes a short element from the 32 bits around it, so that a lane keeps its place in a vector
  /// and nothing is shuffled. That may read up to three bytes beyond an input.
  template <class T>
  TREADLE_INLINE T load(const T* input) const {
    if constexpr (sizeof(T) < 4 && Step * sizeof(T) % 4 == 0 && !std::is_same_v<T, bool>) {
      using Word [[gnu::aligned(1)]] = uint;
      const long within = turn & (4 / sizeof(T) - 1);
      const uint word = *reinterpret_cast<const Word*>(input + start + (turn - within));
      return bit_cast<T>(BitsOf<T>(word >> 8 * sizeof(T) * within));
    } else {
      return input[index()];
    }
  }
  TREADLE_INLINE auto load(const auto& list) const
    requires requires { list.data(); }
  {
    return list[index()];
  }
};

/// An integer or a pointer, of which the compiler then knows nothing.
template <class T>
TREADLE_INLINE T hidden(T value) {
  asm("" : "+r"(value));
  return value;
}

/// The sum of what has been added to a variable that has a formula.
struct Offset {
  ulong total = 0;

  template <class T>
    requires std::is_integral_v<T>
  TREADLE_INLINE void operator+=(T step) {
    total += step;
  }
  template <class T>
    requires std::is_integral_v<T>
  TREADLE_INLINE void operator-=(T step) {
    total -= step;
  }
  TREADLE_INLINE void operator++() { ++total; }
  TREADLE_INLINE void operator--() { --total; }
  TREADLE_INLINE void operator++(int) { ++total; }
  TREADLE_INLINE void operator--(int) { --total; }

  template <class T>
    requires std::is_integral_v<T>
  TREADLE_INLINE T operator()(T start) const {
    return T(start + std::make_unsigned_t<T>(total));
  }
  template <class T>
  TREADLE_INLINE T* operator()(T* start) const {
    return start + long(total);
  }
};

/// The type in which a variable is kept between two loops.
template <class T>
  requires std::is_trivially_copyable_v<T>
using Kept = std::remove_cv_t<T>;

/// Copies one lane's array to one whose last axis is the lane.
template <class T, class From>
TREADLE_INLINE void scatter(T& to, uint lane, const From& from) {
  if constexpr (std::is_array_v<From>) {
    TREADLE_UNROLL for (uint i = 0; i < std::extent_v<From>; ++i) scatter(to[i], lane, from[i]);
  } else {
    to[lane] = from;
  }
}

/// A value for each active lane.
template <class T>
struct Each {
  T values[width];
  uint active;

  TREADLE_INLINE T& operator[](uint lane) { return values[lane]; }
  TREADLE_INLINE const T& operator[](uint lane) const { return values[lane]; }
  template <class F>
  TREADLE_INLINE void for_each(const F& f) const {
    for_active(active, f);
  }
};

template <class F>
TREADLE_INLINE auto gather(uint active, const F& f) {
  Each<decltype(f(0))> each;
  each.active = active;
  run(active, [&](uint lane) TREADLE_ALWAYS { each[lane] = f(lane); });
  return each;
}

template <class To, class F>
TREADLE_INLINE Each<To> gather_as(uint active, const F& f) {
  return gather(active, [&](uint lane) TREADLE_ALWAYS { return To(f(lane)); });
}

/// The tree of `fold_active`, where no lane is missing.
template <class Fold, class T, uint Count>
TREADLE_INLINE T fold_all(const T (&values)[Count]) {
  if constexpr (Count == 8) {
    const auto pair = [](T a, T b) TREADLE_ALWAYS { return T(Fold()(a, b)); };
    return pair(pair(pair(values[0], values[1]), pair(values[2], values[3])),
                pair(pair(values[4], values[5]), pair(values[6], values[7])));
  } else {
    T pairs[Count / 2];
#pragma GCC unroll 1  // Unrolled first, it would stay scalar.
    for (uint i = 0; i < Count / 2; ++i) pairs[i] = T(Fold()(values[2 * i], values[2 * i + 1]));
    return fold_all<Fold>(pairs);
  }
}

// The calls. Each argument is a function of the lane, and is called once for each active one.

/// An argument that all lanes have in common.
template <class T>
struct Same {
  T value;

  TREADLE_INLINE T operator()(uint /*lane*/) const { return value; }
};
template <class T>
TREADLE_INLINE Same<T> same(T value) {
  return {value};
}

template <uint Width, class Fold, class X>
TREADLE_INLINE auto fold(uint active, const X& x) {
  using T = decltype(x(0));
  using W = Wide<T>;
  Each<W> all = gather_as<W>(active, x);
  if constexpr (Width == width) {
    if (active == everyone) return T(fold_all<Fold>(all.values));
    return T([](Each<W> some) __attribute__((noinline)) {
      fold_active<Width, W, Fold>(some);
      return some[__builtin_ctz(some.active)];
    }(all));
  } else {
    fold_active<Width, W, Fold>(all);
    return gather_as<T>(active, [&](uint lane) { return all[lane]; });
  }
}

struct First {
  auto operator()(auto a, auto /*b*/) const { return a; }
};

template <uint Width, bool Inclusive, int Empty, class Fold, class X>
TREADLE_INLINE auto scan(uint active, const X& x) {
  using T = decltype(x(0));
  Each<Wide<T>> all = gather_as<Wide<T>>(active, x);
  scan_active<Width, Inclusive, Empty, Wide<T>, Fold>(all);
  return gather_as<T>(active, [&](uint lane) { return all[lane]; });
}

/// `Source` gives a lane of the caller's run from its own lane there, `n` and the run's length.
template <class Source>
TREADLE_INLINE uint source_of(uint lane, uint n, uint run) {
  const uint own = lane % run, from = Source()(own, n, run);
  return from < run && lane - own + from < width ? lane - own + from : lane;
}

/// The shuffles that reductions are made of, each as a fixed permutation.
template <class Source, uint N = 1, class T>
TREADLE_INLINE void shuffle_by_power(const Each<T>& given, uint n, Each<T>& taken) {
  if constexpr (N < width / 2) {
    if (n != N) return shuffle_by_power<Source, 2 * N>(given, n, taken);
  }
  TREADLE_UNROLL for (uint lane = 0; lane < width; ++lane) taken[lane] =
      given[source_of<Source>(lane, N, width)];
}

template <class Source, class T>
[[gnu::noinline]] void shuffle_alike(const Each<T>& __restrict given, uint n, uint run,
                                     Each<T>& __restrict taken) {
  if (given.active == everyone && run == width && n < width && __builtin_popcount(n) == 1)
    return shuffle_by_power<Source>(given, n, taken);
  given.for_each([&](uint lane) {
    const uint from = source_of<Source>(lane, n, run);
    taken[lane] = given[given.active >> from & 1 ? from : lane];
  });
}

/// `n` is converted to `Count`.
template <class Source, class Count, class X, class N, class Length>
TREADLE_INLINE auto shuffle(uint active, const X& x, const N& n, const Length& length) {
  const auto given = gather(active, x);
  if constexpr (requires { n.value, length.value; }) {
    std::remove_const_t<decltype(given)> taken;
    shuffle_alike<Source>(given, Count(n.value), length.value, taken);
    return taken;
  } else {
    return gather(active, [&](uint lane) TREADLE_ALWAYS {
      const uint from = source_of<Source>(lane, Count(n(lane)), length(lane));
      return given[active >> from & 1 ? from : lane];
    });
  }
}

#define TREADLE_SOURCE(Name, ...)                                                            \
  struct Name {                                                                              \
    TREADLE_INLINE uint operator()(uint own, uint n, uint run) const { return __VA_ARGS__; } \
  };
TREADLE_SOURCE(Named, n)
TREADLE_SOURCE(Wrapped, n % run)
TREADLE_SOURCE(Down, own + n)
TREADLE_SOURCE(Up, own - n)
TREADLE_SOURCE(Across, own ^ n)
TREADLE_SOURCE(RotatedDown, (own + n) % run)
TREADLE_SOURCE(RotatedUp, (own - n) % run)

template <uint Width, class Source, class X, class N>
TREADLE_INLINE auto metal_shuffle(uint active, const X& x, const N& n) {
  return shuffle<Source, ushort>(active, x, n, same(Width));
}

template <class Source, class Mask, class X, class N, class Length = Same<uint>>
TREADLE_INLINE auto cuda_shuffle(uint active, const Mask& mask, const X& x, const N& n,
                                 const Length& length = {width}) {
  gather(active, mask);
  return shuffle<Source, uint>(active, x, n, length);
}

template <class X>
TREADLE_INLINE bool any(uint active, const X& x) {
  return where(active, [&](uint lane) TREADLE_ALWAYS { return bool(x(lane)); }) != 0;
}
template <class X>
TREADLE_INLINE bool all(uint active, const X& x) {
  return !any(active, [&](uint lane) TREADLE_ALWAYS { return !bool(x(lane)); });
}
TREADLE_INLINE uint mask(uint active) { return active; }
TREADLE_INLINE Each<bool> is_first(uint active) {
  return gather(active, [&](uint lane) { return lane == uint(__builtin_ctz(active)); });
}

template <class Mask, class X>
TREADLE_INLINE Each<uint> cuda_ballot(uint active, const Mask& mask, const X& x) {
  const uint votes = where(active, [&](uint lane) TREADLE_ALWAYS { return int(x(lane)) != 0; });
  return gather(active, [&](uint lane) TREADLE_ALWAYS { return votes & uint(mask(lane)); });
}
template <bool All, class Mask, class X>
TREADLE_INLINE Each<int> cuda_vote(uint active, const Mask& mask, const X& x) {
  const Each<uint> votes = cuda_ballot(
      active, mask, [&](uint lane) TREADLE_ALWAYS { return (int(x(lane)) != 0) != All; });
  return gather_as<int>(active, [&](uint lane) { return (votes[lane] != 0) != All; });
}

/// A barrier within the SIMD group, whose lanes have already all come this far.
template <class... X>
TREADLE_INLINE int meet(uint active, const X&... x) {
  (gather(active, x), ...);
  return 0;
}

/// `number` tells apart the barriers of one line.
TREADLE_INLINE void barrier(int site, uint number) {
  this_thread().level->step = number;
  wait_for(abi::Wait::barrier, site);
}

/// Lets the threadgroup's other SIMD groups come abreast.
TREADLE_INLINE void yield() {
  this_thread().combine = [](abi::Thread* const* /*lanes*/, uint /*active*/) {};
  wait_for(abi::Wait::simd_call, 0);
}

}  // namespace treadle::jit::lanes
