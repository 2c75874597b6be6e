#include "ops/nn/rope.h"

#include "ops/shape/slicing.h"
#include "treadle/fast.h"

namespace treadle {
namespace {

// The rotated features, with an axis of two for the members of each pair: last but one.
Array as_pairs(const Rope& rope, const Array& x) {
  const Array rotated = slice_axis(x, -1, {.stop = rope.dims});
  if (!rope.traditional) return unflatten(rotated, -1, {2, rope.dims / 2});
  return swapaxes(unflatten(rotated, -1, {rope.dims / 2, 2}), -1, -2);
}

// The derivative of `as_pairs(result)` by each pair's entry of freqs.
Array slope_by_freqs(const Rope& rope, const Site& site) {
  const Array pairs = as_pairs(rope, site.output);
  const Array quarter_turned = flip(pairs, -2) * Array::from<float>({-1, 1}, Shape{2, 1});
  Shape per_batch(pairs.ndim(), 1);
  per_batch[0] = site.inputs[1].size();
  const Array position = reshape(site.inputs[1], per_batch) + positions(pairs.shape(-3), 0, 3);
  return quarter_turned * (position * (-rope.scale / square(site.inputs[2])));
}

const Builder rope_builder("rope", [](const Ingredients& in) -> Arrays {
  const OptionalArray freqs = in.optional_input(2);
  return {fast::rope(in.input(0), in.integer(0), in.flag(1),
                     freqs ? std::nullopt : std::optional(in.real(2)), in.real(3), in.input(1),
                     freqs)};
});

}  // namespace

OptionalArray Rope::pull_back(const Site& site, const Array& cotangent, std::size_t input) const {
  if (input == 1) return std::nullopt;
  if (input == 2) return as_pairs(*this, cotangent) * slope_by_freqs(*this, site);
  Inputs inputs = site.inputs;
  inputs[0] = cotangent;
  return make_array(cotangent.shape(), cotangent.dtype(),
                    primitive<Rope>(dims, traditional, base, -scale), std::move(inputs), {});
}

OptionalArray Rope::push_forward(const Site& site, const Array& tangent, std::size_t input) const {
  if (input < 2) return Differentiable::push_forward(site, tangent, input);
  const Array pairs = tangent * slope_by_freqs(*this, site);
  return subscript_update(zeros_like(site.output), {Ellipsis{}, Range{.stop = dims}},
                          flatten(traditional ? swapaxes(pairs, -1, -2) : pairs, -2, -1));
}

// The batch goes second, since the offsets belong to the first axis.
std::optional<Arrays> Rope::vmap(const Site& site, const Inputs& inputs,
                                 const Flags& batched) const {
  if (batched[1] || (batched.size() > 2 && batched[2])) return std::nullopt;
  Inputs moved = inputs;
  moved[0] = swapaxes(inputs[0], 0, 1);
  const Shape shape = moved[0].shape();
  return Arrays{
      swapaxes(make_array(shape, site.output.dtype(), site.primitive, std::move(moved), {}), 0, 1)};
}

Array fast::rope(const Array& x, int dims, bool traditional, std::optional<double> base,
                 double scale, Operand offset, const OptionalArray& freqs, Stream s) {
  const char* op = "rope";
  require(x.ndim() >= 3, op, "the input must have at least three axes, got shape {}", x.shape());
  require(is_floating(x.dtype()), op, "the input must be floating, got {}", x.dtype());
  require(dims > 0 && dims % 2 == 0 && dims <= x.shape(-1), op,
          "dims must be positive, even and at most the last axis of shape {}, got {}", x.shape(),
          dims);
  require(base.has_value() != freqs.has_value(), op, "exactly one of base and freqs must be given");
  const Dtype offset_dtype =
      offset.array() != nullptr ? offset.array()->dtype() : offset.number().default_dtype();
  require(is_integer(offset_dtype), op, "the offset must be an integer, got {}", offset_dtype);
  Inputs inputs{x, as_array(op, offset, Dtype::int64, s)};
  require(inputs[1].ndim() <= 1 && (inputs[1].size() == 1 || inputs[1].size() == x.shape(0)), op,
          "there must be one offset, or one for each batch entry of shape {}, got shape {}",
          x.shape(), inputs[1].shape());
  if (freqs) {
    require(freqs->shape() == Shape{dims / 2}, op, "freqs must have shape ({},), got {}", dims / 2,
            freqs->shape());
    inputs.push_back(astype(*freqs, Dtype::float64, s));
  }
  return make_array(x.shape(), x.dtype(),
                    primitive<Rope>(dims, traditional, base.value_or(1), scale), std::move(inputs),
                    s);
}

}  // namespace treadle
