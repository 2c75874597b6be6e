#include "kernels/distances.h"

#include "kernels/isa/floats.h"
#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int tile_rows = 8;
constexpr Index summed_apart = 256;

// A norm takes in each difference with `add`, and combines its parts with `join`.
struct Manhattan {
  template <class V>
  static TREADLE_INLINE V add(V total, V difference) {
    return total + abs(difference);
  }
  template <class V>
  static TREADLE_INLINE V join(V a, V b) {
    return a + b;
  }
};

struct Squares : Manhattan {
  template <class V>
  static TREADLE_INLINE V add(V total, V difference) {
    return fma(difference, difference, total);
  }
};

// Sizes are ordered as their bits are, with NaN on top.
struct Chebyshev {
  template <class V>
  static TREADLE_INLINE V add(V top, V difference) {
    return join(top, abs(difference));
  }
  template <class V>
  static TREADLE_INLINE V join(V a, V b) {
    using Bits = decltype(a < b);
    return as<V>(max(as<Bits>(a), as<Bits>(b)));
  }
};

// The norms for `Rows` points of `a` and a vector of `b`'s, of `adjust(difference)`.
template <class Norm, int Rows, class T, class Step, class Adjust>
TREADLE_INLINE void fold_differences(Vec<T> (&totals)[Rows], const Points<T>& p, Step step,
                                     Adjust adjust) {
  unroll<Rows>([&](auto r) TREADLE_INLINED { totals[r] = Vec<T>{}; });
  for (Index first = 0; first < p.depth; first += summed_apart) {
    Vec<T> parts[Rows] = {};
    for (Index k = first, end = min(p.depth, first + summed_apart); k < end; ++k) {
      const Vec<T> line = step.load(p.b + k * p.stride);
      unroll<Rows>([&](auto r) TREADLE_INLINED {
        parts[r] = Norm::add(parts[r], adjust(splat(p.a[r * p.depth + k]) - line));
      });
    }
    unroll<Rows>([&](auto r) TREADLE_INLINED { totals[r] = Norm::join(totals[r], parts[r]); });
  }
}

// Where the sum of `squares` has left the range or is near its low end, the differences are scaled
// by a power of two and summed again.
template <class T, class Step>
TREADLE_INLINE Vec<T> root_of(Vec<T> squares, const Points<T>& p, Step step) {
  using V = Vec<T>;
  const auto is_tiny = step.keep(squares, 1) < constant<V>(0x1p-80F, 0x1p-900);
  const auto is_lost = is_tiny | (squares == infinity<T>);
  if (!any(is_lost)) [[likely]]
    return sqrt(squares);
  const V scale = is_tiny ? constant<V>(0x1p90F, 0x1p600) : constant<V>(0x1p-90F, 0x1p-600);
  V scaled[1];
  fold_differences<Squares>(scaled, p, step, [&](V d) TREADLE_INLINED { return d * scale; });
  return is_lost ? sqrt(scaled[0]) / scale : sqrt(squares);
}

template <class Norm, int Rows, class T>
void distances_of_rows(T* out, const Points<T> points) {
  for_each_vector<T>(points.columns, [&](Index column, auto step) TREADLE_INLINED {
    Points<T> p = points;
    p.b += column;
    Vec<T> totals[Rows];
    fold_differences<Norm>(totals, p, step, [](Vec<T> d) TREADLE_INLINED { return d; });
    for (int r = 0; r < Rows; ++r, p.a += p.depth) {
      if constexpr (std::is_same_v<Norm, Squares>) totals[r] = root_of(totals[r], p, step);
      step.store(out + r * p.stride + column, totals[r]);
    }
  });
}

template <class Norm, class T>
void all_pairs(T* out, const Points<T>& points) {
  Points<T> rest = points;
  const auto take_rows = [&]<int Rows>() TREADLE_INLINED {
    for (; rest.rows >= Rows; rest.rows -= Rows) {
      distances_of_rows<Norm, Rows>(out, rest);
      rest.a += Rows * rest.depth;
      out += Rows * rest.stride;
    }
  };
  take_rows.template operator()<tile_rows>();
  take_rows.template operator()<1>();
}

template <class T>
constexpr DistanceKernels<T> table = {all_pairs<Manhattan, T>, all_pairs<Squares, T>,
                                      all_pairs<Chebyshev, T>};

}  // namespace

extern const Precisions<DistanceKernels> distances;
const Precisions<DistanceKernels> distances = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
