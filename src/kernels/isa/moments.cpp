#include "kernels/moments.h"

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// The sum of the deviations from a rounded `centre` says how far that is from the mean.
TREADLE_INLINE void merge(const RunningMoments& moments, Index column, double centre,
                          double deviations, double squares, Index count) {
  const double error = deviations * (1 / static_cast<double>(count));
  moments.merge(column, centre + error, max(0.0, squares - error * deviations), count);
}

template <int Vectors, class T, class Step>
TREADLE_INLINE void of_strip(const RunningMoments moments, const T* x, Index rows, Index columns,
                             Index first, Step step) {
  constexpr int width = Vectors * lanes<T>;
  Vec<T> centres[Vectors] = {};
  for (Index row = 0; row < rows; ++row) {
    unroll<Vectors>([&](auto v) TREADLE_INLINED {
      centres[v] += step.load(x + row * columns + first + v * lanes<T>);
    });
  }
  unroll<Vectors>([&](auto v) TREADLE_INLINED { centres[v] /= static_cast<T>(rows); });
  Vec<T> deviations[Vectors] = {};
  Vec<T> squares[Vectors] = {};
  const T* ahead = x + rows * (columns + first);
  for (Index row = 0; row < rows; ++row, ahead += width) {
    unroll<Vectors>([&](auto v) TREADLE_INLINED {
      if (v * vector_bytes % 64 == 0) __builtin_prefetch(ahead + v * lanes<T>, 0, 2);
      const Vec<T> deviation = step.load(x + row * columns + first + v * lanes<T>) - centres[v];
      deviations[v] += deviation;
      squares[v] = fma(deviation, deviation, squares[v]);
    });
  }
  T found[3][width];
  unroll<Vectors>([&](auto v) TREADLE_INLINED {
    store(found[0] + v * lanes<T>, centres[v]);
    store(found[1] + v * lanes<T>, deviations[v]);
    store(found[2] + v * lanes<T>, squares[v]);
  });
  TREADLE_INDEPENDENT
  for (Index i = 0; i < Vectors * step.count; ++i)
    merge(moments, first + i, found[0][i], found[1][i], found[2][i], rows);
}

template <class T>
void of_columns(const RunningMoments& moments, const T* x, Index rows, Index columns) {
  constexpr int vectors = 4;
  Index done = 0;
  for (; done + vectors * lanes<T> <= columns; done += vectors * lanes<T>)
    of_strip<vectors>(moments, x, rows, columns, done, VectorStep<true>{lanes<T>});
  for_each_vector<T>(columns - done, [&](Index i, auto step) TREADLE_INLINED {
    of_strip<1>(moments, x, rows, columns, done + i, step);
  });
}

template <class T>
void of_run(const RunningMoments& moments, const T* x, Index count) {
  const T total =
      sum_vectors<T>(count, [=](Index i, auto step) TREADLE_INLINED { return step.load(x + i); });
  const T centre = total / static_cast<T>(count);
  const T squares = sum_vectors<T>(count, [=](Index i, auto step) TREADLE_INLINED {
    __builtin_prefetch(x + count + i);
    const Vec<T> deviation = step.load(x + i) - centre;
    return deviation * deviation;
  });
  const T deviations = sum_vectors<T>(
      count, [=](Index i, auto step) TREADLE_INLINED { return step.load(x + i) - centre; });
  merge(moments, 0, centre, deviations, squares, count);
}

template <class T>
constexpr MomentKernels<T> table = {of_columns<T>, of_run<T>};

}  // namespace

extern const Precisions<MomentKernels> moments;
const Precisions<MomentKernels> moments = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
