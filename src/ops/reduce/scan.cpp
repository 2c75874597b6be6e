#include "ops/reduce/scan.h"

#include <cmath>

#include "graph/trace.h"
#include "ops/math/elementwise.h"
#include "ops/shape/indexing.h"
#include "ops/shape/slicing.h"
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
  if (x.shape(axis) == 1 && !Trace::is_shapeless()) return x;
  x = make_array(x.shape(), x.dtype(), primitive<Scan>(fn, axis - x.ndim()), {x}, {});
  return reverse ? flip(x, axis) : x;
}

// For each running extreme, the position that it came from.
Array sources(const Site& site, int axis) {
  const Array& x = site.inputs[0];
  return cummax(where(x == site.output, positions(x.shape(axis), axis + x.ndim(), x.ndim()), 0),
                axis);
}

// `x` moved on by `step` places, with zeros in front.
Array delayed(const Array& x, Index step, int axis) {
  return concatenate(
      {zeros_like(slice_axis(x, axis, {.stop = step})), slice_axis(x, axis, {.stop = -step})},
      axis);
}

// Solves `s[i] = terms[i] + factors[i] * s[i - 1]` in steps that double. A running product's
// derivatives are of this form. Nothing is divided, so those of every order hold at zeros too.
// Factors that are given as `logarithms` keep their precision when they are close to one.
Array linear_recurrence(Array factors, Array terms, int axis, bool logarithms = false) {
  for (Index step = 1; step < terms.shape(axis); step *= 2) {
    terms = terms + (logarithms ? exp(factors) : factors) * delayed(terms, step, axis);
    const Array earlier = delayed(factors, step, axis);
    factors = logarithms ? factors + earlier : factors * earlier;
  }
  return terms;
}

// Each result of a logcumsumexp is the logaddexp of a term and of the result before it.
struct LogShares {
  Array of_term;
  Array of_earlier;
};

LogShares log_shares(const Array& x, int axis) {
  const Array is_first = positions(x.shape(axis), axis + x.ndim(), x.ndim()) == 0;
  const Array earlier = delayed(logcumsumexp(x, axis), 1, axis);
  const Array odds = where(is_first, 0, log_odds(x, earlier));
  return {where(is_first, 0, -logaddexp(-odds, 0)), -logaddexp(odds, 0)};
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
  if (fn == Fn::add) return cumsum(cotangent, axis, true);
  const Array x = widened(site.inputs[0]);
  if (x.size() == 0) return cotangent;
  if (fn == Fn::logaddexp) {
    const LogShares shares = log_shares(conjugate(x), axis);
    const Array from_end = linear_recurrence(delayed(flip(shares.of_earlier, axis), 1, axis),
                                             flip(cotangent, axis), axis, true);
    return exp(shares.of_term) * flip(from_end, axis);
  }
  if (fn != Fn::multiply)
    return scatter_along_axis("vjp", zeros_like(x), sources(site, axis), cotangent, axis,
                              Update::add);
  const Array factors = conjugate(x);
  const Array from_end =
      linear_recurrence(delayed(flip(factors, axis), 1, axis), flip(cotangent, axis), axis);
  return cumprod(factors, axis, false, false) * flip(from_end, axis);
}

OptionalArray Scan::push_forward(const Site& site, const Array& tangent,
                                 std::size_t /*input*/) const {
  if (fn == Fn::add) return cumsum(tangent, axis);
  const Array x = widened(site.inputs[0]);
  if (x.size() == 0) return tangent;
  if (fn == Fn::logaddexp) {
    const LogShares shares = log_shares(x, axis);
    return linear_recurrence(shares.of_earlier, exp(shares.of_term) * tangent, axis, true);
  }
  if (fn != Fn::multiply) return take_along_axis(tangent, sources(site, axis), axis);
  return linear_recurrence(x, tangent * cumprod(x, axis, false, false), axis);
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

Array diff(const Array& a, int n, int axis, Stream s) {
  require(n >= 0, "diff", "the order must not be negative, got {}", n);
  axis = normalize_axis("diff", axis, a.ndim());
  const StreamScope scope(s);
  Array x = a;
  for (; n > 0 && x.shape(axis) > 0; --n) {
    x = slice_axis(x, axis, {.start = 1}) - slice_axis(x, axis, {.stop = -1});
  }
  return x;
}

}  // namespace treadle
