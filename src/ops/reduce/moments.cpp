#include "ops/reduce/moments.h"

#include "graph/trace.h"
#include "ops/reduce/reduce.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

Array moments_of(const Array& x) {
  require(x.ndim() == 3 && x.shape(1) > 0 && is_floating(x.dtype()), "moments",
          "needs floating values of (count, length, width), got {} of shape {}", x.dtype(),
          x.shape());
  return make_array({x.shape(0), 2, x.shape(2)}, lane_dtype(x.dtype()), shared_primitive<Moments>(),
                    {x}, {});
}

Array deviations_at(const Site& site) {
  return widened(site.inputs[0]) - split(site.output, 2, 1)[0];
}

const Builder moments_builder("moments", [](const Ingredients& in) -> Arrays {
  return {moments_of(in.input(0))};
});

}  // namespace

std::optional<std::pair<Array, Array>> moments_in_one_pass(const Array& x,
                                                           const AxisSet& axis_set) {
  const Axes axes = normalize_axes("mean", axis_set, x.ndim());
  if (axes.empty() || x.size() == 0 || !is_floating(x.dtype()) || Trace::is_shapeless() ||
      Stream().resolved().device().type != DeviceType::cpu)
    return std::nullopt;
  const auto [first, last] = std::ranges::minmax(axes);
  const Index length = element_count(permuted(x.shape(), axes));
  const Index width = element_count(part(x.shape(), last + 1));
  const bool fills_vectors = width == 1 ? length >= 256 : width >= 8 && length >= 32;
  if (last - first + 1 != std::ssize(axes) || !fills_vectors) return std::nullopt;
  const Arrays both = split(moments_of(reshape(x, {-1, length, width})), 2, 1);
  const Shape shape = reduced_shape(x.shape(), axes, true);
  return std::pair(reshape(both[0], shape), reshape(both[1], shape));
}

OptionalArray Moments::pull_back(const Site& site, const Array& cotangent,
                                 std::size_t /*input*/) const {
  const Arrays shares = split(cotangent / site.inputs[0].shape(1), 2, 1);
  return shares[0] + deviations_at(site) * (2 * shares[1]);
}

OptionalArray Moments::push_forward(const Site& site, const Array& tangent,
                                    std::size_t /*input*/) const {
  const Array change = widened(tangent);
  return concatenate({mean(change, 1, true), 2 * mean(deviations_at(site) * change, 1, true)}, 1);
}

std::optional<Arrays> Moments::vmap(const Site& /*site*/, const Inputs& inputs,
                                    const Flags& /*batched*/) const {
  const Array& x = inputs[0];
  return Arrays{unflatten(moments_of(flatten(x, 0, 1)), 0, part(x.shape(), 0, 2))};
}

}  // namespace treadle
