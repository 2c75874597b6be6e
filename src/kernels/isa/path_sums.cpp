#include "kernels/path_sums.h"

#include "kernels/isa/math.h"
#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// Calls `f(i, step, staying, moving, skipping)` with the three sums that reach each place.
template <class T, class F>
TREADLE_INLINE void for_each_arrival(const T* row, const Lattice<T>& lattice, T* padded_row, F f) {
  padded_row[0] = padded_row[1] = impossible;
  copy_values(padded_row + 2, row, lattice.places);
  for_each_vector<T>(lattice.places, [&](Index i, auto step) TREADLE_INLINED {
    const Vec<T> skipping =
        step.load(lattice.may_skip + i) != 0 ? step.load(padded_row + i) : splat<T>(impossible);
    f(i, step, step.load(padded_row + i + 2), step.load(padded_row + i + 1), skipping);
  });
}

template <class T>
void forward(T* sums, const T* emissions, const Lattice<T>& lattice, T* scratch) {
  for (Index t = 0; t < lattice.steps; ++t, sums += lattice.stride, emissions += lattice.stride) {
    const auto arrive = [&](Index i, auto step, Vec<T> a, Vec<T> b, Vec<T> c) TREADLE_INLINED {
      // Each pair has its operands in both orders, so that neither loses a NaN.
      const Vec<T> higher = max(a, b);
      const Vec<T> top = max(higher, c);
      const Vec<T> rest = exp_weight(min(b, a) - top) + exp_weight(min(c, higher) - top);
      step.store(sums + lattice.stride + i, top + log1p(rest) + step.load(emissions + i));
    };
    for_each_arrival(sums, lattice, scratch, arrive);
  }
}

template <class T>
void backward(T* gradient, const T* sums, const T* cotangent, const Lattice<T>& lattice,
              T* scratch) {
  const Index places = lattice.places;
  T* const moved = scratch + places + 2;
  T* const skipped = moved + places + 2;
  moved[places] = skipped[places] = skipped[places + 1] = 0;
  for (Index t = lattice.steps - 1; t > 0; --t) {
    const Index row = t * lattice.stride;
    T* const earlier = gradient + row - lattice.stride;
    const auto share = [&](Index i, auto step, Vec<T> a, Vec<T> b, Vec<T> c) TREADLE_INLINED {
      const Vec<T> top = max(max(a, b), c);
      const Vec<T> staying = exp_weight(a - top);
      const Vec<T> moving = exp_weight(b - top);
      const Vec<T> skipping = exp_weight(c - top);
      const Vec<T> unit = step.load(gradient + row + i) / (staying + moving + skipping);
      step.store(earlier + i, step.load(cotangent + row + i) + unit * staying);
      step.store(moved + i, unit * moving);
      step.store(skipped + i, step.load(lattice.may_skip + i) != 0 ? unit * skipping : Vec<T>{});
    };
    for_each_arrival(sums + row, lattice, scratch, share);
    for_each_vector<T>(places, [&](Index i, auto step) TREADLE_INLINED {
      const Vec<T> passed = step.load(moved + i + 1) + step.load(skipped + i + 2);
      step.store(earlier + i, step.load(earlier + i) + passed);
    });
  }
}

template <class T>
constexpr PathSumKernels<T> table = {forward<T>, backward<T>};

}  // namespace

extern const Precisions<PathSumKernels> path_sums;
const Precisions<PathSumKernels> path_sums = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
