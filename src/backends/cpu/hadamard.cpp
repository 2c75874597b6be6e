#include "ops/signal/hadamard.h"

#include "backends/cpu/backend.h"
#include "kernels/hadamard.h"

namespace treadle::cpu {
namespace {

// Short rows are taken together, to about this many values.
constexpr Index tile_size = 4096;
// Runs shorter than this would leave lanes idle while they are mixed.
constexpr Index shortest_mixed_run = 16;

template <class T>
void hadamard_as(const Hadamard& op, const Call& call) {
  const Index length = call.in().shape.back();
  const Index rows = call.in().size / length;
  const Index run = length / op.order;
  const Index tile_rows = std::max<Index>(1, tile_size / length);
  const Reader in = reader(call.in());
  const Writer out = writer(call.out());
  const kernels::HadamardKernels<T>& kernels = kernels::hadamard_kernels().of<T>();
  const kernels::CopyKernels& copy = *kernels::active().copy;
  T matrix[kernels::largest_hadamard_order * kernels::largest_hadamard_order];
  for (int i = 0; op.order > 1 && i < op.order * op.order; ++i) {
    matrix[i] = static_cast<T>(op.sign(i / op.order, i % op.order));
  }

  const auto mix = [&](T* x, Index height) {
    if (run >= shortest_mixed_run) {
      for (Index row = 0; row < height; ++row) kernels.mix(x + row * length, matrix, op.order, run);
      return;
    }
    Scratch scratch;
    T* columns = scratch.take<T>(height * length);
    copy.transposed(columns, height, x, length, length, height, sizeof(T));
    kernels.mix(columns, matrix, op.order, run * height);
    copy.transposed(x, length, columns, height, height, length, sizeof(T));
  };
  parallel_ranges(rows, (4 + op.order / 2) * length, [&](Index begin, Index end) {
    Scratch scratch;
    T* buffer = scratch.take<T>(tile_rows * length);
    for (Index row = begin; row < end; row += tile_rows) {
      const Index height = std::min(tile_rows, end - row);
      const Index start = row * length;
      T* results = out.target(start, buffer);
      kernels.sylvester(results, in.lanes(start, height * length, buffer), height * length, run,
                        static_cast<T>(op.scale));
      if (op.order > 1) mix(results, height);
      out.write(start, height * length, results);
    }
  });
}

void hadamard(const Hadamard& op, const Call& call) {
  visit_precision(call.in().dtype, [&]<class T>(T) { hadamard_as<T>(op, call); });
}

}  // namespace

void add_hadamard(Routines& routines) { routines.add<Hadamard, hadamard>(); }

}  // namespace treadle::cpu
