#include <cstdlib>

#include "matmul_reference.h"

namespace treadle::test {
namespace {

std::vector<Quantization> affine_formats() {
  std::vector<Quantization> formats;
  for (int bits : {1, 2, 3, 4, 5, 6, 8}) {
    for (int group_size : {16, 32, 64, 128}) formats.push_back({group_size, bits});
  }
  return formats;
}

std::vector<Quantization> every_format() {
  std::vector<Quantization> formats = affine_formats();
  for (const char* mode : {"mxfp4", "mxfp8", "nvfp4"}) formats.push_back(Quantization::of(mode));
  return formats;
}

/// What the length of a row must be a multiple of.
Index row_step(const Quantization& format) {
  return format.mode == "affine" ? std::max(format.group_size, 32) : format.group_size;
}

/// A float of one sign bit, `bits` in all, and that many of mantissa.
double minifloat(int code, int bits, int mantissa_bits) {
  if (bits == 8 && code % 128 == 127) return nan;
  const int exponent = code % (1 << (bits - 1)) >> mantissa_bits;
  const int bias = (1 << (bits - mantissa_bits - 2)) - 1;
  const double fraction = std::ldexp(code % (1 << mantissa_bits), -mantissa_bits);
  const double size = std::ldexp((exponent > 0) + fraction, std::max(exponent, 1) - bias);
  return code >> (bits - 1) != 0 ? -size : size;
}

double element_of(double code, const Quantization& format) {
  return format.mode == "affine"
             ? code
             : minifloat(static_cast<int>(code), format.bits, format.bits == 4 ? 1 : 3);
}

double scale_of(double stored, const Quantization& format) {
  if (format.mode == "affine") return stored;
  return format.mode == "nvfp4" ? minifloat(static_cast<int>(stored), 8, 3)
                                : std::exp2(stored - 127);
}

std::string name_of_format(const Quantization& format) {
  return format.mode + ", " + std::to_string(format.bits) + " bits in groups of " +
         std::to_string(format.group_size);
}

/// The two terms of each weight.
struct Terms {
  Dense scaled_codes;
  Dense biases;

  Dense values() const { return map_f64(scaled_codes, biases, std::plus<>()); }
  Dense sizes() const {
    return map_f64(magnitudes(scaled_codes), magnitudes(biases), std::plus<>());
  }
};

/// Reads the codes from one stream of bits, as the header describes them.
Terms unpack(const QuantizedArray& w, const Quantization& format) {
  const Dense words = w.codes;
  const Dense scales = w.scales;
  const Dense biases = w.biases ? Dense(*w.biases) : Dense(scales.shape);
  Shape shape = scales.shape;
  shape.back() *= format.group_size;
  Terms terms{Dense(shape), Dense(shape)};
  for (Index i = 0; i < terms.biases.size(); ++i) {
    const Index word = i * format.bits / 32;
    auto stream = static_cast<std::uint64_t>(words[word]);
    if (word + 1 < words.size()) stream |= static_cast<std::uint64_t>(words[word + 1]) << 32;
    const auto code = static_cast<double>((stream >> (i * format.bits % 32)) % (1 << format.bits));
    terms.scaled_codes[i] =
        scale_of(scales[i / format.group_size], format) * element_of(code, format);
    terms.biases[i] = biases[i / format.group_size];
  }
  return terms;
}

/// Any codes, with scales of both signs.
QuantizedArray random_weights(const Shape& shape, Dtype dtype, const Quantization& format,
                              Layout layout = Layout::borrowed) {
  Shape words = shape;
  Shape groups = shape;
  words.back() = shape.back() * format.bits / 32;
  groups.back() /= format.group_size;
  if (format.mode != "affine") {
    Dense codes = random_array(words, Dtype::uint32, {1, 0, 0x1p32});
    for (double& word : codes.values) {  // No byte is left as the code of NaN.
      const auto bits = static_cast<std::uint32_t>(word);
      if (format.bits == 8) word = bits ^ (((bits & 0x7f7f7f7f) + 0x01010101) >> 7 & 0x01010101);
    }
    const double one = format.mode == "nvfp4" ? 56 : 127 - format.bits;
    return {array_of(codes, Dtype::uint32, layout),
            random_array(groups, Dtype::uint8, {2, one - 4, one, layout})};
  }
  const double step = 1.0 / (1 << format.bits);
  return {random_array(words, Dtype::uint32, {1, 0, 0x1p32, layout}),
          random_array(groups, dtype, {2, -step, step, layout}),
          random_array(groups, dtype, {3, -0.5, 0.5, layout})};
}

/// Activations that lose nothing as 8-bit integers: multiples of a power of two, which changes from
/// group to group, with 127 times that in every 8. For 8-bit weights, pairs have opposite signs.
Array whole_activations(const Shape& shape, Dtype dtype, const Quantization& format,
                        Layout layout) {
  Dense x = random_array(shape, Dtype::int32, {.low = -127, .high = 128});
  for (Index i = 0; i < x.size(); ++i) {
    if (i % 8 == i / 8 % 8) x[i] = x[i] < 0 ? -127 : 127;
    if (format.bits == 8 && x[i] == 0) x[i] = 1;
    if (format.bits == 8 && i % 2 == 1) x[i] = std::copysign(x[i], -x[i - 1]);
    x[i] = std::ldexp(x[i], -6 - static_cast<int>(i / format.group_size % 3));
  }
  return array_of(x, dtype, layout);
}

bool may_round_activations(Dtype dtype, bool transpose, const Quantization& format) {
  const char* exact = std::getenv("TREADLE_EXACT");
  if (exact != nullptr && std::string_view(exact) == "1") return false;
  return is_half(dtype) && transpose && format.mode != "mxfp8";
}

/// Rounding moves each activation by at most half a step, which is 1/127 of the largest among its
/// 32, and each move is multiplied by no more than the size of a weight. So the sum of those
/// products bounds the error. The moves are also independent and uniform, with variance step^2/12,
/// and the chance that a sum of such terms passes seven standard deviations is below 5e-11.
Dense rounding_bounds(const Dense& x, const Dense& sizes, const Quantization& format) {
  const std::string set = instruction_set();
  const bool limits_pairs = format.bits == 8 && (set == "avx2" || set == "avx512");
  Dense steps = magnitudes(x);
  for (Index first = 0; first + 32 <= x.size(); first += 32) {
    double step = *std::max_element(&steps[first], &steps[first] + 32) / 127;
    for (Index i = first; limits_pairs && i < first + 32; i += 2)
      step = std::max(step, std::abs(x[i] + x[i + 1]) / 126);
    std::fill_n(&steps[first], 32, step);
  }
  const auto squared = [](double value) { return value * value; };
  return map_f64(
      matmul_f64(steps, sizes), matmul_f64(map_f64(steps, squared), map_f64(sizes, squared)),
      [](double sum, double squares) { return std::min(sum / 2, 7 * std::sqrt(squares / 12)); });
}

/// `rounded_for` is the format for which the activations may have been rounded, or null.
testing::AssertionResult is_product(const Array& result, const Dense& x, const Terms& w,
                                    bool transpose, const Quantization* rounded_for = nullptr) {
  const Dense values = transpose ? transposed(w.values()) : w.values();
  const Dense sizes = transpose ? transposed(w.sizes()) : w.sizes();
  Values bounds = matmul_f64(magnitudes(x), sizes).values;
  for (double& bound : bounds) bound *= summation_error(result.dtype(), x.shape.back());
  if (rounded_for != nullptr) {
    const Dense extra = rounding_bounds(x, sizes, *rounded_for);
    for (Index i = 0; i < extra.size(); ++i) bounds[i] += extra[i];
  }
  return close(result, matmul_f64(x, values), computed(result.dtype(), 1).plus(bounds));
}

void check_product(const Shape& input, const Shape& weights, bool transpose, Dtype dtype,
                   const Quantization& format, Layout input_layout = Layout::borrowed,
                   Layout weight_layout = Layout::borrowed) {
  const QuantizedArray w = random_weights(weights, dtype, format, weight_layout);
  const Terms terms = unpack(w, format);
  const Array x = random_array(input, dtype, {.layout = input_layout});
  const bool rounds = may_round_activations(dtype, transpose, format) && input.back() % 32 == 0;
  const Array result = quantized_matmul(x, w, transpose, format);
  EXPECT_EQ(result.dtype(), dtype);
  EXPECT_TRUE(is_product(result, x, terms, transpose, rounds ? &format : nullptr))
      << describe({x, w.codes}) << "; " << name_of_format(format) << "; transpose " << transpose;
  if (!rounds || input_layout == Layout::repeated_columns) return;
  const Array whole = whole_activations(input, dtype, format, input_layout);
  EXPECT_TRUE(is_product(quantized_matmul(whole, w, true, format), whole, terms, true))
      << "whole " << describe({whole, w.codes}) << "; " << name_of_format(format);
}

TEST(Dequantize, ScalesAndShiftsEveryCode) {
  int turn = 0;
  for (const Quantization& format : every_format()) {
    for (Dtype dtype : float_dtypes) {
      for (const Shape& shape : {Shape{2, 3, 3 * row_step(format)}, {0, row_step(format)}}) {
        const QuantizedArray w = random_weights(shape, dtype, format, nth_layout(++turn / 3));
        const Terms terms = unpack(w, format);
        const Values bounds = map_f64(terms.sizes(), [=](double size) {
                                return size * compute_epsilon(dtype);
                              }).values;
        EXPECT_TRUE(
            close(dequantize(w, format, dtype), terms.values(), computed(dtype, 1).plus(bounds)))
            << name_of_format(format) << "; " << describe(w.codes);
      }
    }
  }
}

TEST(Quantize, StaysWithinAStepAndRoundsToNearest) {
  int turn = 0;
  for (const Quantization& format : affine_formats()) {
    for (Dtype dtype : float_dtypes) {
      const Layout layout = layouts[++turn % 7];
      const Array w = random_array({2, 5, 384}, dtype, {.low = -1, .high = 3, .layout = layout});
      SCOPED_TRACE(name_of_format(format) + "; " + describe(w));
      const QuantizedArray packed = quantize(w, format);
      ASSERT_EQ(packed.codes.shape(), (Shape{2, 5, 12 * format.bits}));
      ASSERT_EQ(packed.scales.dtype(), dtype);
      const Dense values = unpack(packed, format).values();
      const double step = 4.0 / ((1 << format.bits) - 1);
      const double stored = 4 * ulp_at(1, dtype);  // The scale and the bias are rounded.
      EXPECT_TRUE(close(w, values, Tolerance{}.plus({step + stored})));
      double squares = 0;
      for (double error : map_f64(w, values, std::minus<>()).values) squares += error * error;
      // Rounding to nearest gives 0.29 steps, and rounding down 0.58.
      EXPECT_LT(std::sqrt(squares / w.size()), 0.35 * step + stored / 4);
    }
  }
}

TEST(Quantize, PicksTheNearestSmallFloatUnderAFittingScale) {
  int turn = 0;
  for (const char* mode : {"mxfp4", "mxfp8", "nvfp4"}) {
    const Quantization format = Quantization::of(mode);
    for (Dtype dtype : float_dtypes) {
      const Array w = random_array({2, 3, 5 * format.group_size}, dtype,
                                   {.low = -9, .high = 7, .layout = layouts[++turn % 7]});
      const QuantizedArray packed = quantize(w, format);
      const Dense wanted = w;
      const Dense values = unpack(packed, format).values();
      const Dense scales = packed.scales;
      for (Index i = 0; i < wanted.size(); ++i) {
        const double scale = scale_of(scales[i / format.group_size], format);
        double least = inf;
        for (int code = 0; code < 1 << format.bits; ++code)
          least = std::fmin(least, std::abs(scale * element_of(code, format) - wanted[i]));
        ASSERT_NEAR(std::abs(values[i] - wanted[i]), least, 2e-6) << mode << " at " << i;
        if (i % format.group_size != 0) continue;
        const Values sizes = magnitudes(wanted).values;
        const double filled = *std::max_element(&sizes[i], &sizes[i] + format.group_size) / scale /
                              (format.bits == 4 ? 6 : 448);
        ASSERT_TRUE(format.mode == "nvfp4" ? std::abs(filled - 1) <= 0.0625
                                           : filled > 0.5 && filled <= 1)
            << mode << ": " << filled;
      }
    }
  }
}

TEST(Quantize, KeepsNanInItsGroup) {
  for (const Quantization& format : every_format()) {
    Dense w(Shape{1, 2 * format.group_size});
    w[3] = nan;
    const Dense values = dequantize(quantize(array_of(w, Dtype::float32), format), format);
    EXPECT_TRUE(std::isnan(values[3]) && values[format.group_size] == 0) << name_of_format(format);
  }
}

TEST(Dequantize, ReadsEveryE4M3Code) {
  std::uint8_t codes[256];
  Dense values(Shape{1, 256});
  for (int code = 0; code < 256; ++code) values[code] = minifloat(codes[code] = code, 8, 3);
  const QuantizedArray w{array_of_bytes(codes, {1, 64}, Dtype::uint32),
                         full({1, 8}, 127, Dtype::uint8)};
  EXPECT_TRUE(close(dequantize(w, Quantization::of("mxfp8"), Dtype::float32), values));
}

TEST(Fp8, ConvertsEveryCodeAndRoundsTiesToEven) {
  Dense codes(Shape{256});
  Dense values(Shape{256});
  for (int code = 0; code < 256; ++code)
    values[code] = minifloat(static_cast<int>(codes[code] = code), 8, 3);
  EXPECT_TRUE(close(from_fp8(array_of(codes, Dtype::uint8), Dtype::float32), values));
  EXPECT_TRUE(close(to_fp8(from_fp8(array_of(codes, Dtype::uint8), Dtype::float32)), codes));
  EXPECT_TRUE(close(to_fp8(vector_of({1.0625, 1.1875, 0x1p-10, 0x3p-10, 500, -inf})),
                    Dense({6}, {56, 58, 0, 2, 126, 254})));
}

TEST(Quantize, KeepsConstantGroups) {
  for (Dtype dtype : float_dtypes) {
    const Dense rows = broadcast({{3, 1}, {0, 1.5, -0.25}}, {3, 64});
    EXPECT_TRUE(close(dequantize(quantize(array_of(rows, dtype))), rows, ulps(dtype, 2)));
  }
}

TEST(QuantizedMatmul, EveryFormatInBothOrientations) {
  for (const Quantization& format : every_format()) {
    const Index width = 3 * row_step(format);
    for (Dtype dtype : float_dtypes) {
      for (Index rows : {1, 3, 14}) {
        check_product({rows, width}, {19, width}, true, dtype, format);
        check_product({rows, 19}, {19, width}, false, dtype, format);
      }
    }
  }
}

TEST(QuantizedMatmul, EveryFormatWithEveryCountOfRows) {
  for (const Quantization& format : every_format()) {
    for (Index rows = 1; rows <= 13; ++rows) {
      const Index depth = std::max(format.group_size, 32) * (1 + rows % 5);
      const Dtype half = rows % 2 == 0 ? Dtype::float16 : Dtype::bfloat16;
      check_product({rows, depth}, {3 * rows + 1, depth}, true, half, format);
      if (format.bits % 4 == 0)
        check_product({rows, depth}, {3 * rows + 1, depth}, true, Dtype::float32, format);
    }
  }
}

TEST(QuantizedMatmul, RowsOfEveryCountOfGroups) {
  for (const Quantization& format : every_format()) {
    for (Index steps : {1, 2, 3, 4, 7, 8, 15, 16, 17, 35}) {
      const Index depth = steps * std::max(format.group_size, 32);
      for (Dtype dtype : {Dtype::float32, Dtype::bfloat16})
        check_product({1, depth}, {5, depth}, true, dtype, format);
      check_product({7, depth}, {5, depth}, true, Dtype::float16, format);
    }
    const Index deep = 258 * format.group_size;
    check_product({1, deep}, {2, deep}, true, Dtype::bfloat16, format);
  }
}

TEST(QuantizedMatmul, ANanScaleStaysInItsColumn) {
  for (const Quantization& format : affine_formats()) {
    for (const Index rows : {1, 3}) {
      for (const Index steps : {1, 9}) {
        const Index depth = steps * row_step(format);
        QuantizedArray w = random_weights({6, depth}, Dtype::bfloat16, format);
        const Array x = random_array({rows, depth}, Dtype::bfloat16);
        Dense expected = quantized_matmul(x, w, true, format);
        for (Index row = 0; row < rows; ++row) expected[6 * row + 2] = nan;
        const Array is_hit = reshape(arange(6) == 2, {6, 1});
        w = {w.codes, where(is_hit, nan, w.scales), where(is_hit, nan, *w.biases)};
        EXPECT_TRUE(close(quantized_matmul(x, w, true, format), expected))
            << name_of_format(format) << "; " << describe(x);
      }
    }
  }
}

TEST(QuantizedMatmul, ManyRowsAndColumns) {
  for (int bits : {3, 4, 8}) {
    for (Dtype dtype : {Dtype::float32, Dtype::bfloat16}) {
      check_product({1, 192}, {531, 192}, true, dtype, {64, bits});
      check_product({13, 1088}, {67, 1088}, true, dtype, {64, bits});
      check_product({139, 64}, {273, 64}, true, dtype, {32, bits});
      check_product({13, 270}, {270, 320}, false, dtype, {64, bits});
    }
  }
}

TEST(QuantizedMatmul, AFewRowsWeighShortLines) {
  int turn = 0;
  for (int bits : {4, 8}) {
    for (const auto& [width, group_size] :
         {std::pair{32, 16}, {96, 32}, {64, 64}, {256, 64}, {384, 128}}) {
      for (Index rows = 1; rows <= 8; ++rows) {
        const Index depth = ++turn % 3 == 0 ? 64 : 7 + 13 * rows;
        check_product({rows, depth}, {depth, width}, false, float_dtypes[turn / 2 % 3],
                      {group_size, bits}, Layout::borrowed, nth_layout(turn / 3));
      }
    }
  }
}

TEST(QuantizedMatmul, EveryLayoutAndBatch) {
  for (Dtype dtype : {Dtype::float32, Dtype::bfloat16}) {
    for (int i = 0; i < std::size(layouts); ++i) {
      const Layout input = nth_layout(i);
      const Layout weights = nth_layout(i + 3);
      check_product({2, 1, 128}, {7, 128}, true, dtype, {}, input, weights);
      check_product({2, 13, 128}, {2, 7, 128}, true, dtype, {}, input, weights);
      check_product({3, 1, 2, 7}, {2, 7, 128}, false, dtype, {}, input, weights);
    }
    check_product({0, 64}, {7, 64}, true, dtype, {});
    check_product({3, 64}, {0, 64}, true, dtype, {});
    check_product({3, 0}, {7, 0}, true, dtype, {});
    check_product({3, 0}, {0, 64}, false, dtype, {});
  }
}

TEST(QuantizedMatmul, LargestCodesAndActivationsDoNotSaturate) {
  for (int bits : {2, 3, 4, 5, 6, 8}) {
    const QuantizedArray w{full({5, 32 * bits}, 0xffffffffU, Dtype::uint32),
                           ones({5, 8}, Dtype::bfloat16), zeros({5, 8}, Dtype::bfloat16)};
    for (Index rows : {1, 20}) {
      for (double value : {-2.0, 2.0}) {
        const Array x = full({rows, 1024}, value, Dtype::bfloat16);
        const Dense expected({rows, 5}, Values(rows * 5, value * 1024 * ((1 << bits) - 1)));
        EXPECT_TRUE(close(quantized_matmul(x, w, true, {128, bits}), expected));
      }
    }
  }
}

TEST(QuantizedMatmul, ZeroNanAndInfinityStayInTheirRows) {
  for (Dtype dtype : float_dtypes) {
    for (Index rows : {4, 20}) {
      Dense x = random_array({rows, 128}, dtype);
      std::fill_n(x.values.begin(), 128, 0);
      x[128 + 70] = nan;
      x[256 + 3] = inf;
      const QuantizedArray w = random_weights({9, 128}, dtype, {});
      const Dense result = quantized_matmul(array_of(x, dtype), w);
      for (Index j = 0; j < 9; ++j) {
        const double column[] = {result[j], result[9 + j], result[18 + j], result[27 + j]};
        EXPECT_TRUE(column[0] == 0 && std::isnan(column[1]) && !std::isfinite(column[2]) &&
                    std::isfinite(column[3]))
            << name_of(dtype) << ", " << rows << " rows: " << testing::PrintToString(column);
      }
    }
  }
}

// Whatever share of a row is huge, the values of at most 1 move by no more than they would alone,
// and the huge ones do not move. With more rows, some tiles mix rounded and declined ones.
TEST(QuantizedMatmul, LargeActivationsDoNotCoarsenTheOthers) {
  int turn = 0;
  for (const Quantization& format : every_format()) {
    for (const Index rows : {1, 4, 27}) {
      const Index depth = std::max(format.group_size, 32) * (++turn % 2 == 0 ? 19 : 2);
      const Dtype dtype = turn % 4 < 2 ? Dtype::float16 : Dtype::bfloat16;
      Dense small = random_array({rows, depth}, dtype, {.low = 0.5, .high = 1});
      Dense x = small;
      for (Index row = 0; row < rows; ++row) {
        constexpr Index gaps[] = {5000, 61, 31, 9, 2, 17};
        const Index gap = gaps[(row + turn / 3) % 6];
        for (Index i = depth - 1 - row % 2; i >= 0; i -= gap) {
          x[row * depth + i] = i % 3 == 0 ? -4096 : 320;
          small[row * depth + i] = 0;
        }
      }
      const QuantizedArray w = random_weights({70, depth}, dtype, format);
      const Terms terms = unpack(w, format);
      const Dense sizes = transposed(terms.sizes());
      Values bounds = matmul_f64(magnitudes(x), sizes).values;
      const Dense moves = rounding_bounds(small, sizes, format);
      for (Index i = 0; i < moves.size(); ++i)
        bounds[i] = bounds[i] * summation_error(dtype, depth) + moves[i];
      EXPECT_TRUE(close(quantized_matmul(array_of(x, dtype), w, true, format),
                        matmul_f64(x, transposed(terms.values())), computed(dtype, 1).plus(bounds)))
          << name_of_format(format) << "; " << rows << " rows";
    }
  }
}

TEST(QuantizedMatmul, GathersThePickedMatrices) {
  const Array left = array_of({{3, 1}, {1, 0, 1}}, Dtype::uint32);
  const Array right = array_of({{4}, {2, 2, 0, 1}}, Dtype::int32, Layout::reversed);
  for (const Quantization& format : every_format()) {
    const Index width = 2 * format.group_size;
    for (Dtype dtype : {Dtype::float32, Dtype::bfloat16}) {
      const QuantizedArray w = random_weights({3, 7, width}, dtype, format);
      const Terms all = unpack(w, format);
      const Terms terms{picked(all.scaled_codes, right), picked(all.biases, right)};
      for (Index rows : {1, 11}) {
        for (bool transpose : {true, false}) {
          const Array x =
              whole_activations({2, rows, transpose ? width : 7}, dtype, format, Layout::padded);
          EXPECT_TRUE(is_product(gather_qmm(x, w, left, right, transpose, format), picked(x, left),
                                 terms, transpose))
              << describe(x) << "; " << name_of_format(format);
        }
      }
    }
  }
}

TEST(QuantizedMatmul, GatherChecksItsIndices) {
  const QuantizedArray w = random_weights({3, 7, 64}, Dtype::float32, {});
  EXPECT_THROW(eval({gather_qmm(ones({1, 1, 64}), w, {}, vector_of({3}, Dtype::uint32))}),
               std::out_of_range);
}

}  // namespace
}  // namespace treadle::test
