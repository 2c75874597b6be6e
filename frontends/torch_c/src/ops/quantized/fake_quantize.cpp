// Rounding to a quantized grid in float32, with gradients that pass straight through the rounding.

#include "families/quantized.h"
#include "ops/quantized/quantizer.h"
#include "ops/reduce/folding.h"

namespace treadle::torch {
namespace {

// The codes from `low` to `high`, with parameters for the whole tensor or along `axis`.
struct Grid {
  Index low;
  Index high;
  std::optional<int> axis = std::nullopt;

  Array spread(const Array& parameters, const Array& x) const {
    return axis ? along_axis(parameters, *axis, x.ndim()) : reshape(parameters, {});
  }
  /// Not yet limited to the grid.
  Array codes(const Array& x, const Array& scale, const Array& zero) const {
    return round(in_steps(x, spread(scale, x))) + spread(zero, x);
  }
  Array rounded(const Array& x, const Array& scale, const Array& zero) const {
    return (clip(codes(x, scale, zero), low, high) - spread(zero, x)) * spread(scale, x);
  }
  Array passed(const Array& g, const Array& x, const Array& scale, const Array& zero) const {
    const Array found = codes(x, scale, zero);
    return where((found >= low) & (found <= high), g, 0);
  }
  Array nearest_zero(const Array& zero) const { return clip(round(zero), low, high); }

  /// By the input, the scale and a real zero point. The two end codes count as clipped.
  Arrays gradients(const Array& g, const Array& x, const Array& scale,
                   const Array& real_zero) const {
    const Array zero = nearest_zero(real_zero);
    const Array kept = clip(codes(x, scale, zero), low, high);
    const Array is_clipped = (kept == low) | (kept == high);
    const Array steps = kept - spread(zero, x);
    const Axes others = axes_except(axis, x.ndim());
    const auto total = [&](const Array& slope) {
      return reshape(sum(g * slope, others), scale.shape());
    };
    return {passed(g, x, scale, zero),
            total(where(is_clipped, steps, steps - in_steps(x, spread(scale, x)))),
            total(where(is_clipped, -spread(scale, x), 0))};
  }
};

Grid grid_for(const Tensor& self, const Tensor& scale, const Tensor& zero_point,
              std::optional<Index> axis, Index low, Index high) {
  require(self.dtype() == Dtype::float32 && scale.dtype() == Dtype::float32,
          "the input and the scale must be float32, got {} and {}", self.dtype(), scale.dtype());
  require(low <= high, "quant_min must not exceed quant_max, got {} and {}", low, high);
  if (!axis) {
    require(scale.numel() == 1 && scale.sizes() == zero_point.sizes(),
            "there must be one scale and one zero point, got sizes {} and {}", scale.sizes(),
            zero_point.sizes());
    return {low, high};
  }
  require(*axis >= 0 && *axis < self.dim(), "sizes {} have no axis {}", self.sizes(), *axis);
  const Shape channels{self.size(*axis)};
  require(scale.sizes() == channels && zero_point.sizes() == channels,
          "the scale and the zero point must have the sizes {}, got {} and {}", channels,
          scale.sizes(), zero_point.sizes());
  return {low, high, static_cast<int>(*axis)};
}

// As float32 without its fraction.
Array checked_zero(const Grid& grid, const Tensor& zero_point) {
  Array zero = trunc(astype(zero_point.array(), Dtype::float32));
  require(all((zero >= grid.low) & (zero <= grid.high)).item<bool>(),
          "a zero point must lie from quant_min to quant_max, which are {} and {}", grid.low,
          grid.high);
  return zero;
}

Tensor fixed(const Grid& grid, const Tensor& self, const Tensor& scale, const Tensor& zero_point) {
  const Array zero = checked_zero(grid, zero_point);
  return compute({self}, [&](const Array& x) {
    return with_gradient(grid.rounded(x, scale.array(), zero), Arrays{x, scale.array(), zero},
                         [grid](const Array& g, const Arrays& in, const Array&) {
                           return Arrays{grid.passed(g, in[0], in[1], in[2]), zeros_like(in[1]),
                                         zeros_like(in[2])};
                         });
  });
}

Tensor fixed_gradient(const Grid& grid, const Tensor& grad, const Tensor& self, const Tensor& scale,
                      const Tensor& zero_point) {
  require_tensor("the gradient", grad, self.sizes(), Dtype::float32);
  const Array zero = checked_zero(grid, zero_point);
  return compute({grad},
                 [&](const Array& g) { return grid.passed(g, self.array(), scale.array(), zero); });
}

}  // namespace

Tensor ops::fake_quantize_per_tensor_affine(const Tensor& self, double scale, Index zero_point,
                                            Index quant_min, Index quant_max) {
  const Tensor step(constant(scale, Dtype::float32));
  const Tensor zero(constant(zero_point, Dtype::int64));
  return fixed(grid_for(self, step, zero, {}, quant_min, quant_max), self, step, zero);
}

Tensor ops::fake_quantize_per_tensor_affine_backward(const Tensor& grad, const Tensor& self,
                                                     double scale, Index zero_point,
                                                     Index quant_min, Index quant_max) {
  const Tensor step(constant(scale, Dtype::float32));
  const Tensor zero(constant(zero_point, Dtype::int64));
  return fixed_gradient(grid_for(self, step, zero, {}, quant_min, quant_max), grad, self, step,
                        zero);
}

Tensor ops::fake_quantize_per_channel_affine(const Tensor& self, const Tensor& scale,
                                             const Tensor& zero_point, Index axis, Index quant_min,
                                             Index quant_max) {
  require(is_integer(zero_point.dtype()), "the zero points must be integers, got {}",
          zero_point.dtype());
  return fixed(grid_for(self, scale, zero_point, axis, quant_min, quant_max), self, scale,
               zero_point);
}

Tensor ops::fake_quantize_per_channel_affine_backward(const Tensor& grad, const Tensor& self,
                                                      const Tensor& scale, const Tensor& zero_point,
                                                      Index axis, Index quant_min,
                                                      Index quant_max) {
  return fixed_gradient(grid_for(self, scale, zero_point, axis, quant_min, quant_max), grad, self,
                        scale, zero_point);
}

Tensor ops::fake_quantize_learned(const Tensor& self, const Tensor& scale, const Tensor& zero_point,
                                  std::optional<Index> axis, Index quant_min, Index quant_max) {
  const Grid grid = grid_for(self, scale, zero_point, axis, quant_min, quant_max);
  require(zero_point.dtype() == Dtype::float32, "the zero point must be float32, got {}",
          zero_point.dtype());
  // PyTorch truncates the zero points of channels here, though it rounds them for the gradient.
  const Array zero =
      grid.axis ? checked_zero(grid, zero_point) : grid.nearest_zero(zero_point.array());
  return compute({self, scale, zero_point}, [&](const Operands& in) {
    return with_gradient(grid.rounded(in[0], in[1], zero), in.all(),
                         [grid](const Array& g, const Arrays& all, const Array&) {
                           return grid.gradients(g, all[0], all[1], all[2]);
                         });
  });
}

Tensors ops::fake_quantize_learned_backward(const Tensor& grad, const Tensor& self,
                                            const Tensor& scale, const Tensor& zero_point,
                                            std::optional<Index> axis, Index quant_min,
                                            Index quant_max) {
  const Grid grid = grid_for(self, scale, zero_point, axis, quant_min, quant_max);
  require_tensor("the gradient", grad, self.sizes(), Dtype::float32);
  return compute_all({grad, self, scale, zero_point}, [&](const Operands& in) {
    return grid.gradients(in[0], in[1], in[2], in[3]);
  });
}

}  // namespace treadle::torch
