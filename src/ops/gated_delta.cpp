#include "ops/slicing.h"
#include "treadle/fast.h"
#include "treadle/ops/reduce.h"

namespace treadle {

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

  // Each input as one array for each position, with axes that broadcast against the state.
  const StreamScope scope(s);
  const Dtype wide = lane_dtype(dtype);
  const auto steps = [&](const Array& a, const AxisSet& added) {
    return unstack(expand_dims(astype(a, wide), added), 1);
  };
  const Index sharing = v.shape(2) / q.shape(2);
  const Arrays queries = steps(repeat(q, sharing, 2), 3);
  const Arrays keys = steps(repeat(k, sharing, 2), 3);
  const Arrays values = steps(v, 4);
  const Arrays decays = steps(gamma, gamma.ndim() == 4 ? AxisSet(3) : AxisSet{3, 4});
  const Arrays rates = steps(beta, {3, 4});
  const Arrays masks = mask ? steps(*mask, {2, 3, 4}) : Arrays();

  Array state = initial_state ? astype(*initial_state, wide) : zeros(state_shape, wide);
  Arrays outputs;
  for (std::size_t t = 0; t < values.size(); ++t) {
    Array next = state * decays[t];
    next = next + keys[t] * (rates[t] * (values[t] - sum(next * keys[t], -1, true)));
    const Array output = sum(next * queries[t], -1, true);
    state = mask ? where(masks[t], next, state) : next;
    outputs.push_back(squeeze(mask ? where(masks[t], output, 0) : output, -1));
  }
  return {outputs.empty() ? zeros(v.shape(), dtype) : astype(stack(outputs, 1), dtype), state};
}

}  // namespace treadle
