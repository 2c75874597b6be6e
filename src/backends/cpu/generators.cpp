// Primitives that make their values from a position or a seed.

#include "backends/cpu/backend.h"
#include "ops/math/creation.h"
#include "ops/random/random.h"

namespace treadle::cpu {
namespace {

template <class T>
void fill_range(Node& out, T first, T step, Dtype computed) {
  constexpr Index tile = 512;
  const Writer output = writer(out);
  const kernels::Loop cast = kernels::active().elementwise->cast(out.dtype, computed);
  parallel_ranges(out.size, 4, [&](Index begin, Index end) {
    T values[tile];
    T lanes[tile];
    for (Index start = begin; start < end; start += tile) {
      const Index count = std::min(tile, end - start);
      for (Index i = 0; i < count; ++i) values[i] = first + static_cast<T>(start + i) * step;
      cast(lanes, values, nullptr, nullptr, count);
      output.write(start, count, lanes);
    }
  });
}

void arange(const Arange& op, const Call& call) {
  if (op.start.kind() <= Scalar::Kind::integer && op.step.kind() <= Scalar::Kind::integer) {
    return fill_range(call.out(), op.start.bits(), op.step.bits(), Dtype::int64);
  }
  fill_range(call.out(), op.start.real(), op.step.real(), Dtype::float64);
}

void random_bits(const RandomBits& /*op*/, const Call& call) {
  Node& out = call.out();
  allocate(out);
  const Reader keys = reader(call.in());
  const Index streams = call.in().size / 2;
  const Index total = out.size / streams;
  for (Index i = 0; i < streams; ++i) {
    std::uint32_t buffer[2];
    const std::uint32_t* key = keys.lanes(2 * i, 2, buffer);
    parallel_ranges(ceil_div(total, 2), 32, [&](Index begin, Index end) {
      kernels::active().random->threefry(reinterpret_cast<std::uint32_t*>(out.data) + i * total,
                                         key, total, begin, end);
    });
  }
}

void variate(const Variate& op, const Call& call) {
  Node& out = call.out();
  allocate(out);
  std::vector<Reader> readers;
  for (const Array& input : call.inputs) readers.push_back(reader(node(input)));
  parallel_ranges(out.size, 256, [&](Index begin, Index end) {
    std::array<double, Variate::most_inputs> in{};
    for (Index i = begin; i < end; ++i) {
      for (std::size_t k = 0; k < readers.size(); ++k) in[k] = *readers[k].lanes(i, 1, &in[k]);
      reinterpret_cast<double*>(out.data)[i] = op.value(in);
    }
  });
}

}  // namespace

void add_generators(Routines& routines) {
  routines.add<Arange, arange>();
  routines.add<RandomBits, random_bits>();
  routines.add<Variate, variate>();
}

}  // namespace treadle::cpu
