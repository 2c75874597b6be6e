// The length is cut into parts by the shape alone, and their moments are merged in order.

#include "ops/reduce/moments.h"

#include "backends/cpu/backend.h"
#include "kernels/moments.h"

namespace treadle::cpu {
namespace {

template <class T>
void moments_as(const Call& call) {
  constexpr Index least_part = 16384;  // In elements.
  constexpr Index wanted_tasks = 64;
  const Index count = call.in().shape[0];
  const Index length = call.in().shape[1];
  const Index width = call.in().shape[2];
  const Index block = width == 1 ? 2048 : width <= 64 ? 64 : 32;
  const Index share = round_up(
      std::max(ceil_div(least_part, width), ceil_div(length, ceil_div(wanted_tasks, count))),
      block);
  const Index parts = ceil_div(length, share);
  const Reader in = reader(call.in());
  const kernels::MomentKernels<T>& loops = kernels::moment_kernels().of<T>();
  Scratch shared;
  auto* sums = shared.take<double>(count * parts * 2 * width);

  parallel_ranges(count * parts, 2 * std::min(share, length) * width, [&](Index begin, Index end) {
    Scratch scratch;
    T* buffer = scratch.take<T>(block * width);
    auto* own = scratch.take<double>(2 * width);
    for (Index i = begin; i < end; ++i) {
      std::fill_n(own, 2 * width, 0);
      kernels::RunningMoments moments{own, own + width, 0};
      const Index first = i / parts * length + i % parts * share;
      const Index rows = std::min(share, length - i % parts * share);
      while (moments.count < rows) {
        const Index height = std::min(block, rows - moments.count);
        const T* x = in.lanes((first + moments.count) * width, height * width, buffer);
        width == 1 ? loops.of_run(moments, x, height) : loops.of_columns(moments, x, height, width);
        moments.count += height;
      }
      std::copy_n(own, 2 * width, sums + i * 2 * width);
    }
  });

  parallel_each(count, 8 * parts * width, [&](Index i) {
    double* first = sums + i * parts * 2 * width;
    for (Index part = 1; part < parts; ++part) {
      const kernels::RunningMoments before{first, first + width, part * share};
      const double* added = first + part * 2 * width;
      for (Index j = 0; j < width; ++j)
        before.merge(j, added[j], added[width + j], std::min(share, length - before.count));
    }
    T* out = reinterpret_cast<T*>(call.out().data) + i * 2 * width;
    for (Index j = 0; j < width; ++j) {
      out[j] = static_cast<T>(first[j]);
      out[width + j] = static_cast<T>(first[width + j] / static_cast<double>(length));
    }
  });
}

void moments(const Moments& /*op*/, const Call& call) {
  allocate(call.out());
  visit_precision(call.out().dtype, [&]<class T>(T) { moments_as<T>(call); });
}

}  // namespace

void add_moments(Routines& routines) {
  routines.add<Moments, moments>(Routines::Reads::row_by_row);
}

}  // namespace treadle::cpu
