#include "ops/nn/gated_delta.h"

#include "ops/shape/slicing.h"
#include "treadle/fast.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

const Builder gated_delta_builder("gated_delta", [](const Ingredients& in) -> Arrays {
  const OptionalArray mask = in.inputs().size() > 6 ? OptionalArray(in.input(6)) : std::nullopt;
  const auto [output, state] = fast::gated_delta_update(
      in.input(0), in.input(1), in.input(2), in.input(3), in.input(4), in.input(5), mask);
  return {output, state};
});

}  // namespace

Arrays GatedDelta::decompose(const Inputs& inputs) const {
  // Each input as one array for each position, with axes that broadcast against the state.
  const auto steps = [](const Array& a, const AxisSet& added) {
    return unstack(expand_dims(a, added), 1);
  };
  const Index sharing = inputs[2].shape(2) / inputs[0].shape(2);
  const Arrays queries = steps(repeat(inputs[0], sharing, 2), 3);
  const Arrays keys = steps(repeat(inputs[1], sharing, 2), 3);
  const Arrays values = steps(inputs[2], 4);
  const Arrays decays = steps(inputs[3], inputs[3].ndim() == 4 ? AxisSet(3) : AxisSet{3, 4});
  const Arrays rates = steps(inputs[4], {3, 4});
  const bool is_masked = inputs.size() > 6;
  const Arrays masks = is_masked ? steps(inputs[6], {2, 3, 4}) : Arrays();

  Array state = inputs[5];
  Arrays outputs;
  for (std::size_t t = 0; t < values.size(); ++t) {
    Array next = state * decays[t];
    next = next + keys[t] * (rates[t] * (values[t] - sum(next * keys[t], -1, true)));
    const Array output = sum(next * queries[t], -1, true);
    state = is_masked ? where(masks[t], next, state) : next;
    outputs.push_back(squeeze(is_masked ? where(masks[t], output, 0) : output, -1));
  }
  return {stack(outputs, 1), state};
}

std::pair<Array, Array> fast::gated_delta_update(const Array& q, const Array& k, const Array& v,
                                                 const Array& gamma, const Array& beta,
                                                 const OptionalArray& initial_state,
                                                 const OptionalArray& mask, Stream s) {
  const char* op = "gated_delta_update";
  require(q.ndim() == 4 && v.ndim() == 4 && k.shape() == q.shape() &&
              part(v.shape(), 0, 2) == part(q.shape(), 0, 2) && q.shape(2) > 0 &&
              v.shape(2) % q.shape(2) == 0,
          op,
          "q and k must have one shape (batch, length, heads, features), and v a multiple of their "
          "heads, got q {}, k {} and v {}",
          q.shape(), k.shape(), v.shape());
  const Shape per_head = part(v.shape(), 0, 3);
  const Shape state_shape{v.shape(0), v.shape(2), v.shape(3), k.shape(3)};
  const auto require_shape = [&](const char* what, const Array& a, const Shape& shape) {
    require(a.shape() == shape, op, "{} must have shape {}, got {}", what, shape, a.shape());
  };
  require_shape("gamma", gamma, gamma.ndim() == 4 ? join(per_head, {k.shape(3)}) : per_head);
  require_shape("beta", beta, per_head);
  if (initial_state) require_shape("the state", *initial_state, state_shape);
  if (mask) require_shape("the mask", *mask, part(per_head, 0, 2));
  const Dtype dtype = promote_types(q.dtype(), promote_types(k.dtype(), v.dtype()));
  require(is_floating(dtype), op, "the inputs must be floating, got {}", dtype);

  const StreamScope scope(s);
  const Dtype wide = lane_dtype(dtype);
  const Array state = initial_state ? astype(*initial_state, wide) : zeros(state_shape, wide);
  if (v.size() == 0 || state.size() == 0) return {zeros(v.shape(), dtype), state};
  Inputs inputs;
  for (const Array& a : {q, k, v, gamma, beta, state}) inputs.push_back(astype(a, wide));
  if (mask) inputs.push_back(astype(*mask, Dtype::bool_));
  const PrimitivePtr rule = shared_primitive<GatedDelta>();
  const Spec specs[] = {{v.shape(), wide}, {state_shape, wide}};
  const Arrays results = Stream().resolved().device().type == DeviceType::cpu
                             ? make_arrays(specs, rule, std::move(inputs), {})
                             : rule->decompose(inputs);
  return {astype(results[0], dtype), results[1]};
}

}  // namespace treadle
