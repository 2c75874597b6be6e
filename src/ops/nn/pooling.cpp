#include "ops/nn/pooling.h"

#include <cmath>

#include "graph/trace.h"
#include "ops/nn/convolution.h"
#include "treadle/ops/creation.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

Scalar lowest(Dtype dtype) {
  if (dtype == Dtype::bool_) return false;
  return is_integer(dtype) ? Scalar(iinfo(dtype).min) : Scalar(-HUGE_VAL);
}

// Pooling as a reduction over a view of the windows.
Array reduce_windows(const Array& x, bool takes_maximum, const PoolShape& pool) {
  const Shape shape = pool.result_for("pool", x.shape());
  const Scalar filler = takes_maximum ? lowest(x.dtype()) : Scalar(0);
  if (x.size() == 0 || element_count(shape) == 0) return full(shape, filler, x.dtype());
  std::vector<std::pair<Index, Index>> widths(x.ndim());
  for (std::size_t i = 0; i < pool.window.size(); ++i)
    widths[i + 1] = {pool.padding[i], pool.padding_after[i]};
  const Array padded = pad(x, widths, "constant", filler);
  const Strides steps = row_major_strides(padded.shape());
  Strides strides = steps;
  Axes axes;
  for (std::size_t i = 0; i < pool.window.size(); ++i) {
    if (shape[i + 1] > 1) strides[i + 1] *= pool.stride[i];
    axes.push_back(static_cast<int>(strides.size()));
    strides.push_back(steps[i + 1] * pool.dilation[i]);
  }
  const Array windows = as_strided(padded, join(shape, pool.window), strides);
  if (takes_maximum && pool.first_wins) {
    const Array taps = flatten(windows, x.ndim());
    return squeeze(take_along_axis(taps, argmax(taps, -1, /*keepdims=*/true)), -1);
  }
  return takes_maximum ? max(windows, axes) : mean(windows, axes);
}

Array pool(const char* op, bool takes_maximum, const Array& x, PoolShape form) {
  Shape shape = form.result_for(op, x.shape());
  const bool has_kernel =
      !form.is_dilated() || Stream().resolved().device().type == DeviceType::cpu;
  if (!is_floating(x.dtype()) || !has_kernel) return reduce_windows(x, takes_maximum, form);
  return make_array(std::move(shape), x.dtype(), primitive<Pool>(takes_maximum, std::move(form)),
                    {x}, {});
}

const Builder max_pool_builder("max_pool", [](const Ingredients& in) -> Arrays {
  return {max_pool(in.input(0), in.shape(0), {in.shape(1), in.shape(2)})};
});

const Builder first_max_pool_builder("first_max_pool", [](const Ingredients& in) -> Arrays {
  return {max_pool(in.input(0), in.shape(0),
                   {.stride = in.shape(1), .padding = in.shape(2), .first_wins = true})};
});

const Builder avg_pool_builder("avg_pool", [](const Ingredients& in) -> Arrays {
  return {avg_pool(in.input(0), in.shape(0), {in.shape(1), in.shape(2)})};
});

const Builder pool_builder("pool", [](const Ingredients& in) -> Arrays {
  const PoolOptions options{in.shape(1), in.shape(2), in.shape(3), in.shape(4), in.flag(5)};
  return {(in.flag(6) ? max_pool : avg_pool)(in.input(0), in.shape(0), options, {})};
});

}  // namespace

PoolShape::PoolShape(const char* op, const Shape& input, const Shape& lengths,
                     const PoolOptions& given)
    : PoolOptions(given) {
  const int rank = static_cast<int>(lengths.size());
  require(rank >= 1 && rank <= 3, op, "the window must have one to three axes, got {}", lengths);
  require(std::ssize(input) == rank + 2, op,
          "the input must be (batch, spatial..., channels) with a spatial axis for each of the "
          "window's, got shape {} and window {}",
          input, lengths);
  window = for_each_spatial_axis(op, "window", lengths, rank, 1);
  stride = for_each_spatial_axis(op, "stride", stride.empty() ? window : stride, rank, 1);
  padding = for_each_spatial_axis(op, "padding", padding, rank, 0);
  if (padding_after.empty()) padding_after = padding;
  padding_after = for_each_spatial_axis(op, "padding", padding_after, rank, 0);
  dilation = for_each_spatial_axis(op, "dilation", dilation, rank, 1);
  for (int i = 0; i < rank; ++i) {
    if (window[i] == 1) dilation[i] = 1;  // Any would fit, and its step could overflow.
  }
}

Shape PoolShape::result_for(const char* op, const Shape& input) const {
  Shape shape = input;
  Shape padded = input;
  for (std::size_t i = 0; i < window.size(); ++i) {
    require(!__builtin_add_overflow(input[i + 1], padding[i] + padding_after[i], &padded[i + 1]),
            op, "the padding {} is too large for an input of shape {}", padding, input);
    const Index spare = padded[i + 1] - checked_count(op, {window[i] - 1, dilation[i]}) - 1;
    require(spare >= -stride[i], op,
            "the window must fit in the padded input, got window {}, dilation {} and padding {} "
            "for shape {}",
            window, dilation, padding, input);
    shape[i + 1] = spare < 0 ? 0 : spare / stride[i] + 1;
  }
  checked_count(op, padded);
  checked_count(op, window);
  return shape;
}

Recipe Pool::recipe(const Site& /*site*/) const {
  if (shape.is_dilated() || shape.padding != shape.padding_after) {
    return {"pool",
            {shape.window, shape.stride, shape.padding, shape.padding_after, shape.dilation,
             Index{shape.first_wins}, Index{takes_maximum}}};
  }
  const char* maximum = shape.first_wins ? "first_max_pool" : "max_pool";
  return {takes_maximum ? maximum : "avg_pool", {shape.window, shape.stride, shape.padding}};
}

std::optional<Partials> Pool::vjp(const Site& site, const Partials& cotangents,
                                  const Flags& /*wanted*/) const {
  if (Trace::rules_will_apply()) return std::nullopt;
  const Array& x = site.inputs[0];
  Inputs inputs =
      takes_maximum ? Inputs{only(cotangents), x, site.output} : Inputs{only(cotangents)};
  return Partials{make_array(x.shape(), x.dtype(), primitive<PoolGradient>(takes_maximum, shape),
                             std::move(inputs), {})};
}

std::optional<Partials> Pool::jvp(const Site& site, const Partials& tangents) const {
  if (takes_maximum) return std::nullopt;
  return Partials{site.with(0, only(tangents))};
}

std::optional<Arrays> Pool::vmap(const Site& site, const Inputs& inputs,
                                 const Flags& /*batched*/) const {
  const Array result = pool("vmap", takes_maximum, flatten(inputs[0], 0, 1), shape);
  return Arrays{reshape(result, join({inputs[0].shape(0)}, site.output.shape()))};
}

Arrays Pool::decompose(const Inputs& inputs) const {
  return {reduce_windows(widened(inputs[0]), takes_maximum, shape)};
}

Array max_pool(const Array& x, const Shape& window, const PoolOptions& options, Stream s) {
  constexpr const char* op = "max_pool";
  require(!is_complex(x.dtype()), op, "the input must be real, got {}", x.dtype());
  const StreamScope scope(s);
  return pool(op, true, x, {op, x.shape(), window, options});
}

Array avg_pool(const Array& x, const Shape& window, const PoolOptions& options, Stream s) {
  constexpr const char* op = "avg_pool";
  const StreamScope scope(s);
  const PoolShape form(op, x.shape(), window, options);
  const Array values = astype(x, to_inexact(x.dtype()));
  const Shape none(window.size(), 0);
  if (form.counts_padding || (form.padding == none && form.padding_after == none))
    return pool(op, false, values, form);
  Trace::fix_shapes();
  const Array means = pool(op, false, widened(values), form);
  Shape plane = x.shape();
  plane.front() = plane.back() = 1;
  const Array share_inside = pool(op, false, ones(plane, means.dtype()), form);
  return astype(means / where(share_inside == 0, 1, share_inside), values.dtype());
}

}  // namespace treadle
