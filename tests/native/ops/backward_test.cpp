// The backward pass of each fused op, in every dtype, against that of its definition in float64.
// tests/python/ops/test_gradients.py holds both to finite differences.

#include "support.h"

namespace treadle::test {
namespace {

/// Each gradient may be off by 64 epsilons of its largest element. In half precision, where a rule
/// may round between its steps, it may be off by two of that dtype's.
void check_backward(const ScalarFunction& fused, const ScalarFunction& definition,
                    const std::vector<Shape>& shapes) {
  const auto listed = [](const ScalarFunction& function) {
    return [&](const Arrays& inputs) { return Arrays{function(inputs)}; };
  };
  int turn = 0;
  for (Dtype dtype : float_dtypes) {
    Arrays inputs;
    Arrays wide;
    for (const Shape& shape : shapes) {
      inputs.push_back(
          random_array(shape, dtype, {static_cast<int>(wide.size()), -2, 2, layouts[++turn % 6]}));
      wide.push_back(array_of(inputs.back(), Dtype::float64));
    }
    const Array output = fused(inputs);
    const Array cotangent =
        random_array(output.shape(), output.dtype(), {9, -1, 1, layouts[turn % 7]});
    const Arrays got = vjp(listed(fused), inputs, {cotangent}).gradients;
    const Arrays wanted =
        vjp(listed(definition), wide, {array_of(cotangent, Dtype::float64)}).gradients;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Dense expected = wanted[i];
      double size = 0;
      for (double value : expected.values) size = std::max(size, std::abs(value));
      const double bound = size * ulp_at(1, dtype) * (is_half(dtype) ? 2 : 64);
      EXPECT_EQ(got[i].dtype(), dtype);
      EXPECT_TRUE(close(got[i], expected, Tolerance{}.plus({bound})))
          << "argument " << i << " of " << describe(inputs);
    }
  }
}

const Shape row_shapes[] = {{3, 7}, {2, 5, 64}, {130, 67}, {2, 1031}, {0, 5}};

Array unit_rows(const Array& x) { return x / sqrt(mean(x * x, -1, true) + 1e-3); }
Array plain_softmax(const Array& x) { return exp(x) / sum(exp(x), -1, true); }

TEST(Backward, Norms) {
  for (const Shape& shape : row_shapes) {
    const Shape row{shape.back()};
    check_backward([](const Arrays& x) { return fast::rms_norm(x[0], x[1], 1e-3); },
                   [](const Arrays& x) { return unit_rows(x[0]) * x[1]; }, {shape, row});
    check_backward(
        [](const Arrays& x) { return fast::layer_norm(x[0], x[1], x[2], 1e-3); },
        [](const Arrays& x) { return unit_rows(x[0] - mean(x[0], -1, true)) * x[1] + x[2]; },
        {shape, row, row});
  }
}

TEST(Backward, SoftmaxAndItsRelatives) {
  for (const Shape& shape : row_shapes) {
    const Array targets = random_array({shape.begin(), shape.end() - 1}, Dtype::int32,
                                       {.low = 0, .high = 1.0 * shape.back()});
    const auto total = [](const Arrays& x) { return log(sum(exp(x[0]), -1)); };
    check_backward([](const Arrays& x) { return softmax(x[0], -1); },
                   [](const Arrays& x) { return plain_softmax(x[0]); }, {shape});
    check_backward([](const Arrays& x) { return logsumexp(x[0], -1); }, total, {shape});
    check_backward([&](const Arrays& x) { return fast::cross_entropy(x[0], targets); },
                   [&](const Arrays& x) {
                     return total(x) - squeeze(take_along_axis(x[0], expand_dims(targets, -1)), -1);
                   },
                   {shape});
  }
}

TEST(Backward, Rope) {
  for (bool traditional : {false, true}) {
    const auto turn = [=](const Arrays& x) { return fast::rope(x[0], 34, traditional, 100, 1, 3); };
    check_backward(turn, turn, {{2, 3, 5, 37}});
  }
}

TEST(Backward, Attention) {
  for (const auto& [queries, keys] : {std::pair<Index, Index>{1, 9}, {5, 70}, {75, 141}}) {
    for (bool causal : {false, true}) {
      const Array seen = tri(queries, keys, causal ? keys - queries : keys, Dtype::bool_);
      check_backward(
          [=](const Arrays& x) {
            return fast::scaled_dot_product_attention(x[0], x[1], x[2], 0.2, {.causal = causal});
          },
          [&](const Arrays& x) {
            const Array scores = matmul(x[0], swapaxes(repeat(x[1], 2, 1), 2, 3)) * 0.2;
            return matmul(plain_softmax(where(seen, scores, -inf)), repeat(x[2], 2, 1));
          },
          {{1, 4, queries, 20}, {1, 2, keys, 20}, {1, 2, keys, 9}});
    }
  }
}

TEST(Backward, AttentionWhoseMaskHidesWholeTiles) {
  constexpr Index length = 290;
  const Array key = arange(length);
  const Array query = expand_dims(key, 1);
  const Array window = (key <= query) & ((query - key < 40) | (key < 2));
  for (const Array& seen :
       {window, floor_divide(query, 128) == floor_divide(key, 128), key >= 140}) {
    check_backward(
        [&](const Arrays& x) {
          return fast::scaled_dot_product_attention(x[0], x[1], x[2], 0.2, {.mask = seen});
        },
        [&](const Arrays& x) {
          const Array scores = matmul(x[0], swapaxes(x[1], 2, 3)) * 0.2;
          return matmul(plain_softmax(where(seen, scores, -inf)), x[2]);
        },
        {{1, 3, length, 8}, {1, 1, length, 8}, {1, 1, length, 5}});
  }
}

}  // namespace
}  // namespace treadle::test
