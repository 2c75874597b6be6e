#include "families/factory.h"

#include <algorithm>
#include <cmath>

#include "compute.h"
#include "window.h"

namespace treadle::torch {
namespace {

Tensor filled(const Shape& sizes, const Scalar& value, Dtype dtype) {
  count_of(sizes);
  return Tensor(full(sizes, checked_constant(value, dtype)));
}

bool is_whole(const Scalar& number) { return number.kind() <= Scalar::Kind::integer; }

// How many steps lead from `start` to `end`.
double steps_between(const Scalar& start, const Scalar& end, const Scalar& step) {
  require(step.real() != 0, "the step must not be zero");
  const double steps = (end.real() - start.real()) / step.real();
  require(std::isfinite(steps) && steps >= 0 && steps < 0x1p58,
          "steps of {} do not lead from {} to {}", step, start, end);
  return steps;
}

Array progression(double start, double step, Index count) {
  return start + step * arange(0, count, 1, Dtype::float64);
}

// Each half is counted from its own end, so that both ends are exact.
Array spaced(const Scalar& start, const Scalar& end, std::optional<Index> steps) {
  const Index count = steps.value_or(100);
  require(count >= 0, "the number of steps must not be negative, got {}", count);
  if (count <= 1) return progression(start.real(), 0, count);
  const double step = (end.real() - start.real()) / static_cast<double>(count - 1);
  return concatenate({progression(start.real(), step, count / 2),
                      flip(progression(end.real(), -step, count - count / 2))});
}

Tensor positions_where(const Array& mask, const Options& options) {
  return Tensor(astype(stack(nonzero(mask)), options.dtype_or(Dtype::int64)));
}

}  // namespace

Tensor ops::full(const Shape& size, const Scalar& fill_value, const Options& options) {
  const bool is_integral = fill_value.kind() == Scalar::Kind::integer;
  return filled(size, fill_value,
                options.dtype_or(is_integral ? Dtype::int64 : fill_value.default_dtype()));
}
Tensor ops::scalar_tensor(const Scalar& s, const Options& options) {
  return filled({}, s, options.dtype_or());
}

Tensor ops::empty_strided(const Shape& size, const Shape& stride, const Options& options) {
  const Geometry window = Geometry::checked(size, stride, 0);
  const Tensor memory = full({window.end()}, 0.0, options);
  return {memory.body().storage, window, memory.dtype()};
}

Tensor ops::new_full(const Tensor& self, const Shape& size, const Scalar& fill_value,
                     const Options& options) {
  return filled(size, fill_value, options.dtype_or(self.dtype()));
}

Tensor ops::full_like(const Tensor& self, const Scalar& fill_value, const Options& options) {
  return with_strides_like(new_full(self, self.sizes(), fill_value, options), self);
}

Tensor ops::zero(const Tensor& self) { return filled(self.sizes(), 0, self.dtype()); }

Tensor ops::fill(const Tensor& self, const Tensor& value) {
  require(value.dim() == 0, "the value must be 0-d, got sizes {}", value.sizes());
  if (value.is_wrapped()) return filled(self.sizes(), value.item(), self.dtype());
  return compute({value}, [&](const Array& x) { return full(self.sizes(), x, self.dtype()); });
}

Tensor ops::fill_diagonal(const Tensor& self, const Scalar& fill_value, bool wrap) {
  const Shape& sizes = self.sizes();
  require(self.dim() == 2 || (self.dim() > 2 && std::ranges::count(sizes, sizes[0]) == self.dim()),
          "the tensor must be a matrix, or have more dimensions of one size, got sizes {}", sizes);
  Index step = 0;
  for (const Index stride : Geometry::contiguous(sizes).strides) step += stride;
  const Index length = wrap ? (self.numel() + step - 1) / step : std::min(sizes[0], sizes[1]);
  const Array values = full({length}, checked_constant(fill_value, self.dtype()));
  Tensor filled =
      compute({self}, [&](const Array& x) { return write_window(x, {{length}, {step}}, values); });
  filled.storage().is_certain = true;
  return filled;
}

Tensor ops::eye(Index n, Index m, const Options& options) {
  count_of({n, m});
  return Tensor(eye(n, m, 0, options.dtype_or()));
}

Tensor ops::arange(const Scalar& start, const Scalar& end, const Scalar& step,
                   const Options& options) {
  const auto count = static_cast<Index>(std::ceil(steps_between(start, end, step)));
  const bool are_whole = is_whole(start) && is_whole(end) && is_whole(step);
  const Dtype dtype = options.dtype_or(are_whole ? Dtype::int64 : Dtype::float32);
  if (are_whole) return Tensor(astype(arange(start, end, step, Dtype::int64), dtype));
  return Tensor(astype(progression(start.real(), step.real(), count), dtype));
}
Tensor ops::_dim_arange(const Tensor& like, Index dim) {
  return arange(0, like.size(dim), 1, Options());
}

Tensor ops::range(const Scalar& start, const Scalar& end, const Scalar& step,
                  const Options& options) {
  const Index count = static_cast<Index>(steps_between(start, end, step)) + 1;
  return Tensor(astype(progression(start.real(), step.real(), count), options.dtype_or()));
}

Tensor ops::linspace(const Scalar& start, const Scalar& end, std::optional<Index> steps,
                     const Options& options) {
  return Tensor(astype(spaced(start, end, steps), options.dtype_or()));
}

Tensor ops::logspace(const Scalar& start, const Scalar& end, std::optional<Index> steps,
                     double base, const Options& options) {
  return Tensor(astype(power(base, spaced(start, end, steps)), options.dtype_or()));
}

Tensor ops::tril_indices(Index row, Index col, Index offset, const Options& options) {
  return positions_where(tril(ones({row, col}, Dtype::bool_), offset), options);
}

Tensor ops::triu_indices(Index row, Index col, Index offset, const Options& options) {
  return positions_where(triu(ones({row, col}, Dtype::bool_), offset), options);
}

Tensor ops::vander(const Tensor& x, std::optional<Index> columns, bool increasing) {
  require(x.dim() == 1, "the tensor must be 1-d, got sizes {}", x.sizes());
  const Shape sizes{x.numel(), columns.value_or(x.numel())};
  count_of(sizes);
  const Dtype dtype = is_inexact(x.dtype()) ? x.dtype() : Dtype::int64;
  return compute({x}, [&](const Array& base) {
    const Array factors = broadcast_to(expand_dims(astype(base, dtype), 1), sizes);
    const Array powers = cumprod(factors, 1, false, false);
    return increasing ? powers : flip(powers, 1);
  });
}

}  // namespace treadle::torch
