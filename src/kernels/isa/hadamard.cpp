#include "kernels/hadamard.h"

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// The stages whose pairs lie within one vector.
template <class T>
void within_vectors(T* out, const T* x, Index count, Index length, T scale) {
  for_each_vector<T>(count, [=](Index i, auto step) TREADLE_INLINED {
    Vec<T> v = step.load(x + i) * scale;
    unroll<__builtin_ctz(lanes<T>)>([&]<class Stage>(Stage) TREADLE_INLINED {
      if (length <= 1 << Stage::value) return;
      const auto signs = generate<Vec<T>>([](int j) { return 1 - 2 * (j >> Stage::value & 1); });
      v = fma(v, signs, shuffle(v, v, [](int j) { return j ^ (1 << Stage::value); }));
    });
    step.store(out + i, v);
  });
}

// `Stages` stages at once, of which the first pairs values `gap` apart.
template <int Stages, class T>
void across_vectors(T* x, Index count, Index gap) {
  constexpr int radix = 1 << Stages;
  for (Index block = 0; block < count; block += radix * gap) {
    for (T* p = x + block; p < x + block + gap; p += lanes<T>) {
      Vec<T> v[radix];
      unroll<radix>([&](auto q) TREADLE_INLINED { v[q] = load(p + q * gap); });
      unroll<Stages * radix / 2>([&](auto i) TREADLE_INLINED {
        constexpr int apart = 1 << decltype(i)::value / (radix / 2);
        constexpr int pair = decltype(i)::value % (radix / 2);
        constexpr int low = pair / apart * 2 * apart + pair % apart;
        const Vec<T> sum = v[low] + v[low + apart];
        v[low + apart] = v[low] - v[low + apart];
        v[low] = sum;
      });
      unroll<radix>([&](auto q) TREADLE_INLINED { store(p + q * gap, v[q]); });
    }
  }
}

template <class T>
void sylvester(T* out, const T* x, Index count, Index length, T scale) {
  // A long run is finished an eighth at a time, so that most stages find their values in cache.
  if (length > 4096) {
    const Index part = length / 8;
    for (Index i = 0; i < count; i += part) sylvester(out + i, x + i, part, part, scale);
    return across_vectors<3>(out, count, part);
  }
  within_vectors(out, x, count, length, scale);
  Index gap = lanes<T>;
  for (; 8 * gap <= length; gap *= 8) across_vectors<3>(out, count, gap);
  for (; gap < length; gap *= 2) across_vectors<1>(out, count, gap);
}

template <class T>
void mix(T* x, const T* matrix, int order, Index width) {
  for_each_vector<T>(width, [=](Index column, auto step) TREADLE_INLINED {
    Vec<T> values[largest_hadamard_order];
#pragma GCC unroll 1
    for (int j = 0; j < order; ++j) values[j] = step.load(x + j * width + column);
    for (int i = 0; i < order; i += 4) {
      Vec<T> sums[4] = {};
#pragma GCC unroll 1
      for (int j = 0; j < order; ++j) {
        unroll<4>([&](auto r) TREADLE_INLINED {
          sums[r] = fma(values[j], splat(matrix[(i + r) * order + j]), sums[r]);
        });
      }
      unroll<4>([&](auto r) TREADLE_INLINED { step.store(x + (i + r) * width + column, sums[r]); });
    }
  });
}

}  // namespace

extern const Precisions<HadamardKernels> hadamard;
const Precisions<HadamardKernels> hadamard = {{sylvester<float>, mix<float>},
                                              {sylvester<double>, mix<double>}};

}  // namespace treadle::kernels::TREADLE_ISA
