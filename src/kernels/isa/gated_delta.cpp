#include "kernels/gated_delta.h"

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// The rows share each load of the key and the query, and hide the latency of each other's sums.
template <int Rows, class T>
TREADLE_INLINE void step_rows(T* out, T* state, const DeltaStep<T> in, Index first, Index columns) {
  state += first * columns;
  Vec<T> sums[Rows] = {};
  for_each_vector<T>(columns, [&](Index i, auto part) TREADLE_INLINED {
    const Vec<T> key = part.load(in.key + i);
    const Vec<T> decay =
        in.has_one_decay ? part.keep(splat(*in.decay), 0) : part.load(in.decay + i);
    unroll<Rows>([&](auto row) TREADLE_INLINED {
      const Vec<T> decayed = part.load(state + row * columns + i) * decay;
      part.store(state + row * columns + i, decayed);
      sums[row] = fma(decayed, key, sums[row]);
    });
  });
  T changes[Rows];
  sum_each<Rows>(sums, changes);
  unroll<Rows>([&](auto row) TREADLE_INLINED {
    changes[row] = in.rate * (in.values[first + row] - changes[row]);
    sums[row] = Vec<T>{};
  });
  for_each_vector<T>(columns, [&](Index i, auto part) TREADLE_INLINED {
    const Vec<T> key = part.load(in.key + i);
    const Vec<T> query = part.load(in.query + i);
    unroll<Rows>([&](auto row) TREADLE_INLINED {
      const Vec<T> next = fma(key, splat(changes[row]), part.load(state + row * columns + i));
      part.store(state + row * columns + i, next);
      sums[row] = fma(part.keep(next, 0), query, sums[row]);
    });
  });
  sum_each<Rows>(sums, out + first);
}

template <class T>
void step(T* out, T* state, const DeltaStep<T>& in, Index rows, Index columns) {
  constexpr int together = 8;
  Index row = 0;
  for (; row + together <= rows; row += together) step_rows<together>(out, state, in, row, columns);
  for (; row < rows; ++row) step_rows<1>(out, state, in, row, columns);
}

}  // namespace

extern const Precisions<GatedDeltaKernels> gated_delta;
const Precisions<GatedDeltaKernels> gated_delta = {{step<float>}, {step<double>}};

}  // namespace treadle::kernels::TREADLE_ISA
