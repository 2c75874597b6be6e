#include "ops/math/special.h"

#include "backends/cpu/backend.h"
#include "kernels/special.h"

namespace treadle::cpu {
namespace {

using special::Special;

template <class T>
auto kernel_for(Special fn) {
  const kernels::SpecialKernels<T>& loops = kernels::special_kernels().of<T>();
  if (fn == Special::erfc) return loops.erfc;
  return fn == Special::lgamma ? loops.lgamma : loops.digamma;
}

void special_function(const special::SpecialFunction& op, const Call& call) {
  constexpr Index tile = 1024;
  constexpr Index cost = 16;
  const Reader in = reader(call.in());
  const Writer out = writer(call.out());
  visit_precision(call.out().dtype, [&]<class T>(T) {
    const auto kernel = kernel_for<T>(op.which.fn);
    parallel_ranges(call.out().size, cost, [&](Index begin, Index end) {
      T buffer[tile];
      for (Index start = begin; start < end; start += tile) {
        const Index count = std::min(tile, end - start);
        T* values = out.target(start, buffer);
        kernel(values, in.lanes(start, count, buffer), count);
        out.write(start, count, values);
      }
    });
  });
}

}  // namespace

void add_special(Routines& routines) {
  routines.add<special::SpecialFunction, special_function>(Routines::Reads::row_by_row);
}

}  // namespace treadle::cpu
