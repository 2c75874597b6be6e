#include "ops/reduce/reduce.h"

#include <algorithm>

#include "graph/trace.h"
#include "ops/math/magnitude.h"
#include "treadle/ops/indexing.h"

namespace treadle {
namespace {

Dtype total_dtype(Dtype dtype) {
  if (size_of(dtype) >= 4 || is_inexact(dtype)) return dtype;
  return is_unsigned(dtype) ? Dtype::uint32 : Dtype::int32;
}

Array reduce(const char* op, Fn fn, const Array& a, const AxisSet& axis_set, bool keepdims,
             Dtype dtype, Stream s) {
  Axes axes = normalize_axes(op, axis_set, a.ndim());
  std::ranges::sort(axes);
  const Index folded = element_count(permuted(a.shape(), axes));
  if (folded == 0) {
    require(fn == Fn::add || fn == Fn::multiply, op, "cannot reduce the empty axes {} of shape {}",
            axes, a.shape());
    return full(reduced_shape(a.shape(), axes, keepdims), fn == Fn::add ? 0 : 1, dtype, s);
  }
  const bool is_trivial = axes.empty() || (folded == 1 && !Trace::is_shapeless());
  const Array kept = is_trivial ? astype(a, dtype, s)
                                : make_array(reduced_shape(a.shape(), axes, true), dtype,
                                             primitive<Reduce>(fn, axes), {a}, s);
  return keepdims ? kept : squeeze(kept, axes, s);
}

Array reduce_truth(const char* op, Fn fn, const Array& a, const AxisSet& axes, bool keepdims,
                   Stream s) {
  if (a.size() > 0)
    return reduce(op, fn, astype(a, Dtype::bool_, s), axes, keepdims, Dtype::bool_, s);
  return full(reduced_shape(a.shape(), normalize_axes(op, axes, a.ndim()), keepdims),
              fn == Fn::minimum, {}, s);
}

// The number of elements along some axes, for a graph that must hold for any shape.
struct NumberOfElements final : Constant {
  explicit NumberOfElements(Axes counted) : axes(std::move(counted)) {}
  const char* name() const override { return "NumberOfElements"; }
  Recipe recipe(const Site& /*site*/) const override {
    return {"number_of_elements", {attribute(axes)}};
  }
  bool adapts_to_shapes() const override { return true; }
  bool evaluate_directly(const Call& call) const override {
    allocate(call.out());
    Scalar(element_count(permuted(call.in().shape, axes))).store(Dtype::int64, call.out().data);
    return true;
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& /*batched*/) const override {
    const Array count(element_count(permuted(site.inputs[0].shape(), axes)), Dtype::int64);
    return Arrays{with_batch(count, false, inputs[0].shape(0))};
  }

  Axes axes;
};

Array number_of_elements(const Array& a, const Axes& axes) {
  return Trace::is_shapeless()
             ? make_array({}, Dtype::int64, primitive<NumberOfElements>(axes), {a}, {})
             : Array(element_count(permuted(a.shape(), axes)), Dtype::int64);
}

// The sum over `axes`, divided by their size less `ddof`, and not yet rounded to half precision.
Array average(const char* op, const Array& a, const AxisSet& axes, bool keepdims, int ddof) {
  const Array x = astype(a, to_inexact(a.dtype()));
  const Axes chosen = normalize_axes(op, axes, a.ndim());
  const Array total = reduce(op, Fn::add, x, chosen, keepdims, lane_dtype(x.dtype()), {});
  if (Trace::is_shapeless())
    return total / astype(maximum(number_of_elements(x, chosen) - ddof, 0), total.dtype());
  return total / std::max<Index>(element_count(permuted(a.shape(), chosen)) - ddof, 0);
}

// Real, and in at least float32.
Array deviations(const char* op, const Array& a, const AxisSet& axes) {
  const Array deviation = a - average(op, a, axes, true, 0);
  return is_complex(a.dtype()) ? abs(deviation) : deviation;
}

Dtype spread_dtype(Dtype dtype) { return is_floating(dtype) ? dtype : Dtype::float32; }

Array arg_reduce(const char* op, Fn fn, const Array& a, std::optional<int> axis, bool keepdims,
                 Stream s) {
  const StreamScope scope(s);
  const Axes axes = normalize_axes(op, axis ? AxisSet(*axis) : AxisSet(), a.ndim());
  const Array rows = AsRows(a, axes).rows();
  require(rows.shape(-1) > 0, op, "cannot reduce the empty axes {} of shape {}", axes, a.shape());
  require_numberable(op, rows.shape(-1));
  const Array found =
      make_array(part(rows.shape(), 0, -1), Dtype::uint32, primitive<ArgReduce>(fn), {rows}, {});
  return keepdims ? expand_dims(found, axes) : found;
}

// The derivative of the result by each element. Elements that tie for an extreme share it.
Array weights(const Reduce& op, const Site& site) {
  const Array& x = site.inputs[0];
  if (op.fn == Fn::multiply) {
    const AsRows moved(widened(x), op.axes);
    return moved.restore(cumprod(moved.rows(), -1, false, false) *
                         cumprod(moved.rows(), -1, true, false));
  }
  const Array chosen = astype((x == site.output) | isnan(x), lane_dtype(to_inexact(x.dtype())));
  return chosen / sum(chosen, op.axes, true);
}

Axes with_last(const Axes& axes, int ndim) {
  Axes order = other_axes(axes, ndim);
  order.append(axes.begin(), axes.end());
  return order;
}

template <Fn fn>
Arrays build_reduce(const Ingredients& in) {
  const Dtype from = in.input(0).dtype();
  const Dtype to = in.dtype(1);
  require(to == from || to == total_dtype(from) || to == lane_dtype(from), "reduce",
          "{} cannot be reduced to {}", from, to);
  return {reduce("reduce", fn, in.input(0), in.axes(0), true, to, {})};
}

const Builder reduce_builders[] = {{"reduce_add", build_reduce<Fn::add>},
                                   {"reduce_multiply", build_reduce<Fn::multiply>},
                                   {"reduce_maximum", build_reduce<Fn::maximum>},
                                   {"reduce_minimum", build_reduce<Fn::minimum>}};

const Builder number_builder("number_of_elements", [](const Ingredients& in) -> Arrays {
  return {number_of_elements(in.input(0), normalize_axes("mean", in.axes(0), in.input(0).ndim()))};
});

const Builder argmax_builder("argmax", [](const Ingredients& in) -> Arrays {
  return {argmax(in.input(0), -1)};
});

const Builder argmin_builder("argmin", [](const Ingredients& in) -> Arrays {
  return {argmin(in.input(0), -1)};
});

}  // namespace

const char* Reduce::name() const {
  return fn == Fn::add ? "Sum" : fn == Fn::multiply ? "Prod" : fn == Fn::maximum ? "Max" : "Min";
}

OptionalArray Reduce::pull_back(const Site& site, const Array& cotangent,
                                std::size_t /*input*/) const {
  return fn == Fn::add ? cotangent : conjugate(weights(*this, site)) * cotangent;
}

OptionalArray Reduce::push_forward(const Site& site, const Array& tangent,
                                   std::size_t /*input*/) const {
  return fn == Fn::add ? site.with(0, tangent) : sum(tangent * weights(*this, site), axes, true);
}

std::optional<Arrays> Reduce::vmap(const Site& site, const Inputs& inputs,
                                   const Flags& /*batched*/) const {
  return Arrays{reduce("vmap", fn, inputs[0], past_batch(axes), true, site.output.dtype(), {})};
}

AsRows::AsRows(const Array& a, const Axes& axes)
    : order_(with_last(axes, a.ndim())),
      merged_(permuted(a.shape(), axes)),
      rows_(transpose(a, order_)) {
  if (axes.size() != 1)
    rows_ = axes.empty() ? expand_dims(rows_, -1) : flatten(rows_, -static_cast<int>(axes.size()));
}

Array AsRows::restore(const Array& result) const {
  const Array moved =
      merged_.size() == 1 ? result : reshape(result, join(part(result.shape(), 0, -1), merged_));
  return transpose(moved, inverse_permutation(order_));
}

Shape reduced_shape(const Shape& shape, const Axes& axes, bool keepdims) {
  if (!keepdims) return permuted(shape, other_axes(axes, static_cast<int>(shape.size())));
  Shape kept = shape;
  for (const int axis : axes) kept[axis] = 1;
  return kept;
}

void require_numberable(const char* op, Index length) {
  require(length <= UINT32_MAX, op, "an axis of {} elements is too long for uint32 positions",
          length);
}

Array sum(const Array& a, const AxisSet& axes, bool keepdims, Stream s) {
  return reduce("sum", Fn::add, a, axes, keepdims, total_dtype(a.dtype()), s);
}
Array prod(const Array& a, const AxisSet& axes, bool keepdims, Stream s) {
  return reduce("prod", Fn::multiply, a, axes, keepdims, total_dtype(a.dtype()), s);
}
Array max(const Array& a, const AxisSet& axes, bool keepdims, Stream s) {
  return reduce("max", Fn::maximum, a, axes, keepdims, a.dtype(), s);
}
Array min(const Array& a, const AxisSet& axes, bool keepdims, Stream s) {
  return reduce("min", Fn::minimum, a, axes, keepdims, a.dtype(), s);
}
Array all(const Array& a, const AxisSet& axes, bool keepdims, Stream s) {
  return reduce_truth("all", Fn::minimum, a, axes, keepdims, s);
}
Array any(const Array& a, const AxisSet& axes, bool keepdims, Stream s) {
  return reduce_truth("any", Fn::maximum, a, axes, keepdims, s);
}

Array mean(const Array& a, const AxisSet& axes, bool keepdims, Stream s) {
  const StreamScope scope(s);
  return astype(average("mean", a, axes, keepdims, 0), to_inexact(a.dtype()));
}

Array var(const Array& a, const AxisSet& axes, bool keepdims, int ddof, Stream s) {
  const StreamScope scope(s);
  return astype(average("var", square(deviations("var", a, axes)), axes, keepdims, ddof),
                spread_dtype(a.dtype()));
}

Array stddev(const Array& a, const AxisSet& axes, bool keepdims, int ddof, Stream s) {
  const StreamScope scope(s);
  const Array deviation = deviations("std", a, axes);
  const Array scale = binary_scale(largest_magnitude(abs(deviation), axes));
  const Array kept = root(average("std", square(deviation / scale), axes, true, ddof), 2) * scale;
  return astype(keepdims ? kept : squeeze(kept, normalize_axes("std", axes, a.ndim())),
                spread_dtype(a.dtype()));
}

Array argmax(const Array& a, std::optional<int> axis, bool keepdims, Stream s) {
  return arg_reduce("argmax", Fn::maximum, a, axis, keepdims, s);
}
Array argmin(const Array& a, std::optional<int> axis, bool keepdims, Stream s) {
  return arg_reduce("argmin", Fn::minimum, a, axis, keepdims, s);
}

Array array_equal(Operand a, Operand b, bool equal_nan, Stream s) {
  const StreamScope scope(s);
  Trace::fix_shapes();
  if (!(a.to_array().shape() == b.to_array().shape())) return Array(false);
  return all(equal_nan ? (a == b) | ((a != a) & (b != b)) : a == b);
}

Array allclose(Operand a, Operand b, double rtol, double atol, bool equal_nan, Stream s) {
  return all(isclose(a, b, rtol, atol, equal_nan, s), {}, false, s);
}

Array number_of_elements(const Array& a, const Axes& axes, bool inverted, Dtype dtype) {
  const Axes listed = normalize_axes("number_of_elements", axes, a.ndim());
  Trace::fix_shapes();
  const Axes counted = inverted ? other_axes(listed, a.ndim()) : listed;
  return Array(element_count(permuted(a.shape(), counted)), dtype);
}

Array count_nonzero(const Array& a, const AxisSet& axes, bool keepdims, Stream s) {
  return sum(astype(a, Dtype::bool_, s), normalize_axes("count_nonzero", axes, a.ndim()), keepdims,
             s);
}

Array trace(const Array& a, Index offset, int axis1, int axis2, std::optional<Dtype> dtype,
            Stream s) {
  require(a.ndim() >= 2, "trace", "the input must have at least two axes, got shape {}", a.shape());
  normalize_axes("trace", {axis1, axis2}, a.ndim());
  const Array total =
      sum(astype(diagonal(a, offset, axis1, axis2, s), dtype.value_or(a.dtype()), s), -1, false, s);
  return astype(total, dtype.value_or(total.dtype()), s);
}

}  // namespace treadle
