// Reductions, arg-reductions and scans.

#include "support.h"

namespace treadle::test {
namespace {

double larger(double a, double b) { return a > b || std::isnan(a) ? a : b; }
double smaller(double a, double b) { return a < b || std::isnan(a) ? a : b; }

struct Fold {
  const char* name;
  Array (*reduce)(const Array&, const AxisSet&, bool, Stream);
  Array (*scan)(const Array&, std::optional<int>, bool, bool, Stream);
  double (*step)(double, double);
  double start;
};

const Fold sums{"sum", sum, cumsum, [](double a, double b) { return a + b; }, 0};
const Fold products{"prod", prod, cumprod, [](double a, double b) { return a * b; }, 1};
const Fold maxima{"max", max, cummax, larger, -inf};
const Fold minima{"min", min, cummin, smaller, inf};
const Fold alls{"all", all, nullptr, [](double a, double b) -> double { return a && b != 0; }, 1};
const Fold anys{"any", any, nullptr, [](double a, double b) -> double { return a || b != 0; }, 0};

Dense folded(const Fold& fold, const Dense& x, const Axes& axes) {
  return reduce_lanes(x, axes, [&](const Values& lane) {
    double result = fold.start;
    for (double value : lane) result = fold.step(result, value);
    return result;
  });
}

Dense scanned(const Fold& fold, const Dense& x, int axis, bool reverse, bool inclusive,
              double start) {
  return map_lanes(x, axis, [&](Values lane) {
    double result = start;
    for (std::size_t i = 0; i < lane.size(); ++i) {
      double& value = lane[reverse ? lane.size() - 1 - i : i];
      const double before = std::exchange(result, fold.step(result, value));
      value = inclusive ? result : before;
    }
    return lane;
  });
}

/// The bound for folding `count` terms, where `sizes` is the same fold of their magnitudes.
Tolerance tolerance_of(const Fold& fold, Dtype dtype, Dense sizes, Index count) {
  if (!is_floating(dtype) || (&fold != &sums && &fold != &products)) return {};
  // Each multiplication may move the whole product by half an epsilon, here and in the reference.
  const double share =
      &fold == &sums ? summation_error(dtype, count) : compute_epsilon(dtype) * count;
  for (double& size : sizes.values) size *= share;
  return computed(dtype, 1).plus(sizes.values);
}

Dense magnitudes_of(const Array& x) {
  return map_f64(x, [](double value) { return std::abs(value); });
}

std::vector<Axes> every_set_of_axes(int rank) {
  std::vector<Axes> sets((1 << rank) - 1);
  for (int members = 1; members < 1 << rank; ++members) {
    for (int axis = 0; axis < rank; ++axis) {
      if ((members >> axis & 1) != 0) sets[members - 1].push_back(axis);
    }
  }
  return sets;
}

void check_reductions(const Fold& fold, const Array& x) {
  const Dense values = x;
  const Dense sizes = magnitudes_of(x);
  for (const Axes& axes : every_set_of_axes(x.ndim())) {
    Index count = 1;
    for (int axis : axes) count *= x.shape(axis);
    if (count == 0 && std::isinf(fold.start)) continue;
    EXPECT_TRUE(close(fold.reduce(x, axes, true, {}), folded(fold, values, axes),
                      tolerance_of(fold, x.dtype(), folded(fold, sizes, axes), count)))
        << fold.name << " of " << describe(x) << " over " << testing::PrintToString(axes);
  }
}

/// What an exclusive scan begins with: for an extreme of integers, the opposite limit.
double start_in(const Fold& fold, Dtype dtype) {
  if (is_floating(dtype) || !std::isinf(fold.start)) return fold.start;
  if (dtype == Dtype::bool_) return fold.start > 0 ? 1 : 0;
  return fold.start > 0 ? static_cast<double>(iinfo(dtype).max) : iinfo(dtype).min;
}

void check_scans(const Fold& fold, const Array& x,
                 std::initializer_list<int> modes = {0, 1, 2, 3}) {
  const double start = start_in(fold, x.dtype());
  const Dense values = x;
  const Dense sizes = magnitudes_of(x);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    for (int mode : modes) {
      const bool reverse = mode % 2 == 1;
      const bool inclusive = mode < 2;
      const Tolerance tolerance = tolerance_of(
          fold, x.dtype(), scanned(fold, sizes, axis, reverse, inclusive, start), x.shape(axis));
      EXPECT_TRUE(close(fold.scan(x, axis, reverse, inclusive, {}),
                        scanned(fold, values, axis, reverse, inclusive, start), tolerance))
          << "running " << fold.name << " of " << describe(x) << " along " << axis << "; reverse "
          << reverse << "; inclusive " << inclusive;
    }
  }
}

/// Factors whose product stays in range: near 1 and -1, or for integers, all ones but three.
Array as_factors(const Array& x, Layout layout) {
  Dense factors = x;
  int kept = 0;
  for (double& value : factors.values) {
    if (!is_floating(x.dtype())) {
      value = value != 0 && ++kept <= 3 ? value : 1;
    } else if (value != 0) {
      value = std::copysign(1 + (std::abs(value) - 2) / 64, value);
    }
  }
  return array_of(factors, x.dtype(), layout);
}

TEST(Reduce, EveryDtypeLayoutAndSetOfAxes) {
  int turn = 0;
  for (const Array& x : sample_arrays(real_dtypes, {.specials = 0.01})) {
    for (const Fold* fold : {&sums, &maxima, &minima, &alls, &anys}) check_reductions(*fold, x);
    check_reductions(products, as_factors(x, layouts[++turn % 6]));
  }
}

TEST(Reduce, FourAxes) {
  for (Layout layout : layouts) {
    check_reductions(sums, random_array({3, 4, 5, 18}, Dtype::float32, {.layout = layout}));
    check_reductions(minima, random_array({3, 1, 17, 2}, Dtype::int16, {0, -99, 99, layout}));
  }
}

const Shape long_shapes[] = {{150'001}, {3, 40'003}, {40'003, 3}, {301, 259}, {5, 2'003, 7}};

TEST(Reduce, ArraysLongEnoughToShareAmongThreads) {
  const ThreadCount threads(3);
  int turn = 0;
  for (const Shape& shape : long_shapes) {
    for (Dtype dtype : {Dtype::float32, Dtype::bfloat16, Dtype::int32}) {
      const Array x = random_array(shape, dtype, {0, -1000, 1000, layouts[++turn % 6]});
      check_reductions(sums, x);
      check_reductions(turn % 2 == 0 ? maxima : minima, x);
    }
  }
}

TEST(Reduce, OneOddElementIsFoundWhereverItIs) {
  for (Dtype dtype : real_dtypes) {
    Dense diagonal({67, 67});
    for (Index i = 0; i < 67; ++i) diagonal[68 * i] = is_floating(dtype) ? nan : 1;
    for (const Fold* fold : {&maxima, &minima, &anys}) {
      check_reductions(*fold, array_of(diagonal, dtype));
    }
    const Dense holes = map_f64(diagonal, [](double value) { return value == 0 ? 1 : 0; });
    for (const Fold* fold : {&minima, &alls}) check_reductions(*fold, array_of(holes, dtype));
  }
}

TEST(Reduce, LongSumsAreBlocked) {
  // One running float32 total would be off by a percent.
  const double tenth = rounded(0.1, Dtype::float32);
  const Array x = array_of({{1'000'000, 2}, Values(2'000'000, tenth)}, Dtype::float32);
  const Tolerance tolerance = ulps(Dtype::float32, 256);
  EXPECT_TRUE(close(sum(x), {{}, {2e6 * tenth}}, tolerance));
  EXPECT_TRUE(close(sum(x, 0), {{2}, {1e6 * tenth, 1e6 * tenth}}, tolerance));
}

TEST(Reduce, NarrowTypesAccumulateWide) {
  for (Dtype dtype : {Dtype::bool_, Dtype::int8, Dtype::uint8, Dtype::int16, Dtype::uint16}) {
    const Dtype wide = is_unsigned(dtype) ? Dtype::uint32 : Dtype::int32;
    EXPECT_TRUE(identical(sum(ones({70'000}, dtype)), Array(70'000, wide)));
  }
  for (Dtype dtype : {Dtype::float16, Dtype::bfloat16}) {
    EXPECT_TRUE(identical(sum(ones({8192}, dtype)), Array(8192, dtype)));
    EXPECT_TRUE(identical(mean(full({100'000}, 3, dtype)), Array(3, dtype)));
    EXPECT_TRUE(
        identical(slice(cumsum(ones({8192}, dtype)), {-1}, {8192}), full({1}, 8192, dtype)));
  }
}

TEST(Reduce, MeanAndVariance) {
  for (const Array& x : sample_arrays(float_dtypes, {.low = 1, .high = 9, .specials = 0.002})) {
    for (const Axes& axes : every_set_of_axes(x.ndim())) {
      SCOPED_TRACE(describe(x) + " over " + testing::PrintToString(axes));
      const auto average = [](const Values& lane) {
        long double total = 0;
        for (double value : lane) total += value;
        return static_cast<double>(total / lane.size());
      };
      const Dense centres = reduce_lanes(x, axes, average);
      const Dense squares =
          map_f64(x, centres, [](double a, double b) { return (a - b) * (a - b); });
      EXPECT_TRUE(close(mean(x, axes, true), centres, computed(x.dtype(), 8)));
      EXPECT_TRUE(close(var(x, axes, true), reduce_lanes(squares, axes, average),
                        computed(x.dtype(), 16).plus({16 * compute_epsilon(x.dtype())})));
    }
  }
}

void check_arg_reductions(const Array& x) {
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (x.shape(axis) == 0) continue;
    for (int direction : {1, -1}) {
      const Dense expected = reduce_lanes(x, {axis}, [=](const Values& lane) {
        std::size_t best = 0;
        for (std::size_t i = 1; i < lane.size() && !std::isnan(lane[best]); ++i) {
          if (!(direction * lane[i] <= direction * lane[best])) best = i;
        }
        return static_cast<double>(best);
      });
      const Array result = direction > 0 ? argmax(x, axis, true) : argmin(x, axis, true);
      EXPECT_TRUE(identical(result, array_of(expected, Dtype::uint32)))
          << describe(x) << " along " << axis << "; direction " << direction;
    }
  }
}

TEST(ArgReduce, FindsTheFirstExtremeOrTheFirstNan) {
  for (double specials : {0.0, 0.1}) {
    for (const Array& x : sample_arrays(real_dtypes, {.specials = specials}))
      check_arg_reductions(x);
  }
  for (double value : {-inf, inf, nan}) check_arg_reductions(vector_of(Values(70, value)));
  check_arg_reductions(vector_of({-0.0, 0.0, -0.0}));
}

TEST(ArgReduce, ArraysLongEnoughToShareAmongThreads) {
  const ThreadCount threads(3);
  for (const Shape& shape : long_shapes) {
    check_arg_reductions(random_array(shape, Dtype::float32));
    check_arg_reductions(random_array(shape, Dtype::bfloat16, {.layout = Layout::reversed}));
    check_arg_reductions(random_array(shape, Dtype::float16, {.specials = 1e-4}));
  }
}

TEST(Scan, EveryDtypeLayoutAxisAndDirection) {
  int turn = 0;
  for (const Array& x : sample_arrays(real_dtypes, {.specials = 0.01})) {
    check_scans(maxima, x);
    check_scans(minima, x);
    if (is_integer(x.dtype()) && x.itemsize() < 4 && x.size() > 30) continue;  // These would wrap.
    check_scans(sums, x);
    check_scans(products, as_factors(x, layouts[++turn % 6]));
  }
}

TEST(Scan, ArraysLongEnoughToShareAmongThreads) {
  const ThreadCount threads(3);
  for (const Shape& shape : long_shapes) {
    check_scans(sums, random_array(shape, Dtype::float32), {0});
    check_scans(sums, random_array(shape, Dtype::int32, {.layout = Layout::reversed}), {3});
    check_scans(maxima, random_array(shape, Dtype::bfloat16, {.specials = 1e-5}), {1});
  }
}

}  // namespace
}  // namespace treadle::test
