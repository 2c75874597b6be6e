// Every other test is only as strict as these comparisons.

#include "support.h"

namespace treadle::test {
namespace {

TEST(Support, CloseRefusesWhatLiesOutsideTheTolerance) {
  const Array one = vector_of({1});
  EXPECT_TRUE(close(one, {{1}, {1 + 0x1p-23}}, ulps(Dtype::float32, 1)));
  EXPECT_FALSE(close(one, {{1}, {1 + 0x1.1p-23}}, ulps(Dtype::float32, 1)));
  EXPECT_FALSE(close(one, {{1}, {1 + 0x1p-52}}));
  EXPECT_FALSE(close(one, {{1, 1}, {1}}));
  const Tolerance wide = ulps(Dtype::float32, 100).plus({100});
  for (double special : {nan, inf, -inf}) {
    EXPECT_FALSE(close(one, {{1}, {special}}, wide));
    EXPECT_FALSE(close(vector_of({special}), one, wide));
    EXPECT_TRUE(close(vector_of({special}), {{1}, {special}}));
  }
  EXPECT_TRUE(close(vector_of({inf}), {{1}, {1e39}}));
  EXPECT_FALSE(close(vector_of({inf}), {{1}, {-1e39}}));
}

TEST(Support, IdenticalTellsZerosAndDtypesApart) {
  EXPECT_TRUE(identical(vector_of({nan, 2}), vector_of({-nan, 2})));
  EXPECT_FALSE(identical(vector_of({0.0}), vector_of({-0.0})));
  EXPECT_FALSE(identical(vector_of({1}), vector_of({1}, Dtype::float64)));
}

TEST(Support, LayoutsReachTheEngineAsTheyAre) {
  const Dense values({2, 3}, {1, 2, 3, 4, 5, 6});
  const std::pair<Layout, Strides> cases[] = {{Layout::padded, {6, 1}},
                                              {Layout::stepped, {12, 2}},
                                              {Layout::reversed, {-3, -1}},
                                              {Layout::transposed, {1, 2}}};
  for (const auto& [layout, strides] : cases) {
    const Array array = array_of(values, Dtype::float16, layout);
    EXPECT_EQ(array.strides(), strides);
    EXPECT_TRUE(close(array, values));
  }
  EXPECT_EQ(array_of(values, Dtype::int8, Layout::repeated_rows).strides(), (Strides{0, 1}));
}

}  // namespace
}  // namespace treadle::test
