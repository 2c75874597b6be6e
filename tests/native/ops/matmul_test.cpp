#include <complex>

#include "matmul_reference.h"

namespace treadle::test {
namespace {

/// Whether `result` is `alpha * a @ b + beta * c`, summed in float32 or better and rounded once.
testing::AssertionResult is_product(const Array& result, const Dense& a, const Dense& b,
                                    const Dense& c = Dense(Shape{}), double alpha = 1,
                                    double beta = 1) {
  const Dense expected = map_f64(matmul_f64(a, b), c, [=](double product, double addend) {
    return alpha * product + beta * addend;
  });
  const double share = summation_error(result.dtype(), a.shape.back());
  const Dense bounds =
      map_f64(matmul_f64(magnitudes(a), magnitudes(b)), c, [=](double sum, double addend) {
        return share * (std::abs(alpha * sum) + std::abs(beta * addend));
      });
  return close(result, expected, computed(result.dtype(), 1).plus(bounds.values));
}

void check_matmul(const Shape& left, const Shape& right, Dtype dtype, Layout left_layout,
                  Layout right_layout, double specials = 0) {
  const Array a = random_array(left, dtype, {1, -1, 1, left_layout, specials});
  const Array b = random_array(right, dtype, {2, -1, 1, right_layout, specials});
  const Array result = matmul(a, b);
  EXPECT_EQ(result.dtype(), dtype);
  EXPECT_TRUE(is_product(result, a, b)) << describe({a, b});
}

void check_transpositions(Index rows, Index depth, Index columns, Dtype dtype) {
  for (Layout left : {Layout::borrowed, Layout::transposed}) {
    for (Layout right : {Layout::borrowed, Layout::transposed}) {
      check_matmul({rows, depth}, {depth, columns}, dtype, left, right);
    }
  }
}

TEST(Matmul, FewRowsOrColumnsInEveryTransposition) {
  for (Dtype dtype : float_dtypes) {
    for (Index few = 1; few <= 10; ++few) {
      for (const auto& [depth, many] : {std::pair{1, 19}, {15, 67}, {64, 16}, {131, 35}}) {
        check_transpositions(few, depth, many, dtype);
        check_transpositions(many, depth, few, dtype);
      }
    }
    check_transpositions(1, 4099, 5, dtype);
    check_transpositions(2, 37, 1100, dtype);
    check_transpositions(1, 5003, 1, dtype);
  }
}

TEST(Matmul, AFewRowsMeetALargeWeight) {
  for (Index rows = 1; rows <= 8; ++rows) {
    const Dtype dtype = float_dtypes[rows % 4];
    check_matmul({rows, 300}, {300, 2003}, dtype, Layout::borrowed, Layout::transposed);
    check_matmul({rows, 4107}, {4107, 271}, dtype, Layout::borrowed, Layout::transposed);
    check_matmul({rows, 333}, {333, 120}, dtype, Layout::borrowed, Layout::borrowed);
  }
}

TEST(Matmul, EveryRemainderOfATile) {
  for (Dtype dtype : float_dtypes) {
    for (Index rows = 12; rows < 18; ++rows) {
      for (Index columns : {9, 16, 31, 49, 63, 64, 65, 130}) {
        check_transpositions(rows, rows + 3, columns, dtype);
      }
    }
  }
}

TEST(Matmul, EdgesOfTheBlocks) {
  for (Dtype dtype : float_dtypes) {
    for (Index edge : {255, 256, 257, 515}) {
      check_transpositions(13, edge, 21, dtype);
      check_transpositions(13, 21, edge, dtype);
      check_transpositions(edge, 13, 21, dtype);
    }
    check_matmul({67, 261}, {261, 270}, dtype, Layout::owned, Layout::transposed);
  }
  check_matmul({1100, 70}, {70, 130}, Dtype::float32, Layout::transposed, Layout::owned);
}

TEST(Matmul, EveryPairOfLayouts) {
  for (Dtype dtype : float_dtypes) {
    for (Layout left : layouts) {
      for (Layout right : layouts) {
        check_matmul({2, 33}, {33, 21}, dtype, left, right);
        check_matmul({2, 13, 17}, {2, 17, 19}, dtype, left, right);
      }
    }
  }
}

TEST(Matmul, BatchesBroadcastAndMayBeEmpty) {
  const std::pair<Shape, Shape> shapes[] = {
      {{3, 5, 7}, {7, 11}},      {{13, 7}, {3, 7, 11}},    {{2, 1, 13, 9}, {3, 9, 17}},
      {{4, 3, 1, 40}, {40, 70}}, {{50, 2, 3}, {50, 3, 2}}, {{2, 3, 1, 8}, {2, 1, 8, 20}},
      {{0, 5}, {5, 3}},          {{4, 0}, {0, 3}},         {{20, 0}, {0, 70}},
      {{4, 5}, {5, 0}},          {{0, 4, 5}, {5, 3}},      {{2, 4, 5}, {0, 1, 5, 3}}};
  for (Dtype dtype : float_dtypes) {
    for (const auto& [left, right] : shapes) {
      for (int i = 0; i < std::size(layouts); ++i) {
        check_matmul(left, right, dtype, nth_layout(i), nth_layout(3 * i));
      }
    }
  }
}

TEST(Matmul, NanAndInfinityReachOnlyTheirRowsAndColumns) {
  for (Dtype dtype : float_dtypes) {
    for (Layout layout : {Layout::padded, Layout::transposed}) {
      check_matmul({3, 21}, {21, 70}, dtype, Layout::padded, layout, 0.02);
      check_matmul({25, 21}, {21, 70}, dtype, Layout::padded, layout, 0.02);
    }
  }
}

TEST(Matmul, HalvesAccumulateInFloat32) {
  for (Dtype dtype : {Dtype::float16, Dtype::bfloat16}) {
    for (Index rows : {1, 13}) {
      const Dense expected({rows, 17}, Values(rows * 17, 8192));
      EXPECT_TRUE(close(matmul(ones({rows, 8192}, dtype), ones({8192, 17}, dtype)), expected));
    }
  }
}

TEST(Matmul, AVectorGainsAndLosesAnAxis) {
  const Array vector = vector_of({1, 2, 3});
  const Array matrix = array_of({{3, 3}, {1, 0, 2, 0, 1, 0, 0, 5, 1}}, Dtype::float32);
  EXPECT_TRUE(close(matmul(vector, matrix), {{3}, {1, 17, 5}}));
  EXPECT_TRUE(close(matmul(matrix, vector), {{3}, {7, 2, 13}}));
  EXPECT_TRUE(close(matmul(vector, vector), {{}, {14}}));
}

TEST(Matmul, MultipliesComplexNumbers) {
  using Number = std::complex<float>;
  const Array a = Array::from<Number>({{1, 2}, {0, -1}, {3, 0}, {1, 1}}, Shape{2, 2});
  const Array b = Array::from<Number>({{2, -1}, {0, 4}}, Shape{2, 1});
  EXPECT_TRUE(identical(matmul(a, b), Array::from<Number>({{8, 3}, {2, 1}}, Shape{2, 1})));
}

TEST(Addmm, ScalesAndAddsBeforeItRounds) {
  int turn = 0;
  for (Dtype dtype : float_dtypes) {
    for (const Shape& sizes : {Shape{1, 40, 67}, {67, 40, 2}, {13, 260, 67}, {13, 0, 20}}) {
      const Index rows = sizes[0];
      const Index columns = sizes[2];
      for (const Shape& shape : {Shape{}, {columns}, {rows, 1}, {2, rows, columns}}) {
        for (const auto& [alpha, beta] : {std::pair{1.0, 1.0}, {0.3, -1.7}, {2.0, 0.0}}) {
          ++turn;
          const Array a = random_array({2, rows, sizes[1]}, dtype, {.seed = 1});
          const Array b =
              random_array({sizes[1], columns}, dtype, {.seed = 2, .layout = nth_layout(turn / 2)});
          const Array c = random_array(shape, dtype, {.seed = 3, .layout = nth_layout(turn)});
          EXPECT_TRUE(is_product(addmm(c, a, b, alpha, beta), a, b, c, alpha, beta))
              << describe({c, a, b}) << "; alpha " << alpha;
        }
      }
    }
  }
}

TEST(GatherMm, MultipliesThePickedMatrices) {
  const Array left = array_of({{3, 1}, {5, 0, 5}}, Dtype::uint32, Layout::stepped);
  const Array right = array_of({{4}, {2, 2, 0, 3}}, Dtype::int32, Layout::reversed);
  const Array every = array_of({{2, 3}, {0, 1, 2, 3, 4, 5}}, Dtype::int32);
  const Array experts = array_of({{2, 3}, {1, 1, 1, 3, 0, 0}}, Dtype::uint8);
  for (Dtype dtype : float_dtypes) {
    for (Index rows : {1, 3, 14}) {
      for (int i = 0; i < std::size(layouts); ++i) {
        const Array a = random_array({2, 3, rows, 35}, dtype, {.layout = nth_layout(3 * i)});
        const Array b = random_array({4, 35, 21}, dtype, {.seed = 1, .layout = nth_layout(i)});
        SCOPED_TRACE(describe({a, b}));
        EXPECT_TRUE(is_product(gather_mm(a, b, left, right), picked(a, left), picked(b, right)));
        EXPECT_TRUE(is_product(gather_mm(a, b, {}, experts), picked(a, every), picked(b, experts)));
      }
    }
  }
}

TEST(GatherMm, ChecksItsIndices) {
  const Array a = random_array({2, 3, 4}, Dtype::float32);
  const Array b = random_array({2, 4, 5}, Dtype::float32);
  const Array none = vector_of({}, Dtype::int32);
  EXPECT_TRUE(close(gather_mm(a, b, none, none), Dense({0, 3, 5})));
  EXPECT_THROW(eval({gather_mm(a, b, {}, vector_of({0, 2}, Dtype::int32))}), std::out_of_range);
}

}  // namespace
}  // namespace treadle::test
