#include "kernels/isa/lanes.h"
#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// NaN is passed over here, and reaches the result through the sum.
template <class T>
T largest(const T* x, Index count) {
  return fold_vectors<T>(
      count, -infinity<T>, [=](Index i, auto step) TREADLE_INLINED { return step.load(x + i); },
      [](Vec<T> best, Vec<T> v) TREADLE_INLINED { return max(v, best); });
}

template <class T>
T shift_for(const T* x, Index count) {
  const T top = largest(x, count);
  return lane::abs(top) == infinity<T> ? 0 : top;
}

template <class T>
T logsumexp(const T* x, T offset, Index count) {
  const T shift = shift_for(x, count);
  return (shift - offset) +
         lane::log(sum_vectors<T>(count, [=](Index i, auto step) TREADLE_INLINED {
           return exp(step.load(x + i) - shift);
         }));
}

template <class T>
T softmax(T* out, const T* x, T multiplier, Index count) {
  const T shift = shift_for(x, count);
  const T total = sum_vectors<T>(count, [=](Index i, auto step) TREADLE_INLINED {
    const Vec<T> weight = exp(step.load(x + i) - shift);
    step.store(out + i, weight);
    return weight;
  });
  const T factor = total == infinity<T> ? __builtin_nanf("") : multiplier / total;
  for_each_vector<T>(count, [=](Index i, auto step) TREADLE_INLINED {
    step.store(out + i, step.load(out + i) * factor);
  });
  return shift + lane::log(total);
}

// A lane is a column.
template <class T>
void softmax_columns(T* out, T* logsumexps, const T* x, Index rows, Index columns) {
  const Index end = rows * columns;
  for_each_vector<T>(columns, [=](Index column, auto step) TREADLE_INLINED {
    Vec<T> top = splat(-infinity<T>);
    for (Index i = column; i < end; i += columns) top = max(step.load(x + i), top);
    const Vec<T> shift = top == infinity<T> || top == -infinity<T> ? Vec<T>{} : top;
    Vec<T> total{};
    for (Index i = column; i < end; i += columns) {
      const Vec<T> weight = exp(step.load(x + i) - shift);
      if (out != nullptr) step.store(out + i, weight);
      total += weight;
    }
    if (logsumexps != nullptr) step.store(logsumexps + column, shift + log(total));
    const Vec<T> factor = total == infinity<T> ? splat<T>(__builtin_nanf("")) : 1 / total;
    for (Index i = column; out != nullptr && i < end; i += columns)
      step.store(out + i, step.load(out + i) * factor);
  });
}

template <class T>
struct Moments {
  T mean;
  T inverse_deviation;
};

// `scaled` multiplies by `scale`, a power of two.
template <class T, class Scaled>
TREADLE_INLINE Moments<T> scaled_moments(const T* x, T eps, bool centered, Index count, T scale,
                                         Scaled scaled) {
  const auto value = [=](Index i, auto step) TREADLE_INLINED { return scaled(step.load(x + i)); };
  const T mean = centered ? sum_vectors<T>(count, value) / count : 0;
  const T squares = sum_vectors<T>(count, [=](Index i, auto step) TREADLE_INLINED {
    const Vec<T> deviation = value(i, step) - mean;
    return deviation * deviation;
  });
  return {mean / scale, lane::rsqrt(squares / count + eps * scale * scale) * scale};
}

// A row whose squares leave the range of `T` is measured again at another scale.
template <class T>
Moments<T> moments(const T* x, T eps, bool centered, Index count) {
  constexpr bool is_float = std::is_same_v<T, float>;
  constexpr auto far = static_cast<T>(is_float ? 0x1p90 : 0x1p700);
  constexpr auto steepest = static_cast<T>(is_float ? 0x1p55 : 0x1p500);
  const Moments<T> plain =
      scaled_moments(x, eps, centered, count, T{1}, [](Vec<T> v) TREADLE_INLINED { return v; });
  if (plain.inverse_deviation > 0 && plain.inverse_deviation < steepest) return plain;
  const T scale = plain.inverse_deviation > 0 ? far : 1 / far;
  const Moments<T> scaled = scaled_moments(x, eps, centered, count, scale,
                                           [=](Vec<T> v) TREADLE_INLINED { return v * scale; });
  const bool is_usable = scaled.inverse_deviation > 0 && scaled.inverse_deviation < infinity<T>;
  return is_usable ? scaled : plain;
}

template <class T>
void normalize(T* out, const T* x, const T* weight, const T* bias, T eps, bool centered,
               Index count) {
  const Moments<T> m = moments(x, eps, centered, count);
  for_each_vector<T>(count, [=](Index i, auto step) TREADLE_INLINED {
    Vec<T> y = (step.load(x + i) - m.mean) * m.inverse_deviation;
    if (weight != nullptr) y *= step.load(weight + i);
    if (bias != nullptr) y += step.load(bias + i);
    step.store(out + i, y);
  });
}

template <class T>
void normalize_gradient(T* out, T* weight_gradient, const T* x, const T* weight, const T* cotangent,
                        T eps, bool centered, Index count) {
  const Moments<T> m = moments(x, eps, centered, count);
  const auto normalized = [=](Index i, auto step) TREADLE_INLINED {
    return (step.load(x + i) - m.mean) * m.inverse_deviation;
  };
  const auto weighted = [=](Index i, auto step) TREADLE_INLINED {
    const Vec<T> g = step.load(cotangent + i);
    return weight != nullptr ? g * step.load(weight + i) : g;
  };
  const auto product = [=](Index i, auto step)
                           TREADLE_INLINED { return weighted(i, step) * normalized(i, step); };
  const T mean = centered ? sum_vectors<T>(count, weighted) / count : 0;
  const T projection = sum_vectors<T>(count, product) / count;
  for_each_vector<T>(count, [=](Index i, auto step) TREADLE_INLINED {
    const Vec<T> y = normalized(i, step);
    if (weight_gradient != nullptr) {
      step.store(weight_gradient + i,
                 fma(step.load(cotangent + i), y, step.load(weight_gradient + i)));
    }
    step.store(out + i, (weighted(i, step) - mean - y * projection) * m.inverse_deviation);
  });
}

template <class T>
void angles(T* cos, T* sin, const double* frequencies, double position, Index pairs) {
  Index i = 0;
  if constexpr (std::is_same_v<T, float>) {
    for (; i + lanes<T> <= pairs; i += lanes<T>) {
      const Vd halves[2] = {load(frequencies + i) * position,
                            load(frequencies + i + lanes<double>) * position};
      const Vd size = max(max(halves[0], -halves[0]), max(halves[1], -halves[1]));
      if (any(as<Vi>(size > double{reducible_angle}))) break;
      const ReducedAngle angle = reduce_angle(halves);
      store(cos + i, sine(angle, 1));
      store(sin + i, sine(angle, 0));
    }
  }
  for (; i < pairs; ++i) {
    cos[i] = static_cast<T>(lane::cos(frequencies[i] * position));
    sin[i] = static_cast<T>(lane::sin(frequencies[i] * position));
  }
}

template <class T>
void rotate(T* out, const T* x, const T* cos, const T* sin, bool interleaved, Index pairs) {
  if (interleaved) {
    TREADLE_INDEPENDENT
    for (Index i = 0; i < pairs; ++i) {
      const T a = x[2 * i];
      const T b = x[2 * i + 1];
      out[2 * i] = a * cos[i] - b * sin[i];
      out[2 * i + 1] = a * sin[i] + b * cos[i];
    }
    return;
  }
  for_each_vector<T>(pairs, [=](Index i, auto step) TREADLE_INLINED {
    const Vec<T> a = step.load(x + i);
    const Vec<T> b = step.load(x + pairs + i);
    step.store(out + i, a * step.load(cos + i) - b * step.load(sin + i));
    step.store(out + pairs + i, a * step.load(sin + i) + b * step.load(cos + i));
  });
}

template <class T>
constexpr RowKernels<T> table = {
    logsumexp<T>,          softmax<T>, softmax_columns<T>, normalize<T>,
    normalize_gradient<T>, angles<T>,  rotate<T>};

}  // namespace

const Precisions<RowKernels> rows = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
