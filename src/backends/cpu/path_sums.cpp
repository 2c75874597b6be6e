// A thread takes an example through all of its steps.

#include "ops/nn/path_sums.h"

#include "backends/cpu/images.h"

namespace treadle::cpu {
namespace {

// Calls `f(start, lattice, scratch)` for each example, which has at most `steps`.
template <class T, class F>
void for_each_example(const Call& call, Index steps, const F& f) {
  const Index examples = call.in(1).shape[0];
  const Index places = call.in(1).shape[1];
  Scratch shared;
  const T* may_skip = row_major<T>(call.in(1), shared);
  const auto* durations = row_major<Index>(call.in(2), shared);
  // Neighbours share lines of cache, and so are kept on one thread.
  parallel_ranges(examples, 24 * (steps + 1) * places, [&](Index begin, Index end) {
    Scratch scratch;
    T* rows = scratch.take<T>(3 * (places + 2));
    for (Index i = begin; i < end; ++i) {
      const Index duration = std::clamp<Index>(durations[i], 0, steps);
      f(i * places, {duration, places, examples * places, may_skip + i * places}, rows);
    }
  });
}

template <class T>
void sum_paths_as(const Call& call) {
  const Index steps = call.in().shape[0];
  Scratch scratch;
  const T* emissions = row_major<T>(call.in(), scratch);
  const auto run = [&](Index start, const kernels::Lattice<T>& lattice, T* rows) {
    T* sums = reinterpret_cast<T*>(call.out().data) + start;
    std::fill_n(sums, lattice.places, static_cast<T>(impossible));
    sums[0] = 0;
    kernels::path_sum_kernels().of<T>().forward(sums, emissions + start, lattice, rows);
    for (Index t = lattice.steps; t < steps; ++t)
      std::copy_n(sums + t * lattice.stride, lattice.places, sums + (t + 1) * lattice.stride);
  };
  for_each_example<T>(call, steps, run);
}

template <class T>
void gradient_as(const Call& call) {
  const Index steps = call.out().shape[0];
  Scratch scratch;
  const T* sums = row_major<T>(call.in(0), scratch);
  const T* cotangent = row_major<T>(call.in(3), scratch);
  const auto run = [&](Index start, const kernels::Lattice<T>& lattice, T* rows) {
    T* gradient = reinterpret_cast<T*>(call.out().data) + start;
    for (Index t = std::max<Index>(lattice.steps - 1, 0); t < steps; ++t)
      std::fill_n(gradient + t * lattice.stride, lattice.places, 0);
    if (lattice.steps == 0) return;
    // The sums after the example's end are copies of its last.
    T* last = gradient + (lattice.steps - 1) * lattice.stride;
    for (Index t = steps; t >= lattice.steps; --t) {
      for (Index i = 0; i < lattice.places; ++i)
        last[i] += cotangent[start + t * lattice.stride + i];
    }
    kernels::path_sum_kernels().of<T>().backward(gradient, sums + start, cotangent + start, lattice,
                                                 rows);
  };
  for_each_example<T>(call, steps, run);
}

void sum_paths(const PathSums& /*op*/, const Call& call) {
  allocate(call.out());
  visit_precision(call.out().dtype, [&]<class T>(T) { sum_paths_as<T>(call); });
}

void gradient(const PathSumsGradient& /*op*/, const Call& call) {
  allocate(call.out());
  visit_precision(call.out().dtype, [&]<class T>(T) { gradient_as<T>(call); });
}

}  // namespace

void add_path_sums(Routines& routines) {
  routines.add<PathSums, sum_paths>();
  routines.add<PathSumsGradient, gradient>();
}

}  // namespace treadle::cpu
