#include "ops/scan.h"

#include <cmath>

#include "ops/indexing.h"
#include "ops/slicing.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

Scalar identity_of(Fn fn, Dtype dtype) {
  if (fn == Fn::add || fn == Fn::multiply) return fn == Fn::multiply;
  const bool highest = fn == Fn::minimum;
  if (dtype == Dtype::bool_) return highest;
  if (is_inexact(dtype)) return highest ? HUGE_VAL : -HUGE_VAL;
  return highest ? Scalar(iinfo(dtype).max) : Scalar(iinfo(dtype).min);
}

Array scan(const char* op, Fn fn, const Array& a, std::optional<int> given_axis, bool reverse,
           bool inclusive, Stream s) {
  const StreamScope scope(s);
  Array x = given_axis ? a : flatten(a);
  const int axis = normalize_axis(op, given_axis.value_or(0), x.ndim());

  if (reverse) x = flip(x, axis);
  if (!inclusive && x.shape(axis) > 0) {
    Shape first = x.shape();
    first[axis] = 1;
    x = concatenate(
        {full(first, identity_of(fn, x.dtype()), x.dtype()), slice_axis(x, axis, {.stop = -1})},
        axis);
  }
  x = make_array(x.shape(), x.dtype(), primitive<Scan>(fn, axis - x.ndim()), {x}, {});
  return reverse ? flip(x, axis) : x;
}

// For each running extreme, the position that it came from.
Array sources(const Site& site, int axis) {
  const Array& x = site.inputs[0];
  return cummax(where(x == site.output, positions(x.shape(axis), axis + x.ndim(), x.ndim()), 0),
                axis);
}

// A running product's derivatives divide by each factor. That holds before the first zero; at that
// zero they are the products with it left out, and after it they vanish.
struct Factors {
  Array reciprocals;
  Array is_first_zero;
  Array products_without_it;

  static Factors of(const Array& x, int axis) {
    const Array zeros_so_far = cumsum(x == 0, axis);
    const Array first_zero = (zeros_so_far == 1) & (x == 0);
    return {where(zeros_so_far == 0, 1 / where(x == 0, 1, x), 0), first_zero,
            cumprod(where(first_zero, 1, x), axis)};
  }
};

// The running sum of `weights * exp(inner)`, times `exp(outer)`, with no overflow between.
Array weighted_running_sum(const Array& weights, const Array& inner, const Array& outer, int axis,
                           bool reverse) {
  const auto positive_part = [&](const Array& w) {
    const Array logs = where(w > 0, log(where(w > 0, w, 1)) + inner, finfo(w.dtype()).min);
    return exp(logcumsumexp(logs, axis, reverse) + outer);
  };
  return positive_part(weights) - positive_part(-weights);
}

template <decltype(&cumsum) scan_op>
Arrays build_scan(const Ingredients& in) {
  return {scan_op(in.input(0), in.integer(0), false, true, {})};
}

const Builder scan_builders[] = {{"scan_add", build_scan<cumsum>},
                                 {"scan_multiply", build_scan<cumprod>},
                                 {"scan_maximum", build_scan<cummax>},
                                 {"scan_minimum", build_scan<cummin>},
                                 {"scan_logaddexp", build_scan<logcumsumexp>}};

}  // namespace

OptionalArray Scan::pull_back(const Site& site, const Array& cotangent,
                              std::size_t /*input*/) const {
  const Array& x = site.inputs[0];
  if (fn == Fn::add) return cumsum(cotangent, axis, true);
  if (fn == Fn::logaddexp) return weighted_running_sum(cotangent, -site.output, x, axis, true);
  if (fn != Fn::multiply)
    return scatter_along_axis("vjp", zeros_like(x), sources(site, axis), cotangent, axis,
                              Update::add);
  const Factors factors = Factors::of(conjugate(x), axis);
  return cumsum(cotangent * conjugate(site.output), axis, true) * factors.reciprocals +
         where(factors.is_first_zero, cumsum(cotangent * factors.products_without_it, axis, true),
               0);
}

OptionalArray Scan::push_forward(const Site& site, const Array& tangent,
                                 std::size_t /*input*/) const {
  const Array& x = site.inputs[0];
  if (fn == Fn::add) return cumsum(tangent, axis);
  if (fn == Fn::logaddexp) return weighted_running_sum(tangent, x, -site.output, axis, false);
  if (fn != Fn::multiply) return take_along_axis(tangent, sources(site, axis), axis);
  const Factors factors = Factors::of(x, axis);
  return cumsum(tangent * factors.reciprocals, axis) * site.output +
         cumsum(where(factors.is_first_zero, tangent, 0), axis) * factors.products_without_it;
}

Array cumsum(const Array& a, std::optional<int> axis, bool reverse, bool inclusive, Stream s) {
  const Array x = a.dtype() == Dtype::bool_ ? astype(a, Dtype::int32, s) : a;
  return scan("cumsum", Fn::add, x, axis, reverse, inclusive, s);
}
Array cumprod(const Array& a, std::optional<int> axis, bool reverse, bool inclusive, Stream s) {
  return scan("cumprod", Fn::multiply, a, axis, reverse, inclusive, s);
}
Array cummax(const Array& a, std::optional<int> axis, bool reverse, bool inclusive, Stream s) {
  return scan("cummax", Fn::maximum, a, axis, reverse, inclusive, s);
}
Array cummin(const Array& a, std::optional<int> axis, bool reverse, bool inclusive, Stream s) {
  return scan("cummin", Fn::minimum, a, axis, reverse, inclusive, s);
}
Array logcumsumexp(const Array& a, std::optional<int> axis, bool reverse, bool inclusive,
                   Stream s) {
  return scan("logcumsumexp", Fn::logaddexp, astype(a, to_inexact(a.dtype()), s), axis, reverse,
              inclusive, s);
}

}  // namespace treadle
