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

// The sums are kept in double, so that they neither stall nor depend on the order within a vector.
void running_sum(float* out, const float* x, Index count) {
  Vd carry{};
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
}

void scan(Fn function, Dtype dtype, void* result, const void* values, Index count) {
  visit<true>(function, dtype, result, values,
              [=]<Fn fn, class T>(Combine<fn> combine, T* out, const T* x) {
                if constexpr (fn == Fn::add && std::is_same_v<T, float>) {
                  running_sum(out, x, count);
                } else if (count > 0) {
                  T total = out[0] = x[0];
                  for (Index i = 1; i < count; ++i) out[i] = total = combine(total, x[i]);
                }
              });
}

void scatter(Fn fn, Dtype dtype, void* result, const void* values, const Index* offsets,
             Index count) {
  visit(fn, dtype, result, values, [=](auto combine, auto* out, const auto* x) {
    for (Index i = 0; i < count; ++i) out[offsets[i]] = combine(out[offsets[i]], x[i]);
  });
}

Index find(Dtype dtype, const void* values, const void* value, Index count) {
  return visit_lane(dtype, [=]<class T>(T) {
    const T* x = static_cast<const T*>(values);
    const T wanted = *static_cast<const T*>(value);
    Index i = 0;
    if constexpr (std::is_same_v<T, float>) {
      while (i + lanes<T> < count && !any(load(x + i) == wanted || load(x + i) != load(x + i))) {
        i += lanes<T>;
      }
    }
    while (i < count - 1 && !lane::equal(x[i], wanted) && !lane::is_nan(x[i])) ++i;
    return i;
  });
}

}  // namespace

const FoldKernels fold = {reduce, scan, scatter, find};

}  // namespace treadle::kernels::TREADLE_ISA
