// Arithmetic on a script's own numbers. Integers wrap at 64 bits, and divide as in Python.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>

#include "script/builtins.h"

namespace treadle::torch::script {
namespace {

using Tag = Value::Tag;

double real(const Value& number) { return number.to_scalar().real(); }
std::uint64_t bits(const Value& number) { return number.to_scalar().bits(); }
Index whole(const Value& number) { return static_cast<Index>(bits(number)); }
Value wrapped(std::uint64_t pattern) { return Value(static_cast<Index>(pattern)); }
bool any_real(Arguments a) { return std::ranges::count(a, Tag::real, &Value::tag) > 0; }

template <class Op>
Value arithmetic(Arguments a) {
  return any_real(a) ? Value(Op()(real(a[0]), real(a[1]))) : wrapped(Op()(bits(a[0]), bits(a[1])));
}

template <class Op>
Value comparison(Arguments a) {
  return Value(any_real(a) ? Op()(real(a[0]), real(a[1])) : Op()(whole(a[0]), whole(a[1])));
}

template <class Op>
Value bitwise(Arguments a) {
  require(!any_real(a), "a float has no bits");
  const std::uint64_t result = Op()(bits(a[0]), bits(a[1]));
  const bool are_bools = a[0].tag() == Tag::boolean && a[1].tag() == Tag::boolean;
  return are_bools ? Value(result != 0) : wrapped(result);
}

Index shift_of(Arguments a) {
  require(whole(a[1]) >= 0 && whole(a[1]) < 64, "cannot shift by {} bits", whole(a[1]));
  return whole(a[1]);
}

Value remainder(Arguments a) {
  if (any_real(a)) {
    const double rest = std::fmod(real(a[0]), real(a[1]));
    return Value(rest != 0 && (rest < 0) != (real(a[1]) < 0) ? rest + real(a[1]) : rest);
  }
  const Index divisor = whole(a[1]);
  require(divisor != 0, "ZeroDivisionError: an integer is divided by zero");
  const Index rest = divisor == -1 ? 0 : whole(a[0]) % divisor;
  return Value(rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest);
}

Value floor_divide(Arguments a) {
  if (any_real(a)) return Value(std::floor(real(a[0]) / real(a[1])));
  const bool is_exact = whole(remainder(a)) == 0;
  if (whole(a[1]) == -1) return wrapped(-bits(a[0]));
  const bool rounds_up = !is_exact && (whole(a[0]) < 0) != (whole(a[1]) < 0);
  return Value(whole(a[0]) / whole(a[1]) - (rounds_up ? 1 : 0));
}

Value negative(Arguments a) { return any_real(a) ? Value(-real(a[0])) : wrapped(-bits(a[0])); }

template <class Op>
Value extreme(Arguments a) {
  const Value& chosen = a[comparison<Op>(a).to_boolean() ? 1 : 0];
  return any_real(a) ? Value(real(chosen)) : chosen;
}

template <Builtin::Run combine>
Value folded(Arguments a) {
  const Value::Items& items = a[0].items();
  require(!items.empty(), "the list is empty");
  Value result = items[0];
  for (std::size_t i = 1; i < items.size(); ++i) result = combine(std::array{result, items[i]});
  return result;
}

Value sum(Arguments a) {
  return a[0].items().empty() ? Value(Index{0}) : folded<arithmetic<std::plus<>>>(a);
}

Value truncated(double number) {
  require(std::abs(number) < 0x1p63, "{} cannot be converted to an int", number);
  return Value(static_cast<Index>(number));
}

template <class T>
Value parsed(Arguments a) {
  const std::string& text = a[0].to_text();
  const char* end = text.data() + text.size();
  T number = 0;
  const std::from_chars_result read = std::from_chars(text.data(), end, number);
  require(read.ec == std::errc() && read.ptr == end, "'{}' is no number", text);
  return Value(number);
}

Value number_in(const Value& value) {
  return is_tensor(value) ? Value(value.to_tensor().item()) : value;
}

Value to_integer(Arguments a) {
  const Value number = number_in(a[0]);
  return number.tag() == Tag::real ? truncated(real(number)) : Value(whole(number));
}

template <double (*function)(double)>
Value of_real(Arguments a) {
  return Value(function(real(a[0])));
}

template <double (*function)(double)>
Value rounded(Arguments a) {
  return any_real(a) ? truncated(function(real(a[0]))) : a[0];
}

Value range_length(Arguments a) {
  const Index step = whole(a[2]);
  require(step != 0, "the step of a range must not be zero");
  if (step > 0 ? whole(a[0]) >= whole(a[1]) : whole(a[0]) <= whole(a[1])) return Value(Index{0});
  const std::uint64_t distance = step > 0 ? bits(a[1]) - bits(a[0]) : bits(a[0]) - bits(a[1]);
  return wrapped((distance - 1) / (step > 0 ? bits(a[2]) : -bits(a[2])) + 1);
}

}  // namespace

std::vector<Builtin> number_builtins() {
  constexpr const char* one = "number";
  constexpr const char* two = "number number";
  return {
      {"add", two, arithmetic<std::plus<>>},
      {"sub", two, arithmetic<std::minus<>>},
      {"mul", two, arithmetic<std::multiplies<>>},
      {"div", two, [](Arguments a) { return Value(real(a[0]) / real(a[1])); }},
      {"floordiv", two, floor_divide},
      {"remainder", two, remainder},
      {"divmod", two, [](Arguments a) { return Value::tuple({floor_divide(a), remainder(a)}); }},
      {"fmod", two, [](Arguments a) { return Value(std::fmod(real(a[0]), real(a[1]))); }},
      {"pow", two, [](Arguments a) { return Value(std::pow(real(a[0]), real(a[1]))); }},
      {"atan2", two, [](Arguments a) { return Value(std::atan2(real(a[0]), real(a[1]))); }},
      {"log", two, [](Arguments a) { return Value(std::log(real(a[0])) / std::log(real(a[1]))); }},
      {"neg", one, negative},
      {"abs", one, [](Arguments a) { return std::signbit(real(a[0])) ? negative(a) : a[0]; }},
      {"min", two, extreme<std::greater<>>},
      {"max", two, extreme<std::less<>>},
      {"min", "list", folded<extreme<std::greater<>>>},
      {"max", "list", folded<extreme<std::less<>>>},
      {"sum", "list", sum},

      {"eq", two, comparison<std::equal_to<>>},
      {"ne", two, comparison<std::not_equal_to<>>},
      {"lt", two, comparison<std::less<>>},
      {"le", two, comparison<std::less_equal<>>},
      {"gt", two, comparison<std::greater<>>},
      {"ge", two, comparison<std::greater_equal<>>},
      {"__and__", two, bitwise<std::bit_and<>>},
      {"__or__", two, bitwise<std::bit_or<>>},
      {"__xor__", two, bitwise<std::bit_xor<>>},
      {"__lshift__", "int int", [](Arguments a) { return wrapped(bits(a[0]) << shift_of(a)); }},
      {"__rshift__", "int int", [](Arguments a) { return Value(whole(a[0]) >> shift_of(a)); }},

      {"int", "str", parsed<Index>},
      {"int", "any", to_integer},
      {"float", "str", parsed<double>},
      {"float", "any", [](Arguments a) { return Value(real(number_in(a[0]))); }},
      {"number", "any", [](Arguments a) { return number_in(a[0]); }},
      {"floor", one, rounded<std::floor>},
      {"ceil", one, rounded<std::ceil>},
      {"round", one, of_real<std::nearbyint>},
      {"fabs", one, of_real<std::fabs>},
      {"sqrt", one, of_real<std::sqrt>},
      {"exp", one, of_real<std::exp>},
      {"expm1", one, of_real<std::expm1>},
      {"log", one, of_real<std::log>},
      {"log1p", one, of_real<std::log1p>},
      {"log10", one, of_real<std::log10>},
      {"sin", one, of_real<std::sin>},
      {"cos", one, of_real<std::cos>},
      {"tan", one, of_real<std::tan>},
      {"asin", one, of_real<std::asin>},
      {"acos", one, of_real<std::acos>},
      {"atan", one, of_real<std::atan>},
      {"sinh", one, of_real<std::sinh>},
      {"cosh", one, of_real<std::cosh>},
      {"tanh", one, of_real<std::tanh>},
      {"erf", one, of_real<std::erf>},
      {"isnan", one, [](Arguments a) { return Value(std::isnan(real(a[0]))); }},
      {"isinf", one, [](Arguments a) { return Value(std::isinf(real(a[0]))); }},
      {"isfinite", one, [](Arguments a) { return Value(std::isfinite(real(a[0]))); }},

      {"__range_length", "int int int", range_length},
      {"__derive_index", "int int int",
       [](Arguments a) { return wrapped(bits(a[1]) + bits(a[0]) * bits(a[2])); }},
  };
}

}  // namespace treadle::torch::script
