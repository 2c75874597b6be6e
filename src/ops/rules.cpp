#include "ops/rules.h"

#include <algorithm>

#include "graph/trace.h"
#include "treadle/ops/reduce.h"

namespace treadle {

OptionalArray Differentiable::push_forward(const Site& site, const Array& tangent,
                                           std::size_t input) const {
  return input == 0 ? OptionalArray(site.with(0, tangent)) : std::nullopt;
}

std::optional<Partials> Differentiable::vjp(const Site& site, const Partials& cotangents,
                                            const Flags& wanted) const {
  Partials partials(wanted.size(), std::nullopt);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) partials[i] = pull_back(site, only(cotangents), i);
  }
  return partials;
}

std::optional<Partials> Differentiable::jvp(const Site& site, const Partials& tangents) const {
  OptionalArray total;
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    const OptionalArray& tangent = tangents[i];
    const OptionalArray term = tangent ? push_forward(site, *tangent, i) : std::nullopt;
    if (term) total = total ? *total + *term : *term;
  }
  return Partials{total};
}

bool Composed::evaluate_directly(const Call& call) const {
  const Node& value = node(call.inputs.back());
  share(call.out(), value, value.strides);
  return true;
}

Array compose(PrimitivePtr rules, Inputs arguments,
              const std::function<Array(const Inputs&)>& formula) {
  const auto is_traced_elsewhere = [](const Array& a) { return Trace::is_foreign(node(a)); };
  if (!Trace::rules_will_apply() && std::ranges::none_of(arguments, is_traced_elsewhere))
    return formula(arguments);
  Inputs constants;
  for (const Array& argument : arguments) constants.push_back(stop_gradient(argument));
  const Array value = formula(constants);
  arguments.push_back(value);
  return make_array(value.shape(), value.dtype(), std::move(rules), std::move(arguments), {});
}

const Array& only(const Partials& partials) {
  const OptionalArray& first = partials[0];
  if (!first) fail<std::logic_error>("vjp", "a rule was called with no cotangent");
  return *first;
}

Array sum_to(const Array& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const Array full = broadcast_to(x, broadcast_shapes(x.shape(), shape));
  const int added = full.ndim() - static_cast<int>(shape.size());
  Axes axes;
  for (int axis = 0; axis < full.ndim(); ++axis) {
    if (axis < added || shape[axis - added] != full.shape(axis)) axes.push_back(axis);
  }
  return axes.empty() ? full : reshape(sum(full, axes, true), shape);
}

Index batch_size(const Inputs& inputs, const Flags& batched) {
  return inputs[std::ranges::find(batched, true) - batched.begin()].shape(0);
}

Array with_batch(const Array& x, bool is_batched, Index size) {
  return is_batched ? x : broadcast_to(x, join({size}, x.shape()));
}

Array align_batch(const Array& x, bool is_batched, int ndim) {
  if (!is_batched || x.ndim() > ndim) return x;
  return expand_dims(x, past_batch(other_axes({}, ndim + 1 - x.ndim())));
}

Arrays reapply_batched(const Site& site, Inputs inputs, Index size) {
  return {make_array(join({size}, site.output.shape()), site.output.dtype(), site.primitive,
                     std::move(inputs), {})};
}

std::optional<Arrays> vmap_leading(const Site& site, const Inputs& inputs, const Flags& batched) {
  if (std::count(batched.begin() + 1, batched.end(), true) > 0) return std::nullopt;
  return reapply_batched(site, inputs, inputs[0].shape(0));
}

Axes past_batch(const Axes& axes) {
  Axes moved = axes;
  for (int& axis : moved) ++axis;
  return moved;
}

Array as_array(const char* op, const Operand& value, Dtype dtype, Stream s) {
  if (value.array() != nullptr) return astype(*value.array(), dtype, s);
  require(value.number().fits(dtype), op, "{} does not fit in {}", value.number(), dtype);
  return Array(value.number(), dtype);
}

void require_indices(const char* op, const Array& indices) {
  require(is_integer(indices.dtype()), op, "indices must be integers, got {}", indices.dtype());
}

Array positions(Index length, int axis, int ndim) {
  Shape shape(ndim, 1);
  shape[axis] = length;
  return reshape(arange(0, length, 1, Dtype::int64), shape);
}

}  // namespace treadle
