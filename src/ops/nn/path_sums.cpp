#include "ops/nn/path_sums.h"

#include "treadle/ops.h"

namespace treadle {
namespace {

// The ways into each place: by staying, by moving on, and by skipping.
Arrays arrivals(const Array& sums, const Array& may_skip) {
  return {sums, shifted_rows(sums, 1, impossible),
          where(may_skip != 0, shifted_rows(sums, 2, impossible), impossible)};
}

Array total_of(const Arrays& ways) { return logaddexp(logaddexp(ways[0], ways[1]), ways[2]); }

// `inputs` start with an array for each step, `may_skip` and `durations`.
Array over_steps(PrimitivePtr rule, Inputs inputs, Index added_steps) {
  Shape shape = inputs[0].shape();
  const Dtype dtype = inputs[0].dtype();
  require(shape.size() == 3 && shape[0] + added_steps >= 0 && is_floating(dtype) &&
              !is_half(dtype) && inputs[1].shape() == part(shape, 1) &&
              inputs[2].shape() == Shape{shape[1], 1},
          "ctc_loss", "{} steps of shape {} do not match skips of shape {} and lengths of shape {}",
          dtype, shape, inputs[1].shape(), inputs[2].shape());
  inputs[1] = astype(inputs[1], dtype);
  inputs[2] = astype(inputs[2], Dtype::int64);
  shape[0] += added_steps;
  if (Stream().resolved().device().type != DeviceType::cpu) return rule->decompose(inputs)[0];
  return make_array(shape, dtype, std::move(rule), std::move(inputs), {});
}

Array path_sums_gradient(const Array& sums, const Array& may_skip, const Array& durations,
                         const Array& cotangent) {
  const Array spread = broadcast_to(astype(cotangent, sums.dtype()), sums.shape());
  return over_steps(shared_primitive<PathSumsGradient>(), {sums, may_skip, durations, spread}, -1);
}

const Builder path_sums_builder("path_sums", [](const Ingredients& in) -> Arrays {
  return {path_sums(in.input(0), in.input(1), in.input(2))};
});
const Builder gradient_builder("path_sums_gradient", [](const Ingredients& in) -> Arrays {
  return {path_sums_gradient(in.input(0), in.input(1), in.input(2), in.input(3))};
});

}  // namespace

Array shifted_rows(const Array& rows, Index places, Operand filler) {
  const Index back = std::max<Index>(-places, 0);
  const Array padded = pad(rows, {{0, 0}, {places + back, back}}, "constant", filler);
  return slice(padded, {0, back}, {rows.shape(0), back + rows.shape(1)});
}

Array path_sums(const Array& emissions, const Array& may_skip, const Array& durations) {
  return over_steps(shared_primitive<PathSums>(), {emissions, may_skip, durations}, 1);
}

Arrays PathSums::decompose(const Inputs& inputs) const {
  const Array& may_skip = inputs[1];
  const Array nowhere = full(may_skip.shape(), impossible, may_skip.dtype());
  Arrays sums{where(positions(may_skip.shape(1), 1, 2) == 0, 0, nowhere)};
  for (Index step = 0; step < inputs[0].shape(0); ++step) {
    const Array last = sums.back();
    const Array next = total_of(arrivals(last, may_skip)) + subscript(inputs[0], {step});
    sums.push_back(where(step < inputs[2], next, last));
  }
  return {stack(sums)};
}

std::optional<Partials> PathSums::vjp(const Site& site, const Partials& cotangents,
                                      const Flags& /*wanted*/) const {
  const Inputs& in = site.inputs;
  return Partials{path_sums_gradient(site.output, in[1], in[2], only(cotangents)), std::nullopt,
                  std::nullopt};
}

Arrays PathSumsGradient::decompose(const Inputs& inputs) const {
  const Array& may_skip = inputs[1];
  const Index steps = inputs[0].shape(0) - 1;
  if (steps == 0) return {zeros(join({0}, may_skip.shape()), may_skip.dtype())};
  Array later = subscript(inputs[3], {steps});
  Arrays gradients;
  for (Index step = steps; step-- > 0;) {
    const Array is_running = step < inputs[2];
    gradients.push_back(where(is_running, later, 0));
    const Array ways = stack(arrivals(subscript(inputs[0], {step}), may_skip));
    const Arrays shares = unstack(softmax(ways, 0) * later);
    const Array passed = shares[0] + shifted_rows(shares[1], -1, 0) +
                         shifted_rows(where(may_skip != 0, shares[2], 0), -2, 0);
    later = subscript(inputs[3], {step}) + where(is_running, passed, later);
  }
  std::ranges::reverse(gradients);
  return {stack(gradients)};
}

}  // namespace treadle
