#include "ops/math/elementwise.h"

#include <cmath>
#include <numbers>

namespace treadle {
namespace {

Dtype computed_dtype(Fn fn, Dtype dtype) {
  const Domain domain = info(fn).domain;
  const auto refuse_if = [&](bool refused, const char* accepted) {
    require(!refused, info(fn).op, "the input must be {}, got {}", accepted, dtype);
  };
  refuse_if(domain == Domain::numbers && dtype == Dtype::bool_,
            "a number (for bool, use logical_not)");
  refuse_if((domain == Domain::real || domain == Domain::floating) && is_complex(dtype), "real");
  refuse_if(domain == Domain::bits && is_inexact(dtype), "integer or bool");
  if (domain == Domain::boolean) return Dtype::bool_;
  return domain == Domain::inexact || domain == Domain::floating ? to_inexact(dtype) : dtype;
}

Dtype common_dtype(const Operand& a, const Operand& b) {
  if (a.array() != nullptr && b.array() != nullptr)
    return promote_types(a.array()->dtype(), b.array()->dtype());
  if (a.array() != nullptr) return b.number().dtype_beside(a.array()->dtype());
  if (b.array() != nullptr) return a.number().dtype_beside(b.array()->dtype());
  return promote_types(a.number().default_dtype(), b.number().default_dtype());
}

Array apply(Fn fn, Dtype dtype, Inputs inputs, Stream s) {
  Shape shape = inputs[0].shape();
  for (const Array& input : inputs) {
    if (input.ndim() == 0 || input.shape() == shape) continue;
    shape = broadcast_shapes(info(fn).op, shape, input.shape());
    checked_count(info(fn).op, shape);
  }
  return make_array(std::move(shape), dtype, elementwise_primitive(fn), std::move(inputs), s);
}

Array unary(Fn fn, const Array& a, Stream s) {
  const Dtype dtype = computed_dtype(fn, a.dtype());
  return apply(fn, dtype, {astype(a, dtype, s)}, s);
}

Array binary(Fn fn, const Operand& a, const Operand& b, Stream s) {
  const char* op = info(fn).op;
  const Dtype dtype = computed_dtype(fn, common_dtype(a, b));
  Inputs inputs;
  inputs.push_back(as_array(op, a, dtype, s));
  inputs.push_back(as_array(op, b, dtype, s));
  return apply(fn, info(fn).result == Result::truth ? Dtype::bool_ : dtype, std::move(inputs), s);
}

Array shift(Fn fn, const Operand& a, const Operand& b, Stream s) {
  if (common_dtype(a, b) != Dtype::bool_) return binary(fn, a, b, s);
  return binary(fn, as_array(info(fn).op, a, Dtype::uint8, s), b, s);
}

// The recipe of any function is named after it.
template <Fn fn>
Arrays build_function(const Ingredients& in) {
  if (fn == Fn::astype) return {astype(in.input(0), in.dtype(0))};
  if (fn == Fn::full) return {full(in.shape(0), in.input(0))};
  if (fn == Fn::where) return {where(in.input(0), in.input(1), in.input(2))};
  return {info(fn).arity == 1 ? unary(fn, in.input(0), {})
                              : binary(fn, in.input(0), in.input(1), {})};
}

#define TREADLE_ROW(id, ...) {#id, build_function<Fn::id>},
const Builder function_builders[] = {TREADLE_FUNCTIONS(TREADLE_ROW)};
#undef TREADLE_ROW

}  // namespace

PrimitivePtr elementwise_primitive(Fn fn) {
#define TREADLE_ROW(id, ...) Elementwise(Fn::id),
  static const Elementwise* const all =
      new Elementwise[std::size(function_table)]{TREADLE_FUNCTIONS(TREADLE_ROW)};
#undef TREADLE_ROW
  return {PrimitivePtr(), all + static_cast<int>(fn)};
}

Recipe Elementwise::recipe(const Site& site) const {
  if (fn == Fn::astype) return {"astype", {attribute(site.output.dtype())}};
  return fn == Fn::full ? Recipe{"full", {site.output.shape()}} : Recipe{info(fn).op, {}};
}

Array astype(const Array& a, Dtype dtype, Stream s) {
  return a.dtype() == dtype ? a : apply(Fn::astype, dtype, {a}, s);
}

Array negative(const Array& a, Stream s) { return unary(Fn::negative, a, s); }
Array sign(const Array& a, Stream s) { return unary(Fn::sign, a, s); }
Array square(const Array& a, Stream s) { return unary(Fn::square, a, s); }
Array sqrt(const Array& a, Stream s) { return unary(Fn::sqrt, a, s); }
Array rsqrt(const Array& a, Stream s) { return unary(Fn::rsqrt, a, s); }
Array exp(const Array& a, Stream s) { return unary(Fn::exp, a, s); }
Array expm1(const Array& a, Stream s) { return unary(Fn::expm1, a, s); }
Array log(const Array& a, Stream s) { return unary(Fn::log, a, s); }
Array log2(const Array& a, Stream s) { return unary(Fn::log2, a, s); }
Array log10(const Array& a, Stream s) { return unary(Fn::log10, a, s); }
Array log1p(const Array& a, Stream s) { return unary(Fn::log1p, a, s); }
Array sigmoid(const Array& a, Stream s) { return unary(Fn::sigmoid, a, s); }
Array erf(const Array& a, Stream s) { return unary(Fn::erf, a, s); }
Array erfinv(const Array& a, Stream s) { return unary(Fn::erfinv, a, s); }
Array sin(const Array& a, Stream s) { return unary(Fn::sin, a, s); }
Array cos(const Array& a, Stream s) { return unary(Fn::cos, a, s); }
Array tan(const Array& a, Stream s) { return unary(Fn::tan, a, s); }
Array arcsin(const Array& a, Stream s) { return unary(Fn::arcsin, a, s); }
Array arccos(const Array& a, Stream s) { return unary(Fn::arccos, a, s); }
Array arctan(const Array& a, Stream s) { return unary(Fn::arctan, a, s); }
Array sinh(const Array& a, Stream s) { return unary(Fn::sinh, a, s); }
Array cosh(const Array& a, Stream s) { return unary(Fn::cosh, a, s); }
Array tanh(const Array& a, Stream s) { return unary(Fn::tanh, a, s); }
Array arcsinh(const Array& a, Stream s) { return unary(Fn::arcsinh, a, s); }
Array arccosh(const Array& a, Stream s) { return unary(Fn::arccosh, a, s); }
Array arctanh(const Array& a, Stream s) { return unary(Fn::arctanh, a, s); }
Array logical_not(const Array& a, Stream s) { return unary(Fn::logical_not, a, s); }

Array add(Operand a, Operand b, Stream s) { return binary(Fn::add, a, b, s); }
Array subtract(Operand a, Operand b, Stream s) { return binary(Fn::subtract, a, b, s); }
Array multiply(Operand a, Operand b, Stream s) { return binary(Fn::multiply, a, b, s); }
Array divide(Operand a, Operand b, Stream s) { return binary(Fn::divide, a, b, s); }
Array floor_divide(Operand a, Operand b, Stream s) { return binary(Fn::floor_divide, a, b, s); }
Array remainder(Operand a, Operand b, Stream s) { return binary(Fn::remainder, a, b, s); }
Array maximum(Operand a, Operand b, Stream s) { return binary(Fn::maximum, a, b, s); }
Array minimum(Operand a, Operand b, Stream s) { return binary(Fn::minimum, a, b, s); }
Array logaddexp(Operand a, Operand b, Stream s) { return binary(Fn::logaddexp, a, b, s); }
Array arctan2(Operand a, Operand b, Stream s) { return binary(Fn::arctan2, a, b, s); }
Array equal(Operand a, Operand b, Stream s) { return binary(Fn::equal, a, b, s); }
Array not_equal(Operand a, Operand b, Stream s) { return binary(Fn::not_equal, a, b, s); }
Array less(Operand a, Operand b, Stream s) { return binary(Fn::less, a, b, s); }
Array less_equal(Operand a, Operand b, Stream s) { return binary(Fn::less_equal, a, b, s); }
Array greater(Operand a, Operand b, Stream s) { return binary(Fn::greater, a, b, s); }
Array greater_equal(Operand a, Operand b, Stream s) { return binary(Fn::greater_equal, a, b, s); }
Array logical_and(Operand a, Operand b, Stream s) { return binary(Fn::logical_and, a, b, s); }
Array logical_or(Operand a, Operand b, Stream s) { return binary(Fn::logical_or, a, b, s); }
Array bitwise_and(Operand a, Operand b, Stream s) { return binary(Fn::bitwise_and, a, b, s); }
Array bitwise_or(Operand a, Operand b, Stream s) { return binary(Fn::bitwise_or, a, b, s); }
Array bitwise_xor(Operand a, Operand b, Stream s) { return binary(Fn::bitwise_xor, a, b, s); }
Array left_shift(Operand a, Operand b, Stream s) { return shift(Fn::left_shift, a, b, s); }
Array right_shift(Operand a, Operand b, Stream s) { return shift(Fn::right_shift, a, b, s); }

// `square` gives the same bits, and has the cheaper derivative.
Array power(Operand a, Operand b, Stream s) {
  const bool is_square = b.array() == nullptr && b.number().real() == 2 && b.number().imag() == 0;
  if (is_square) return square(as_array("power", a, common_dtype(a, b), s), s);
  return binary(Fn::power, a, b, s);
}

Array logical_xor(Operand a, Operand b, Stream s) {
  broadcast_shapes("logical_xor", a.to_array().shape(), b.to_array().shape());
  return not_equal(as_array("logical_xor", a, Dtype::bool_, s),
                   as_array("logical_xor", b, Dtype::bool_, s), s);
}

Array bitwise_invert(const Array& a, Stream s) {
  return unary(a.dtype() == Dtype::bool_ ? Fn::logical_not : Fn::bitwise_invert, a, s);
}

Array real(const Array& a, Stream s) {
  return is_complex(a.dtype()) ? astype(a, Dtype::float32, s) : a;
}
Array imag(const Array& a, Stream s) {
  return is_complex(a.dtype()) ? real(unary(Fn::imag, a, s), s) : zeros_like(a, {}, s);
}
Array conjugate(const Array& a, Stream s) {
  return is_complex(a.dtype()) ? unary(Fn::conjugate, a, s) : a;
}
Array abs(const Array& a, Stream s) { return real(unary(Fn::abs, a, s), s); }

Array reciprocal(const Array& a, Stream s) { return divide(1, a, s); }
Array degrees(const Array& a, Stream s) { return multiply(a, 180 / std::numbers::pi, s); }
Array radians(const Array& a, Stream s) { return multiply(a, std::numbers::pi / 180, s); }

Array floor(const Array& a, Stream s) { return is_inexact(a.dtype()) ? unary(Fn::floor, a, s) : a; }
Array ceil(const Array& a, Stream s) { return is_inexact(a.dtype()) ? unary(Fn::ceil, a, s) : a; }

Array trunc(const Array& a, Stream s) {
  require(!is_complex(a.dtype()), "trunc", "the input must be real, got {}", a.dtype());
  return is_inexact(a.dtype()) ? where(less(a, 0, s), ceil(a, s), floor(a, s), s) : a;
}

Array round(const Array& a, int decimals, Stream s) {
  if (!is_inexact(a.dtype()) && decimals >= 0) return a;
  if (decimals == 0) return unary(Fn::round, a, s);
  const StreamScope scope(s);
  const Array x = astype(a, is_inexact(a.dtype()) ? lane_dtype(a.dtype()) : Dtype::float64);
  const double unit =
      std::min(std::pow(10.0, std::abs(static_cast<double>(decimals))), finfo(x.dtype()).max);
  const Array rounded = decimals > 0 ? round(x * unit) / unit : round(x / unit) * unit;
  return astype(where(isfinite(rounded), rounded, x), a.dtype());
}

Array isnan(const Array& a, Stream s) { return not_equal(a, a, s); }
Array isposinf(const Array& a, Stream s) { return equal(a, HUGE_VAL, s); }
Array isneginf(const Array& a, Stream s) { return equal(a, -HUGE_VAL, s); }

Array isinf(const Array& a, Stream s) {
  if (is_complex(a.dtype())) return logical_or(isinf(real(a, s), s), isinf(imag(a, s), s), s);
  return isposinf(abs(a, s), s);
}

Array isfinite(const Array& a, Stream s) { return equal(subtract(a, a, s), false, s); }

Array where(Operand condition, Operand x, Operand y, Stream s) {
  const Dtype dtype = common_dtype(x, y);
  return apply(Fn::where, dtype,
               {as_array("where", condition, Dtype::bool_, s), as_array("where", x, dtype, s),
                as_array("where", y, dtype, s)},
               s);
}

Array clip(const Array& a, std::optional<Operand> low, std::optional<Operand> high, Stream s) {
  require(low || high, "clip", "at least one of the two bounds must be given");
  for (const std::optional<Operand>& bound : {low, high}) {
    if (bound && bound->array() != nullptr)
      broadcast_shapes("clip", a.shape(), bound->array()->shape());
  }
  const Array raised = low ? maximum(a, *low, s) : a;
  return high ? minimum(raised, *high, s) : raised;
}

Array nan_to_num(const Array& a, double nan, std::optional<double> posinf,
                 std::optional<double> neginf, Stream s) {
  if (!is_inexact(a.dtype())) return a;
  require(!is_complex(a.dtype()), "nan_to_num", "the input must be real, got {}", a.dtype());
  const StreamScope scope(s);
  const FloatInfo limits = finfo(a.dtype());
  const Array bounded = where(isposinf(a), posinf.value_or(limits.max),
                              where(isneginf(a), neginf.value_or(limits.min), a));
  return where(isnan(a), nan, bounded);
}

Array isclose(Operand a, Operand b, double rtol, double atol, bool equal_nan, Stream s) {
  const StreamScope scope(s);
  const Dtype common = common_dtype(a, b);
  const Dtype dtype = is_inexact(common) ? lane_dtype(common) : Dtype::float64;
  const Array x = astype(as_array("isclose", a, common), dtype);
  const Array y = astype(as_array("isclose", b, common), dtype);
  broadcast_shapes("isclose", x.shape(), y.shape());
  const Array close = (x == y) | (isfinite(x) & isfinite(y) & (abs(x - y) <= atol + rtol * abs(y)));
  return equal_nan ? close | (isnan(x) & isnan(y)) : close;
}

std::pair<Array, Array> divmod(Operand a, Operand b, Stream s) {
  return {floor_divide(a, b, s), remainder(a, b, s)};
}

}  // namespace treadle
