// Kernels that move elements: copies, slices, concatenation, gather and scatter.

#include <numeric>

#include "support.h"

namespace treadle::test {
namespace {

/// Each element's own row-major position.
Dense positions_in(const Shape& shape) {
  Dense positions(shape);
  for (Index i = 0; i < positions.size(); ++i) positions[i] = static_cast<double>(i);
  return positions;
}

Dense gathered(const Dense& a, const Dense& positions) {
  return map_f64(positions, [&](double position) { return a[static_cast<Index>(position)]; });
}

Dense scattered(Dense a, const Dense& positions, const Dense& updates,
                Update mode = Update::assign) {
  const Dense each = broadcast(updates, positions.shape);
  for (Index i = 0; i < positions.size(); ++i) {
    double& target = a[static_cast<Index>(positions[i])];
    switch (mode) {
      case Update::assign: target = each[i]; break;
      case Update::add: target += each[i]; break;
      case Update::multiply: target *= each[i]; break;
      case Update::maximum:
        target = target > each[i] || std::isnan(target) ? target : each[i];
        break;
      case Update::minimum:
        target = target < each[i] || std::isnan(target) ? target : each[i];
        break;
    }
  }
  return a;
}

/// The positions that `take` reads.
Dense taken_positions(const Shape& shape, const Dense& indices, int axis) {
  Shape result(shape.begin(), shape.begin() + axis);
  result.append(indices.shape.begin(), indices.shape.end());
  result.append(shape.begin() + axis + 1, shape.end());
  const Index inner = row_major_strides(shape)[axis];
  Dense positions(result);
  for (Index i = 0; i < positions.size(); ++i) {
    const Index index =
        (static_cast<Index>(indices[i / inner % indices.size()]) + shape[axis]) % shape[axis];
    const Index outer = i / inner / indices.size();
    positions[i] = static_cast<double>((outer * shape[axis] + index) * inner + i % inner);
  }
  return positions;
}

/// The positions that `take_along_axis` reads.
Dense positions_along(const Shape& shape, const Dense& indices, int axis) {
  Shape lanes = shape;
  lanes[axis] = 1;
  const Strides strides = row_major_strides(shape);
  return map_f64(strided(positions_in(shape), lanes, strides), indices,
                 [&](double start, double i) {
                   return start + (i < 0 ? i + shape[axis] : i) * strides[axis];
                 });
}

Array random_indices(const Shape& shape, Index length, int turn) {
  const Dtype dtype = integer_dtypes[turn % std::size(integer_dtypes)];
  const double limit = std::min<Index>(length, treadle::size_of(dtype) == 1 ? 127 : 32767);
  return random_array(shape, dtype,
                      {turn, is_signed(dtype) ? -limit : 0, limit, nth_layout(turn / 3)});
}

TEST(Copy, MakesEveryLayoutRowMajor) {
  Arrays samples = sample_arrays(real_dtypes, {.low = -99, .high = 99, .specials = 0.1});
  for (Dtype dtype : {Dtype::uint8, Dtype::float16, Dtype::float32, Dtype::int64}) {
    for (const Shape& shape : {Shape{16, 16}, {2, 67, 131}, {517, 259}}) {
      samples.push_back(random_array(shape, dtype, {0, -99, 99, Layout::transposed}));
    }
  }
  for (const Array& x : samples) {
    const Array copy = contiguous(x);
    EXPECT_TRUE(identical(copy, x)) << describe(x);
    EXPECT_EQ(offsets_of(x.shape(), copy.strides()),
              offsets_of(x.shape(), row_major_strides(x.shape())));
    EXPECT_TRUE(close(x, {x.shape(), x.to_vector<double>()})) << describe(x);
    EXPECT_TRUE(close(reshape(x, {x.size()}), {{x.size()}, Dense(x).values})) << describe(x);
  }
}

TEST(Reshape, KeepsTheOrderOfEveryPermutedView) {
  for (Layout layout : layouts) {
    const Array x = random_array({2, 3, 4, 6}, Dtype::float32, {.layout = layout});
    const Strides strides = row_major_strides(x.shape());
    Axes order{0, 1, 2, 3};
    do {
      Shape shape;
      Strides steps;
      for (int axis : order) {
        shape.push_back(x.shape(axis));
        steps.push_back(strides[axis]);
      }
      const Values expected = strided(x, shape, steps).values;
      for (const Shape& target : {shape, {6, 24}, {2, 1, 3, 2, 2, 6}, {12, 2, 6}}) {
        EXPECT_TRUE(close(reshape(transpose(x, order), target), {target, expected})) << describe(x);
      }
    } while (std::next_permutation(order.begin(), order.end()));
  }
}

TEST(Slice, ReadsAndWritesEveryStep) {
  struct Case {
    Shape start, stop, steps;
    Shape shape;
    Index first;
  };
  const Case cases[] = {{{1, 2, 0}, {3, 4, 35}, {1, 1, 1}, {2, 2, 35}, 175 + 70},
                        {{0, 1, 3}, {9, 99, -1}, {2, 3, 5}, {2, 2, 7}, 35 + 3},
                        {{-1, 3, 30}, {-9, 0, -99}, {-1, -2, -1}, {4, 2, 31}, 525 + 105 + 30},
                        {{2, 4, 0}, {3, 2, 35}, {1, 1, 1}, {1, 0, 35}, 0}};
  for (Dtype dtype : real_dtypes) {
    for (int i = 0; i < std::size(layouts); ++i) {
      const Array x = random_array({4, 5, 35}, dtype, {0, -99, 99, nth_layout(i)});
      for (const auto& [start, stop, steps, shape, first] : cases) {
        const Strides strides{175 * steps[0], 35 * steps[1], steps[2]};
        const Dense positions = strided(positions_in(x.shape()), shape, strides, first);
        const Array update = random_array(i % 3 == 0 ? Shape{shape[2]} : shape, dtype,
                                          {1, -99, 99, nth_layout(i + 3)});
        SCOPED_TRACE(describe({x, update}));
        EXPECT_TRUE(close(slice(x, start, stop, steps), gathered(x, positions)));
        EXPECT_TRUE(
            close(slice_update(x, update, start, stop, steps), scattered(x, positions, update)));
      }
    }
  }
}

TEST(Concatenate, JoinsEveryLayoutAlongEveryAxis) {
  int turn = 0;
  for (Dtype dtype : real_dtypes) {
    for (int axis = 0; axis < 3; ++axis) {
      Shape whole{3, 4, 19};
      whole[axis] = 40;
      const Strides strides = row_major_strides(whole);
      Values expected(size_of(whole));
      Arrays parts;
      Index start = 0;
      for (Index length : {1, 0, 33, 6}) {
        Shape shape = whole;
        shape[axis] = length;
        parts.push_back(random_array(shape, dtype, {turn, -99, 99, nth_layout(turn)}));
        const Dense positions = strided(positions_in(whole), shape, strides, start * strides[axis]);
        expected = scattered({whole, expected}, positions, parts.back()).values;
        start += length;
        turn += 3;
      }
      ++turn;
      EXPECT_TRUE(close(concatenate(parts, axis), {whole, expected})) << describe(parts);
    }
  }
}

TEST(Gather, TakesEveryDtypeLayoutAndKindOfIndex) {
  int turn = 0;
  for (Dtype dtype : real_dtypes) {
    for (Layout layout : layouts) {
      const Array x = random_array({5, 4, 19}, dtype, {0, -99, 99, layout});
      for (int axis = 0; axis < 3; ++axis) {
        for (const Shape& shape : {Shape{}, {0}, {2, 9}}) {
          const Array indices = random_indices(shape, x.shape(axis), ++turn);
          EXPECT_TRUE(
              close(take(x, indices, axis), gathered(x, taken_positions(x.shape(), indices, axis))))
              << describe({x, indices}) << " along " << axis;
        }
      }
    }
  }
}

TEST(Gather, TakesAndPutsAlongEveryAxis) {
  int turn = 0;
  for (Dtype dtype : real_dtypes) {
    for (Layout layout : layouts) {
      const Array x = random_array({5, 4, 19}, dtype, {0, -99, 99, layout});
      for (int axis = 0; axis < 3; ++axis) {
        Shape shape = ++turn % 2 == 0 ? x.shape() : Shape{1, 4, 1};
        shape[axis] = 7;
        const Array indices = random_indices(shape, x.shape(axis), turn / 2);
        const Dense positions = positions_along(x.shape(), indices, axis);
        const Array values = random_array(positions.shape, dtype, {1, -99, 99, nth_layout(turn)});
        SCOPED_TRACE(describe({x, indices, values}) + " along " + std::to_string(axis));
        EXPECT_TRUE(close(take_along_axis(x, indices, axis), gathered(x, positions)));
        EXPECT_TRUE(
            close(put_along_axis(x, indices, values, axis), scattered(x, positions, values)));
      }
    }
  }
}

void check_scatter(const Array& x, const Array& indices, int axis, const Draw& draw, Update mode) {
  const Dense positions = taken_positions(x.shape(), indices, axis);
  // Whole numbers make every order of additions exact.
  const Dense whole = map_f64(random_array(positions.shape, x.dtype(), draw),
                              [](double value) { return std::floor(value); });
  const Array updates = array_of(whole, x.dtype(), draw.layout);
  Subscripts subscripts(axis, Range{});
  subscripts.emplace_back(indices);
  EXPECT_TRUE(
      close(subscript_update(x, subscripts, updates, mode), scattered(x, positions, updates, mode)))
      << describe({x, indices, updates}) << " along " << axis << "; mode "
      << static_cast<int>(mode);
}

TEST(Scatter, AppliesRepeatedIndicesInOrderInEveryMode) {
  int turn = 0;
  for (Dtype dtype : real_dtypes) {
    if (dtype == Dtype::bool_) continue;
    for (Update mode :
         {Update::assign, Update::add, Update::multiply, Update::maximum, Update::minimum}) {
      for (int axis = 0; axis < 3; ++axis) {
        const Array x = array_of(random_array({3, 4, 19}, Dtype::uint8), dtype, nth_layout(++turn));
        for (const Shape& shape : {Shape{0}, {5}}) {
          const Array indices = random_indices(shape, x.shape(axis), turn);
          check_scatter(x, indices, axis, {1, -2, 3, nth_layout(turn / 2), 0.05}, mode);
        }
      }
    }
  }
}

TEST(Scatter, ArraysLongEnoughToShareAmongThreads) {
  const ThreadCount threads(3);
  for (const Shape& shape : {Shape{50, 130}, {900}}) {
    const Array table = array_of(random_array(shape, Dtype::int8), Dtype::float32);
    const Array indices = random_indices({shape.size() == 1 ? 150'000 : 1'500}, shape[0], 2);
    EXPECT_TRUE(
        close(take(table, indices, 0), gathered(table, taken_positions(shape, indices, 0))));
    for (Update mode : {Update::assign, Update::add}) check_scatter(table, indices, 0, {}, mode);
  }
  for (Dtype dtype : {Dtype::float32, Dtype::int32, Dtype::int64}) {
    const Array bins = array_of(random_array({60, 2}, Dtype::int8), dtype);
    for (Update mode : {Update::add, Update::maximum, Update::minimum})
      check_scatter(bins, random_indices({20'000}, 50, 5), 0, {1, -999, 999, {}, 0.0001}, mode);
  }
}

TEST(Gather, MovesEntriesOfEveryWidth) {
  const ThreadCount threads(3);
  int turn = 0;
  for (Dtype dtype : {Dtype::uint8, Dtype::float32}) {
    for (Index width : {2, 3, 4, 7, 8, 15, 16, 31, 33, 64, 100, 129, 600, 16'500}) {
      const Index picks = width > 100 ? 9 : 700;
      for (Layout layout : {Layout::borrowed, nth_layout(++turn)}) {
        const Array x = array_of(random_array({2, 5, width}, Dtype::uint8), dtype, layout);
        const Array indices = random_indices({picks}, 5, turn);
        EXPECT_TRUE(close(take(x, indices, 1), gathered(x, taken_positions(x.shape(), indices, 1))))
            << describe(x);
        for (Update mode : {Update::assign, Update::add})
          check_scatter(x, indices, 1, {1, 0, 2, layout}, mode);
      }
    }
  }
}

TEST(Gather, RowsAndColumnsWithRunsOfEveryLength) {
  int turn = 0;
  for (Dtype dtype : {Dtype::uint8, Dtype::float16, Dtype::float32, Dtype::float64}) {
    for (Index run : {1, 7, 8, 17, 65}) {
      for (Index width : {1, 3}) {
        const Array x = random_array({2, 9, 70, width}, dtype, {0, 0, 99, nth_layout(++turn / 3)});
        const Array rows = random_indices({40}, 9, turn);
        Values listed = Dense(random_indices({run + 6}, 70, 4)).values;
        std::iota(listed.begin() + turn % 7, listed.begin() + turn % 7 + run, 5);
        const Array columns = vector_of(listed, Dtype::int16);
        const Dense tall = gathered(x, taken_positions(x.shape(), rows, 1));
        EXPECT_TRUE(close(subscript(x, {Range{}, expand_dims(rows, 1), columns}),
                          gathered(tall, taken_positions(tall.shape, columns, 2))))
            << describe(x) << " with a run of " << run;
      }
    }
  }
}

TEST(Gather, IndicesThatNearlyCount) {
  const Array x = random_array({600, 600}, Dtype::float32);
  for (Index swapped : {0, 2, 17, 597}) {
    Values rows = positions_in({600}).values;
    std::swap(rows[swapped], rows[swapped == 0 ? 0 : swapped + 1]);
    const Array indices = vector_of(rows, Dtype::int32);
    const Dense diagonal = map_f64(indices, [](double i) { return 601 * i; });
    EXPECT_TRUE(close(subscript(x, {indices, indices}), gathered(x, diagonal)));
    EXPECT_TRUE(close(take(x, indices), gathered(x, indices)));
  }
}

TEST(Scatter, AddsAlongEveryAxisOfLargeArrays) {
  const ThreadCount threads(3);
  for (const Shape& shape : {Shape{300, 3, 2}, {3, 40, 5}, {2, 3, 2'000}}) {
    for (int axis = 0; axis < 3; ++axis) {
      Shape picked = shape;
      picked[axis] = size_of(shape) / shape[axis] > 1'000 ? 9 : 400;
      const Array indices = random_indices(picked, shape[axis], axis + 2);
      const Dense positions = positions_along(shape, indices, axis);
      const Array terms = array_of(random_array(picked, Dtype::int8), Dtype::float32);
      const auto take_along = [&](const Arrays& in) {
        return Arrays{take_along_axis(in[0], indices, axis)};
      };
      const Array x = random_array(shape, Dtype::float32);
      EXPECT_TRUE(close(take_along({x})[0], gathered(x, positions)));
      EXPECT_TRUE(close(vjp(take_along, {x}, {terms}).gradients[0],
                        scattered(Dense(shape), positions, terms, Update::add)));
      EXPECT_TRUE(close(put_along_axis(x, indices, terms, axis), scattered(x, positions, terms)));
    }
  }
}

TEST(Nonzero, ListsMasksOfEveryDensityAndByte) {
  const ThreadCount threads(3);
  int turn = 0;
  for (Index length : {1, 63, 64, 200, 2'049, 100'003}) {
    for (Index percent : {0, 1, 50, 100}) {
      Generator generator(++turn);
      std::vector<std::uint8_t> bytes(length);
      Values expected;
      for (Index i = 0; i < length; ++i) {
        if (generator.below(100) >= percent) continue;
        bytes[i] = static_cast<std::uint8_t>(1 << generator.below(8));
        expected.push_back(static_cast<double>(i));
      }
      const Array mask = array_of_bytes(bytes.data(), {length}, Dtype::bool_, layouts[turn % 5]);
      EXPECT_TRUE(close(nonzero(mask)[0], {{std::ssize(expected)}, expected})) << describe(mask);
    }
  }
}

TEST(Gather, ALateIndexMayCountFromTheEndOrBeOutOfBounds) {
  const ThreadCount threads(3);
  for (Dtype dtype : integer_dtypes) {
    for (const Shape& shape : {Shape{1'249, 19}, {7, 4'099}, {6'001, 1}}) {
      for (int axis = 0; axis < 2; ++axis) {
        Shape source = shape;
        source[axis] = 100;
        const Array x = random_array(source, Dtype::float32);
        Dense indices = random_array(shape, dtype, {axis, 0, 100});
        for (double late : {99, is_signed(dtype) ? -100 : 0}) {
          indices[indices.size() - 2'500] = late;
          EXPECT_TRUE(close(take_along_axis(x, array_of(indices, dtype), axis),
                            gathered(x, positions_along(source, indices, axis))));
        }
        indices[indices.size() - 1] = 100;
        // Converted from floats, they are not known until they are read.
        const Array unknown = astype(array_of(indices, Dtype::float32) + sum(x * 0), dtype);
        const Array taken = take_along_axis(x, unknown, axis);
        EXPECT_THROW(eval({taken}), std::out_of_range);
      }
    }
  }
}

TEST(Gather, EveryIndexIsCheckedInItsOwnWidth) {
  const Array x = random_array({5, 3}, Dtype::float32);
  const std::pair<Dtype, double> outside[] = {{Dtype::int8, 5},       {Dtype::int32, -6},
                                              {Dtype::uint8, 255},    {Dtype::uint32, 0x1p32 - 1},
                                              {Dtype::int64, 0x1p32}, {Dtype::int64, -0x1p63},
                                              {Dtype::uint64, 0x1p63}};
  for (const auto& [dtype, index] : outside) {
    SCOPED_TRACE(index);
    const Array indices = vector_of({0, index, 1}, dtype);
    EXPECT_THROW(eval({take(x, indices, 0)}), std::out_of_range);
    EXPECT_THROW(eval({subscript_update(x, {indices}, 1, Update::add)}), std::out_of_range);
  }
  EXPECT_THROW(eval({take(x, Array(~std::uint64_t{0}), 0)}), std::out_of_range);
}

TEST(Arange, CountsInEveryDtype) {
  for (Dtype dtype : real_dtypes) {
    if (dtype == Dtype::bool_) continue;
    for (Index count : {0, 1, 17, 41}) {
      const Dense expected = map_f64(positions_in({count}), [](double i) { return 2 + 3 * i; });
      EXPECT_TRUE(identical(arange(2, 2 + 3 * count, 3, dtype), array_of(expected, dtype)));
    }
  }
  const Dense tenths = map_f64(positions_in({100'000}), [](double i) { return i * 0.1; });
  EXPECT_TRUE(close(arange(0.0, 9999.95, 0.1), tenths, ulps(Dtype::float32, 2)));
}

}  // namespace
}  // namespace treadle::test
