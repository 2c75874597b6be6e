#include "base/summation.h"
#include "kernels/isa/lanes.h"
#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <Fn fn>
struct Combine {
  template <class T>
  TREADLE_INLINE T operator()(T a, T b) const {
    if constexpr (fn == Fn::maximum) {
      return lane::maximum(a, b);
    } else if constexpr (fn == Fn::minimum) {
      return lane::minimum(a, b);
    } else if constexpr (fn == Fn::logaddexp) {
      return lane::logaddexp(a, b);
    } else if constexpr (std::is_same_v<T, Complex64>) {
      return fn == Fn::add ? lane::add(a, b) : lane::multiply(a, b);
    } else {
      return fn == Fn::add ? a + b : a * b;
    }
  }
};

// Calls `f(combine, out, x)` with both pointers typed.
template <bool WithLogAddExp = false, class F>
TREADLE_INLINE void visit(Fn fn, Dtype dtype, void* out, const void* x, F f) {
  visit_lane(dtype, [&]<class T>(T) {
    const auto call = [&](auto combine) {
      f(combine, static_cast<T*>(out), static_cast<const T*>(x));
    };
    if constexpr (WithLogAddExp && !std::is_integral_v<T>) {
      if (fn == Fn::logaddexp) return call(Combine<Fn::logaddexp>{});
    }
    switch (fn) {
      case Fn::add: return call(Combine<Fn::add>{});
      case Fn::multiply: return call(Combine<Fn::multiply>{});
      case Fn::maximum: return call(Combine<Fn::maximum>{});
      default: return call(Combine<Fn::minimum>{});
    }
  });
}

void reduce(Fn function, Dtype dtype, void* result, const void* values, Index count) {
  visit(function, dtype, result, values,
        [=]<Fn fn, class T>(Combine<fn> combine, T* out, const T* x) {
          if constexpr (std::is_floating_point_v<T>) {
            const T identity = fn == Fn::add ? 0 : fn == Fn::multiply ? 1 : x[0];
            *out = fold_vectors<T>(
                count, identity,
                [=](Index i, auto step) TREADLE_INLINED { return step.load(x + i); }, combine);
          } else {
            T total = x[0];
            for (Index i = 1; i < count; ++i) total = combine(total, x[i]);
            *out = total;
          }
        });
}

// Several rows at once share each load and store of the totals.
template <int Rows, class T, class F>
TREADLE_INLINE void accumulate_rows(T* __restrict totals, const T* x, Index columns, F combine) {
  if constexpr (std::is_floating_point_v<T>) {
    for_each_vector<T>(columns, [=](Index j, auto step) TREADLE_INLINED {
      Vec<T> total = step.load(totals + j);
      unroll<Rows>([&](auto i)
                       TREADLE_INLINED { total = combine(total, step.load(x + i * columns + j)); });
      step.store(totals + j, total);
    });
  } else {
    for (Index j = 0; j < columns; ++j) {
      T total = totals[j];
      unroll<Rows>([&](auto i) TREADLE_INLINED { total = combine(total, x[i * columns + j]); });
      totals[j] = total;
    }
  }
}

void accumulate(Fn function, Dtype dtype, void* result, const void* values, Index rows,
                Index columns) {
  visit(function, dtype, result, values, [=]<class T>(auto combine, T* totals, const T* x) {
    constexpr int together = std::is_floating_point_v<T> ? 4 : 1;
    Index row = 0;
    for (; row + together <= rows; row += together)
      accumulate_rows<together>(totals, x + row * columns, columns, combine);
    for (; row < rows; ++row) accumulate_rows<1>(totals, x + row * columns, columns, combine);
  });
}

// Calls `f(terms_of)`, where `terms_of(row)(column, step)` is a vector of `a * b`.
template <class F>
TREADLE_INLINE void visit_products(LaneRows a, LaneRows b, F f) {
  const auto call = [&]<bool IsColumn>() TREADLE_INLINED {
    f([=](Index row) TREADLE_INLINED {
      const auto* x = reinterpret_cast<const float*>(a.data + row * a.stride);
      const auto* y = reinterpret_cast<const float*>(b.data + row * b.stride);
      return [=](Index column, auto step) TREADLE_INLINED {
        return step.load(x + column) * (IsColumn ? splat(*y) : step.load(y + column));
      };
    });
  };
  b.is_column ? call.template operator()<true>() : call.template operator()<false>();
}

void sum_rows(float* out, LaneRows a, LaneRows b, Index rows, Index columns) {
  constexpr int together = lanes<float>;
  visit_products(a, b, [=](auto terms_of) TREADLE_INLINED {
    for (Index first = 0; first < rows; first += together) {
      const Index count = min<Index>(together, rows - first);
      Vf totals[together];
      for (Index i = 0; i < count; ++i)
        totals[i] = fold_to_vector<float>(columns, 0, terms_of(first + i), Combine<Fn::add>{});
      if (count == together) {
        sum_each<together>(totals, out + first);
      } else {
        for (Index i = 0; i < count; ++i) out[first + i] = sum_lanes(totals[i]);
      }
    }
  });
}

void sum_columns(float* out, LaneRows a, LaneRows b, Index rows, Index columns) {
  visit_products(a, b, [=](auto terms_of) TREADLE_INLINED {
    const auto sum = [&]<int Vectors>(Index first, auto step) TREADLE_INLINED {
      Vf totals[Vectors];
      unroll<Vectors>(
          [&](auto i) TREADLE_INLINED { totals[i] = terms_of(0)(first + i * lanes<float>, step); });
      for (Index row = 1; row < rows; ++row) {
        unroll<Vectors>([&](auto i) TREADLE_INLINED {
          totals[i] += terms_of(row)(first + i * lanes<float>, step);
        });
      }
      unroll<Vectors>(
          [&](auto i) TREADLE_INLINED { step.store(out + first + i * lanes<float>, totals[i]); });
    };
    constexpr int together = 8;
    constexpr Index width = Index{together} * lanes<float>;
    Index first = 0;
    for (; first + width <= columns; first += width)
      sum.template operator()<together>(first, VectorStep<true>{lanes<float>});
    for_each_vector<float>(columns - first, [&](Index i, auto step) TREADLE_INLINED {
      sum.template operator()<1>(first + i, step);
    });
  });
}

// The state of a scan by `fn`. Only an integer or an extreme is kept as a lane.
template <Fn fn, class T>
struct Running {
  T total;

  TREADLE_INLINE void start(T x) { total = x; }
  TREADLE_INLINE void add(T x) { total = Combine<fn>{}(total, x); }
  TREADLE_INLINE T value() const { return total; }
};

template <class T>
  requires(!std::is_integral_v<T>)
struct Running<Fn::add, T> : WideSum<T> {};

template <Fn fn>
  requires(fn == Fn::multiply || fn == Fn::logaddexp)
struct Running<fn, float> {
  double total;

  TREADLE_INLINE void start(float x) { total = x; }
  TREADLE_INLINE void add(float x) { total = Combine<fn>{}(total, double{x}); }
  TREADLE_INLINE float value() const { return static_cast<float>(total); }
};

template <Fn fn>
  requires(fn == Fn::multiply || fn == Fn::logaddexp)
struct Running<fn, Complex64> {
  double re;
  double im;

  void start(Complex64 z) { *this = {z.re, z.im}; }
  void add(Complex64 z) {
    if constexpr (fn == Fn::multiply) {
      *this = {re * z.re - im * z.im, re * z.im + im * z.re};
    } else {
      Running low{z.re, z.im};
      if (!lane::less(z, value())) low = std::exchange(*this, low);
      if (low.re == -infinity<double>) return;
      const Complex64 gap{static_cast<float>(low.re - re), static_cast<float>(low.im - im)};
      const Complex64 step = lane::log1p(lane::exp(gap));
      *this = {re + step.re, im + step.im};
    }
  }
  Complex64 value() const { return {static_cast<float>(re), static_cast<float>(im)}; }
};

// One column. In double, the sums do not depend on the order within a vector.
void running_sum(float* out, const float* x, Index count, double& total) {
  Vd carry = splat(total);
  for_each_vector<float>(count, [&](Index i, auto step) TREADLE_INLINED {
    Vd halves[2];
    to_doubles(step.load(x + i), halves);
    Vec<float, lanes<double>> sums[2];
    unroll<2>([&](auto half) TREADLE_INLINED {
      Vd v = halves[half];
      unroll<__builtin_ctz(lanes<double>)>([&]<class Level>(Level) TREADLE_INLINED {
        v += shuffle(Vd{}, v, [](int j) { return j + lanes<double> - (1 << Level::value); });
      });
      sums[half] = convert<Vec<float, lanes<double>>>(v + carry);
      carry += shuffle(v, v, [](int) { return lanes<double> - 1; });
    });
    step.store(out + i, shuffle<lanes<float>>(sums[0], sums[1], [](int j) { return j; }));
  });
  total = carry[0];
}

// One row. Each total's increment needs only a float's precision, and so the vector functions.
void add_exponentials(float* out, const float* x, Index count, double* totals) {
  constexpr int width = lanes<float>;
  for_each_vector<float>(count, [&](Index i, auto step) TREADLE_INLINED {
    Vf gaps{};
    for (int j = 0; j < step.count; ++j)
      gaps[j] = totals[i + j] == x[i + j] ? 0 : static_cast<float>(totals[i + j] - x[i + j]);
    float increments[width];
    store(increments, log1p(exp(-abs(gaps))));
    for (int j = 0; j < step.count; ++j) {
      totals[i + j] = lane::maximum(totals[i + j], double{x[i + j]}) + increments[j];
      out[i + j] = static_cast<float>(totals[i + j]);
    }
  });
}

template <Fn fn, class T>
void scan_block(T* out, const T* x, Index rows, Index columns, Running<fn, T>* totals) {
  static_assert(sizeof *totals <= scan_state_bytes);
  constexpr bool is_float = std::is_same_v<T, float>;
  if (columns == 1) {
    if constexpr (fn == Fn::add && is_float) return running_sum(out, x, rows, totals->total);
    Running<fn, T> total = *totals;
    for (Index i = 0; i < rows; ++i) {
      total.add(x[i]);
      out[i] = total.value();
    }
    *totals = total;
    return;
  }
  for (; rows > 0; --rows, out += columns, x += columns) {
    if constexpr (fn == Fn::logaddexp && is_float) {
      add_exponentials(out, x, columns, reinterpret_cast<double*>(totals));
    } else {
      TREADLE_INDEPENDENT
      for (Index j = 0; j < columns; ++j) {
        totals[j].add(x[j]);
        out[j] = totals[j].value();
      }
    }
  }
}

void scan(Fn function, Dtype dtype, void* result, const void* values, Index rows, Index columns,
          void* state, bool is_first) {
  visit<true>(function, dtype, result, values,
              [=]<Fn fn, class T>(Combine<fn> /*combine*/, T* out, const T* x) {
                auto* totals = static_cast<Running<fn, T>*>(state);
                const Index started = is_first ? columns : 0;
                for (Index j = 0; j < started; ++j) totals[j].start(out[j] = x[j]);
                scan_block(out + started, x + started, is_first ? rows - 1 : rows, columns, totals);
              });
}

Index find(Dtype dtype, const void* values, const void* value, Index count) {
  return visit_lane(dtype, [=]<class T>(T) {
    const T* x = static_cast<const T*>(values);
    const T wanted = *static_cast<const T*>(value);
    Index i = 0;
    if constexpr (std::is_arithmetic_v<T>) {
      while (i + lanes<T> < count &&
             !any(as<Vi>(load(x + i) == wanted || load(x + i) != load(x + i)))) {
        i += lanes<T>;
      }
    }
    while (i < count - 1 && !lane::equal(x[i], wanted) && !lane::is_nan(x[i])) ++i;
    return i;
  });
}

template <bool IsMaximum, class T>
void find_extremes(std::uint32_t* __restrict out, const T* x, Index rows, Index columns) {
  constexpr Index strip = 64;
  for (Index first = 0; first < columns; first += strip, out += strip) {
    const Index width = min(strip, columns - first);
    T best[strip];
    for (Index j = 0; j < width; ++j) {
      best[j] = x[first + j];
      out[j] = 0;
    }
    for (std::uint32_t row = 1; row < rows; ++row) {
      const T* line = x + row * columns + first;
      for (Index j = 0; j < width; ++j) {
        const T value = line[j];
        const int is_beyond = IsMaximum ? lane::less(best[j], value) : lane::less(value, best[j]);
        const int wins = (is_beyond | int{lane::is_nan(value)}) & int{!lane::is_nan(best[j])};
        best[j] = wins != 0 ? value : best[j];
        out[j] = wins != 0 ? row : out[j];
      }
    }
  }
}

void find_in_columns(Fn fn, Dtype dtype, std::uint32_t* out, const void* x, Index rows,
                     Index columns) {
  visit_lane(dtype, [=]<class T>(T) {
    (fn == Fn::maximum ? find_extremes<true, T>
                       : find_extremes<false, T>)(out, static_cast<const T*>(x), rows, columns);
  });
}

template <class T>
void combine_rows_as(T* __restrict out, const T* a, const T* b, Index stride, Index depth,
                     Index columns) {
  for (Index j = 0; j < columns; ++j) out[j] = 0;
  for (Index k = 0; k < depth; ++k, b += stride) {
    const T weight = a[k];
    for (Index j = 0; j < columns; ++j) out[j] += weight * b[j];
  }
}

void combine_rows(Dtype dtype, void* out, const void* a, const void* b, Index b_stride, Index depth,
                  Index columns) {
  visit_lane(dtype, [=]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      using Bits = std::make_unsigned_t<T>;
      combine_rows_as(static_cast<Bits*>(out), static_cast<const Bits*>(a),
                      static_cast<const Bits*>(b), b_stride, depth, columns);
    }
  });
}

}  // namespace

const FoldKernels fold = {reduce, accumulate, sum_rows,        sum_columns,
                          scan,   find,       find_in_columns, combine_rows};

}  // namespace treadle::kernels::TREADLE_ISA
