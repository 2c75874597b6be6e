#include "ops/pooling.h"

#include <cmath>

#include "core/trace.h"
#include "ops/convolution.h"
#include "treadle/ops/first_max_pool.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/pooling.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

Shape pooled_shape(const char* op, const Shape& input, const PoolShape& pool) {
  Shape shape = input;
  Shape padded = input;
  for (std::size_t i = 0; i < pool.window.size(); ++i) {
    require(!__builtin_add_overflow(input[i + 1], 2 * pool.padding[i], &padded[i + 1]), op,
            "the padding {} is too large for an input of shape {}", pool.padding, input);
    const Index spare = padded[i + 1] - pool.window[i];
    require(spare >= -pool.stride[i], op,
            "the window must fit in the padded input, got window {} and padding {} for shape {}",
            pool.window, pool.padding, input);
    shape[i + 1] = spare < 0 ? 0 : spare / pool.stride[i] + 1;
  }
  checked_count(op, padded);
  checked_count(op, pool.window);
  return shape;
}

Scalar lowest(Dtype dtype) {
  if (dtype == Dtype::bool_) return false;
  return is_integer(dtype) ? Scalar(iinfo(dtype).min) : Scalar(-HUGE_VAL);
}

// Pooling as a reduction over a view of the windows.
Array reduce_windows(const Array& x, bool takes_maximum, const PoolShape& pool) {
  const Shape shape = pooled_shape("pool", x.shape(), pool);
  const Scalar filler = takes_maximum ? lowest(x.dtype()) : Scalar(0);
  if (x.size() == 0 || element_count(shape) == 0) return full(shape, filler, x.dtype());
  std::vector<std::pair<Index, Index>> widths(x.ndim());
  for (std::size_t i = 0; i < pool.window.size(); ++i)
    widths[i + 1] = {pool.padding[i], pool.padding[i]};
  const Array padded = pad(x, widths, "constant", filler);
  const Strides steps = row_major_strides(padded.shape());
  Strides strides = steps;
  Axes axes;
  for (std::size_t i = 0; i < pool.window.size(); ++i) {
    if (shape[i + 1] > 1) strides[i + 1] *= pool.stride[i];
    axes.push_back(static_cast<int>(strides.size()));
    strides.push_back(steps[i + 1]);
  }
  const Array windows = as_strided(padded, join(shape, pool.window), strides);
  if (pool.first_wins) {
    const Array taps = flatten(windows, x.ndim());
    return squeeze(take_along_axis(taps, argmax(taps, -1, /*keepdims=*/true)), -1);
  }
  return takes_maximum ? max(windows, axes) : mean(windows, axes);
}

Array pool(const char* op, bool takes_maximum, const Array& x, const PoolShape& given) {
  const int rank = static_cast<int>(given.window.size());
  require(rank >= 1 && rank <= 3, op, "the window must have one to three axes, got {}",
          given.window);
  require(x.ndim() == rank + 2, op,
          "the input must be (batch, spatial..., channels) with a spatial axis for each of the "
          "window's, got shape {} and window {}",
          x.shape(), given.window);
  PoolShape form{for_each_spatial_axis(op, "window", given.window, rank, 1),
                 for_each_spatial_axis(op, "stride",
                                       given.stride.empty() ? given.window : given.stride, rank, 1),
                 for_each_spatial_axis(op, "padding", given.padding, rank, 0), given.first_wins};
  Shape shape = pooled_shape(op, x.shape(), form);
  if (!is_floating(x.dtype())) return reduce_windows(x, takes_maximum, form);
  return make_array(std::move(shape), x.dtype(), primitive<Pool>(takes_maximum, std::move(form)),
                    {x}, {});
}

const Builder max_pool_builder("max_pool", [](const Ingredients& in) -> Arrays {
  return {max_pool(in.input(0), in.shape(0), in.shape(1), in.shape(2))};
});

const Builder first_max_pool_builder("first_max_pool", [](const Ingredients& in) -> Arrays {
  return {first_max_pool(in.input(0), in.shape(0), in.shape(1), in.shape(2))};
});

const Builder avg_pool_builder("avg_pool", [](const Ingredients& in) -> Arrays {
  return {avg_pool(in.input(0), in.shape(0), in.shape(1), in.shape(2))};
});

}  // namespace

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

Array max_pool(const Array& x, const Shape& window, const Shape& stride, const Shape& padding,
               Stream s) {
  require(!is_complex(x.dtype()), "max_pool", "the input must be real, got {}", x.dtype());
  const StreamScope scope(s);
  return pool("max_pool", true, x, {window, stride, padding});
}

Array first_max_pool(const Array& x, const Shape& window, const Shape& stride, const Shape& padding,
                     Stream s) {
  require(!is_complex(x.dtype()), "first_max_pool", "the input must be real, got {}", x.dtype());
  const StreamScope scope(s);
  return pool("first_max_pool", true, x, {window, stride, padding, /*first_wins=*/true});
}

Array avg_pool(const Array& x, const Shape& window, const Shape& stride, const Shape& padding,
               Stream s) {
  const StreamScope scope(s);
  return pool("avg_pool", false, astype(x, to_inexact(x.dtype())), {window, stride, padding});
}

}  // namespace treadle
