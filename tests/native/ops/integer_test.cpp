// Integer arithmetic and casts, against 128-bit integers, since float64 does not hold an int64.

#include <cstring>

#include "support.h"

namespace treadle::test {
namespace {

using Wide = __int128;
using Wides = std::vector<Wide>;

int bits_of(Dtype dtype) { return 8 * static_cast<int>(treadle::size_of(dtype)); }
Wide lowest_of(Dtype dtype) { return is_signed(dtype) ? -(Wide{1} << (bits_of(dtype) - 1)) : 0; }
Wide highest_of(Dtype dtype) { return lowest_of(dtype) + (Wide{1} << bits_of(dtype)) - 1; }

Wide wrapped(Wide value, Dtype dtype) {
  if (dtype == Dtype::bool_) return value != 0 ? 1 : 0;
  return ((value - lowest_of(dtype)) & ((Wide{1} << bits_of(dtype)) - 1)) + lowest_of(dtype);
}

Array integer_array(const Wides& values, Dtype dtype, Layout layout = Layout::owned) {
  const std::size_t width = treadle::size_of(dtype);
  std::vector<char> bytes(values.size() * width);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Wide value = wrapped(values[i], dtype);
    std::memcpy(&bytes[i * width], &value, width);
  }
  return array_of_bytes(bytes.data(), {static_cast<Index>(values.size())}, dtype, layout);
}

/// Small numbers, the neighbours of every width's limits, and random words.
Wides telling_values(Dtype dtype) {
  Wides values = {0, 1, -1, 2, -2, 3, 5, -7, 8, 15, 16, 31, 32, 63, 64, 65, 100};
  for (int power : {7, 8, 15, 16, 24, 31, 32, 51, 53, 63}) {
    for (int step : {-1, 0, 1}) values.push_back((Wide{1} << power) + step);
  }
  Generator generator(1);
  for (int i = 0; i < 7; ++i) values.push_back(generator.word());
  for (Wide& value : values) value = wrapped(value, dtype);
  return values;
}

Wide product(Wide a, Wide b) {
  return static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b);
}
Wide floored_remainder(Wide a, Wide b) { return b == 0 ? 0 : (a % b + b) % b; }

Wide wrapping_power(Wide base, Wide exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? wrapping_power(base, -exponent) : 0;
  if (exponent == 0) return 1;
  return product(wrapping_power(product(base, base), exponent / 2), exponent % 2 == 0 ? 1 : base);
}

struct Binary {
  const char* name;
  Array (*op)(Operand, Operand, Stream);
  Wide (*reference)(Wide, Wide);
  bool gives_bool = false;
  bool takes_bool = true;
};

const Binary binary_functions[] = {
    {"add", add, [](Wide a, Wide b) { return a + b; }},
    {"subtract", subtract, [](Wide a, Wide b) { return a - b; }},
    {"multiply", multiply, product},
    {"floor_divide", floor_divide,
     [](Wide a, Wide b) { return b == 0 ? 0 : (a - floored_remainder(a, b)) / b; }},
    {"remainder", remainder, floored_remainder},
    {"power", power, wrapping_power},
    {"maximum", maximum, [](Wide a, Wide b) { return a > b ? a : b; }},
    {"minimum", minimum, [](Wide a, Wide b) { return a < b ? a : b; }},
    {"bitwise_and", bitwise_and, [](Wide a, Wide b) { return a & b; }},
    {"bitwise_or", bitwise_or, [](Wide a, Wide b) { return a | b; }},
    {"bitwise_xor", bitwise_xor, [](Wide a, Wide b) { return a ^ b; }},
    {"left_shift", left_shift,
     [](Wide a, Wide b) { return b < 0 || b > 63 ? 0 : product(a, Wide{1} << b); }, false, false},
    {"right_shift", right_shift, [](Wide a, Wide b) { return a >> (b < 0 || b > 64 ? 64 : b); },
     false, false},
    {"equal", equal, [](Wide a, Wide b) -> Wide { return a == b; }, true},
    {"not_equal", not_equal, [](Wide a, Wide b) -> Wide { return a != b; }, true},
    {"less", less, [](Wide a, Wide b) -> Wide { return a < b; }, true},
    {"less_equal", less_equal, [](Wide a, Wide b) -> Wide { return a <= b; }, true},
    {"greater", greater, [](Wide a, Wide b) -> Wide { return a > b; }, true},
    {"greater_equal", greater_equal, [](Wide a, Wide b) -> Wide { return a >= b; }, true},
    {"logical_and", logical_and, [](Wide a, Wide b) -> Wide { return a != 0 && b != 0; }, true},
    {"logical_or", logical_or, [](Wide a, Wide b) -> Wide { return a != 0 || b != 0; }, true},
};

TEST(Integer, BinaryFunctionsAreDefinedOnEveryPair) {
  for (Dtype dtype : real_dtypes) {
    if (is_floating(dtype)) continue;
    Wides left;
    Wides right;
    const Wides values = telling_values(dtype);
    for (Wide value : values) {
      left.insert(left.end(), values.size(), value);
      right.insert(right.end(), values.begin(), values.end());
    }
    const Array a = integer_array(left, dtype, Layout::borrowed);
    const Array b = integer_array(right, dtype, Layout::reversed);
    for (const Binary& function : binary_functions) {
      if (dtype == Dtype::bool_ && !function.takes_bool) continue;
      Wides results = left;
      for (Index i = 0; i < a.size(); ++i) results[i] = function.reference(left[i], right[i]);
      const Array expected = integer_array(results, function.gives_bool ? Dtype::bool_ : dtype);
      EXPECT_TRUE(identical(function.op(a, b, {}), expected)) << function.name;
    }
  }
}

TEST(Integer, DivisionIsExactNextToMultiplesOfEverySize) {
  Generator generator(2);
  const auto number_of = [&](int bits) {
    return Wide{generator.word() >> 1 >> (63 - bits)} * (generator.below(2) == 0 ? 1 : -1);
  };
  for (Dtype dtype : integer_dtypes) {
    Wides dividends;
    Wides divisors;
    Wides quotients;
    Wides remainders;
    for (int bits = 1; bits < bits_of(dtype); ++bits) {
      for (int i = 0; i < 300; ++i) {
        const auto divisor_bits = static_cast<int>(generator.below(bits)) + 1;
        const Wide b = wrapped(number_of(divisor_bits), dtype);
        const Wide a = wrapped(product(b, number_of(bits - divisor_bits)) + i % 3 - 1, dtype);
        dividends.push_back(a);
        divisors.push_back(b);
        remainders.push_back(floored_remainder(a, b));
        quotients.push_back(b == 0 ? 0 : (a - remainders.back()) / b);
      }
    }
    const Array a = integer_array(dividends, dtype);
    const Array b = integer_array(divisors, dtype);
    EXPECT_TRUE(identical(floor_divide(a, b), integer_array(quotients, dtype)));
    EXPECT_TRUE(identical(remainder(a, b), integer_array(remainders, dtype)));
  }
}

TEST(Integer, UnaryFunctionsWrap) {
  const std::pair<Array (*)(const Array&, Stream), Wide (*)(Wide)> functions[] = {
      {abs, [](Wide a) { return a < 0 ? -a : a; }},
      {negative, [](Wide a) { return -a; }},
      {sign, [](Wide a) -> Wide { return a < 0 ? -1 : a > 0; }},
      {square, [](Wide a) { return product(a, a); }},
      {bitwise_invert, [](Wide a) { return ~a; }},
      {floor, [](Wide a) { return a; }},
      {ceil, [](Wide a) { return a; }}};
  for (Dtype dtype : integer_dtypes) {
    for (int row = 0; row < std::size(functions); ++row) {
      Wides values = telling_values(dtype);
      const Array result = functions[row].first(integer_array(values, dtype, Layout::stepped), {});
      for (Wide& value : values) value = functions[row].second(value);
      EXPECT_TRUE(identical(result, integer_array(values, dtype))) << "row " << row;
    }
  }
}

TEST(Integer, RealFunctionsGiveFloat32) {
  for (const Array& x : sample_arrays(integer_dtypes)) {
    const Array same = array_of(x, Dtype::float32);
    EXPECT_TRUE(identical(exp(x), exp(same)));
    EXPECT_TRUE(identical(x / x, same / same));
  }
}

TEST(Integer, WideReductionsLoseNoBits) {
  for (Dtype dtype : {Dtype::int32, Dtype::uint32, Dtype::int64, Dtype::uint64}) {
    Wides values = telling_values(dtype);
    const Array x = integer_array(values, dtype);
    Wides sums = values;
    for (std::size_t i = 1; i < sums.size(); ++i) sums[i] += sums[i - 1];
    EXPECT_TRUE(identical(cumsum(x), integer_array(sums, dtype)));
    EXPECT_TRUE(identical(sum(x, 0, true), integer_array({sums.back()}, dtype)));
    std::sort(values.begin(), values.end());
    EXPECT_TRUE(identical(sort(x), integer_array(values, dtype)));
    EXPECT_TRUE(identical(min(x, 0, true), integer_array({values.front()}, dtype)));
    EXPECT_TRUE(identical(max(x, 0, true), integer_array({values.back()}, dtype)));
  }
}

TEST(Cast, KeepsSmallNumbersBetweenAllDtypesAndLayouts) {
  for (const Array& x : sample_arrays(real_dtypes, {.low = 0, .high = 100})) {
    for (Dtype dtype : real_dtypes) {
      const Dense expected = map_f64(x, [=](double value) -> double {
        if (dtype == Dtype::bool_) return value != 0;
        return is_integer(dtype) ? std::trunc(value) : rounded(value, dtype);
      });
      EXPECT_TRUE(identical(astype(x, dtype), array_of(expected, dtype))) << describe(x);
    }
  }
}

TEST(Cast, IntegersWrapOrRound) {
  for (Dtype from : integer_dtypes) {
    const Wides values = telling_values(from);
    const Array x = integer_array(values, from);
    const Dense nearest({x.size()}, Values(values.begin(), values.end()));
    for (Dtype to : real_dtypes) {
      EXPECT_TRUE(is_floating(to) ? close(astype(x, to), nearest, computed(to, 0.5))
                                  : identical(astype(x, to), integer_array(values, to)))
          << "from " << name_of(from);
    }
  }
}

TEST(Cast, FloatsSaturateAndThenWrap) {
  const Values sizes = {0,      0.99,  1.5,          127.5,        128,    255.9,
                        300,    40000, 65504,        7e4,          0x1p31, 3e9,
                        0x1p32, 1e15,  0x1p31 - 0.5, 0x1p51 - 0.5, 0x1p51, 0x1p52 + 1,
                        0x1p63, 1e19,  0x1p64,       1e30,         inf,    nan};
  for (Dtype from : float_dtypes) {
    for (Dtype to : integer_dtypes) {
      const Dtype limits = bits_of(to) < 32 ? Dtype::int32 : to;
      Values points = sizes;
      if (is_signed(limits)) {
        for (double size : sizes) points.push_back(-size);
      }
      const Array x = vector_of(points, from);
      Wides expected;
      for (double value : Dense(x).values) {
        const auto whole =
            static_cast<Wide>(std::isnan(value) ? 0 : std::clamp(value, -1e30, 1e30));
        expected.push_back(std::clamp(whole, lowest_of(limits), highest_of(limits)));
      }
      EXPECT_TRUE(identical(astype(x, to), integer_array(expected, to))) << name_of(from);
    }
    EXPECT_TRUE(
        close(astype(vector_of({nan, -0.0, 1e-4, -inf}, from), Dtype::bool_), {{4}, {1, 0, 1, 1}}));
  }
}

TEST(Cast, EveryHalfWidensExactlyAndEveryTieRoundsToEven) {
  std::vector<std::uint16_t> patterns(1 << 16);
  for (int i = 0; i < patterns.size(); ++i) patterns[i] = i;
  for (Dtype dtype : {Dtype::float16, Dtype::bfloat16}) {
    const Array halves = Array::copy_of(patterns.data(), {1 << 16}, dtype);
    EXPECT_TRUE(identical(astype(halves, Dtype::float32), array_of(halves, Dtype::float32)));
    for (int nudge : {-1, 0, 1}) {
      const Dense near_ties = map_f64(halves, [=](double value) {
        const double tie = value + std::copysign(ulp_at(value, dtype) / 2, value);
        return tie + nudge * ulp_at(tie, Dtype::float32);
      });
      const Array x = array_of(near_ties, Dtype::float32);
      EXPECT_TRUE(close(astype(x, dtype), map_f64(x, [=](double v) { return rounded(v, dtype); })));
    }
  }
}

TEST(Cast, ANanWithOnlyLowBitsStaysNan) {
  const std::vector<std::uint32_t> words(35, 0x7f800001U);
  const Array x = Array::copy_of(words.data(), {35}, Dtype::float32);
  for (Dtype dtype : float_dtypes) EXPECT_TRUE(close(astype(x, dtype), {{35}, Values(35, nan)}));
}

TEST(Cast, RealsPassThroughComplex) {
  for (const Array& x : sample_arrays(real_dtypes)) {
    const Array z = astype(x, Dtype::complex64);
    EXPECT_TRUE(identical(astype(z, Dtype::float32), array_of(x, Dtype::float32))) << describe(x);
    EXPECT_TRUE(close(imag(z), Dense(x.shape())));
  }
}

}  // namespace
}  // namespace treadle::test
