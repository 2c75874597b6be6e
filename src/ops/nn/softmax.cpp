#include "ops/nn/softmax.h"

#include <cmath>

#include "graph/trace.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/clamping.h"
#include "ops/shape/known_indices.h"
#include "treadle/fast.h"
#include "treadle/ops/indexing.h"

namespace treadle {
namespace {

Array complex_logsumexp(const Array& rows) {
  const Array top = stop_gradient(max(real(rows), -1, true));
  const Array shift = where(isinf(top), 0, top);
  return squeeze(shift, -1) + log(sum(exp(rows - shift), -1));
}

// The derivative of a logsumexp by each term. If it is infinite, the terms that equal it share.
Array shares(const Site& site) {
  const Array x = widened(site.inputs[0]);
  const Array total = stop_gradient(expand_dims(site.output, -1));
  const Array limit = where(x == total, Array(0, x.dtype()), -HUGE_VAL);
  return softmax(where(isinf(total), limit, x), -1);
}

const Builder softmax_builder("softmax", [](const Ingredients& in) -> Arrays {
  return {softmax(in.input(0), -1)};
});

const Builder logsumexp_builder("logsumexp", [](const Ingredients& in) -> Arrays {
  return {logsumexp(in.input(0), -1)};
});

const Builder cross_entropy_builder("cross_entropy", [](const Ingredients& in) -> Arrays {
  return {fast::cross_entropy(in.input(0), in.input(1))};
});

}  // namespace

OptionalArray Softmax::pull_back(const Site& site, const Array& cotangent,
                                 std::size_t /*input*/) const {
  const Array y = is_half(cotangent.dtype()) ? softmax(widened(site.inputs[0]), -1) : site.output;
  return y * (cotangent - sum(y * cotangent, -1, true));
}

// The Jacobian is symmetric.
OptionalArray Softmax::push_forward(const Site& site, const Array& tangent,
                                    std::size_t input) const {
  return pull_back(site, tangent, input);
}

OptionalArray LogSumExp::pull_back(const Site& site, const Array& cotangent,
                                   std::size_t /*input*/) const {
  return expand_dims(cotangent, -1) * shares(site);
}

OptionalArray LogSumExp::push_forward(const Site& site, const Array& tangent,
                                      std::size_t /*input*/) const {
  return sum(tangent * shares(site), -1);
}

std::optional<Partials> CrossEntropy::vjp(const Site& site, const Partials& cotangents,
                                          const Flags& /*wanted*/) const {
  if (Trace::rules_will_apply()) return std::nullopt;
  const Array& logits = site.inputs[0];
  return Partials{
      make_array(logits.shape(), logits.dtype(), shared_primitive<CrossEntropyGradient>(),
                 {logits, site.inputs[1], only(cotangents)}, {}),
      std::nullopt};
}

std::optional<Arrays> CrossEntropy::vmap(const Site& /*site*/, const Inputs& inputs,
                                         const Flags& batched) const {
  const Index size = batch_size(inputs, batched);
  return Arrays{fast::cross_entropy(with_batch(inputs[0], batched[0], size),
                                    with_batch(inputs[1], batched[1], size))};
}

void CrossEntropy::check_known_values(const Inputs& inputs) const {
  check_known_indices("cross_entropy", inputs[1], inputs[0].ndim() - 1, inputs[0].shape(-1));
}

Arrays CrossEntropy::decompose(const Inputs& inputs) const {
  const Array logits = widened(inputs[0]);
  return {logsumexp(logits - take_along_axis(logits, expand_dims(inputs[1], -1), -1), -1)};
}

Array softmax(const Array& a, const AxisSet& axes, Stream s) {
  const StreamScope scope(s);
  const AsRows moved(astype(a, to_inexact(a.dtype())), normalize_axes("softmax", axes, a.ndim()));
  const Array& rows = moved.rows();
  if (is_complex(a.dtype())) return moved.restore(exp(rows - expand_dims(logsumexp(rows, -1), -1)));
  return moved.restore(
      make_array(rows.shape(), rows.dtype(), shared_primitive<Softmax>(), {rows}, {}));
}

Array logsumexp(const Array& a, const AxisSet& axis_set, bool keepdims, Stream s) {
  const StreamScope scope(s);
  const Axes axes = normalize_axes("logsumexp", axis_set, a.ndim());
  const Shape shape = reduced_shape(a.shape(), axes, keepdims);
  const Array rows = AsRows(astype(a, to_inexact(a.dtype())), axes).rows();
  if (rows.size() == 0) return full(shape, -HUGE_VAL, rows.dtype());
  const Array result = is_complex(a.dtype())
                           ? complex_logsumexp(rows)
                           : make_array(part(rows.shape(), 0, -1), rows.dtype(),
                                        shared_primitive<LogSumExp>(), {rows}, {});
  return keepdims ? expand_dims(result, axes) : result;
}

Array fast::cross_entropy(const Array& logits, const Array& targets, Stream s) {
  const char* op = "cross_entropy";
  require(
      logits.ndim() > 0 && part(logits.shape(), 0, -1) == targets.shape(), op,
      "the targets must have the logits' shape without its last axis, got targets {} and logits {}",
      targets.shape(), logits.shape());
  require(!is_complex(logits.dtype()), op, "the logits must be real, got {}", logits.dtype());
  require(is_integer(targets.dtype()), op, "the targets must be integers, got {}", targets.dtype());
  const Dtype dtype = to_inexact(logits.dtype());
  return make_array(targets.shape(), lane_dtype(dtype), shared_primitive<CrossEntropy>(),
                    {astype(logits, dtype, s), indices_to_read(targets, logits.shape(-1), s)}, s);
}

}  // namespace treadle
