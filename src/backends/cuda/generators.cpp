#include <bit>

#include "backends/cuda/backend.h"
#include "ops/math/creation.h"
#include "ops/random/random.h"

namespace treadle::cuda {
namespace {

void arange(const Arange& op, const Call& call) {
  const bool is_integral =
      op.start.kind() <= Scalar::Kind::integer && op.step.kind() <= Scalar::Kind::integer;
  const auto bits = [=](const Scalar& x) {
    return is_integral ? x.bits() : std::bit_cast<Word>(x.real());
  };
  const View out = allocate_on_device(call.out());
  Launch launch;
  launch.run(
      kernel("generators", "arange", {out.dtype, is_integral ? Dtype::int64 : Dtype::float64}),
      threads(out.size()),
      ArangeParameters{launch.writes(out), out.size(), bits(op.start), bits(op.step)});
}

void random_bits(const RandomBits& /*op*/, const Call& call) {
  const View keys = dense(on_device(call.in()));
  const View out = allocate_on_device(call.out());
  const Index streams = keys.size() / 2;
  const Index length = out.size() / streams;
  Launch launch;
  launch.run(kernel("generators", "random_bits"), threads(streams * ceil_div(length, 2)),
             RandomParameters{launch.reads<unsigned>(keys), launch.writes<unsigned>(out), streams,
                              length, divisor(ceil_div(length, 2))});
}

}  // namespace

void add_generators(Routines& routines) {
  routines.add<Arange, arange>();
  routines.add<RandomBits, random_bits>();
}

}  // namespace treadle::cuda
