// Neither the thread count nor fusion changes a bit of any result.

#include "support.h"

namespace treadle::test {
namespace {

void check_thread_counts(const std::function<Arrays()>& build) {
  const auto results_with = [&](int count) {
    const ThreadCount threads(count);
    Arrays results = build();
    eval(results);
    return results;
  };
  const Arrays alone = results_with(1);
  for (int count : {2, 5}) {
    const Arrays shared = results_with(count);
    for (std::size_t i = 0; i < alone.size(); ++i) {
      EXPECT_TRUE(identical(shared[i], alone[i])) << "result " << i << ", " << count << " threads";
    }
  }
}

Arrays gradients_of(const ScalarFunction& function, const Arrays& inputs) {
  return grad([&](const Arrays& x) { return sum(square(function(x))); })(inputs);
}

TEST(Threads, DoNotChangeReductionsOrRows) {
  for (const Shape& shape : {Shape{1, 300'007}, {40'001, 5}, {401, 503}}) {
    const Array x = random_array(shape, Dtype::float32);
    const Array weight = random_array({shape[1]}, Dtype::float32, {.seed = 1});
    check_thread_counts([&] {
      return Arrays{sum(x),
                    sum(x, 0),
                    sum(x, 1),
                    var(x, 0),
                    prod(x / 999 + 1),
                    cumsum(x, 0),
                    cumsum(x, 1),
                    softmax(x, 1),
                    logsumexp(x, 1),
                    sin(x) * exp(x),
                    fast::rms_norm(x, weight, 1e-5)};
    });
    check_thread_counts([&] {
      return gradients_of([](const Arrays& a) { return fast::layer_norm(a[0], a[1], a[2], 1e-5); },
                          {x, weight, weight});
    });
  }
}

TEST(Threads, DoNotChangeProducts) {
  for (Dtype dtype : {Dtype::float32, Dtype::bfloat16}) {
    for (const Shape& sizes : {Shape{1, 1024, 640}, {5, 8192, 64}, {67, 576, 320}}) {
      const Array x = random_array({sizes[0], sizes[1]}, dtype);
      const Array w = random_array({sizes[2], sizes[1]}, dtype, {.seed = 1});
      const Array y = random_array({sizes[0], sizes[2]}, dtype, {.seed = 2});
      check_thread_counts([&] {
        const QuantizedArray packed = quantize(w);
        return Arrays{matmul(x, transpose(w)),
                      matmul(w, transpose(x)),
                      matmul(y, w),
                      packed.codes,
                      quantized_matmul(x, packed),
                      quantized_matmul(y, packed, false)};
      });
    }
  }
}

TEST(Threads, DoNotChangeAttention) {
  for (const auto& [queries, keys] : {std::pair{1, 4100}, {130, 200}}) {
    const Arrays inputs = {random_array({1, 4, queries, 32}, Dtype::float32),
                           random_array({1, 1, keys, 32}, Dtype::float32, {.seed = 1}),
                           random_array({1, 1, keys, 32}, Dtype::float32, {.seed = 2})};
    const auto attend = [](const Arrays& x) {
      return fast::scaled_dot_product_attention(x[0], x[1], x[2], 0.05, {.causal = true});
    };
    check_thread_counts([&] { return Arrays{attend(inputs)}; });
    check_thread_counts([&] { return gradients_of(attend, inputs); });
  }
}

TEST(Threads, DoNotChangeWhichZeroAScatterKeeps) {
  const Array bins = random_array({60'000}, Dtype::int32, {.low = 0, .high = 99});
  const Array signed_zeros = random_array({60'000}, Dtype::float32) * 0;
  check_thread_counts([&] {
    return Arrays{subscript_update(zeros({99}), {bins}, signed_zeros, Update::maximum),
                  subscript_update(zeros({99}), {bins}, signed_zeros, Update::minimum)};
  });
}

TEST(Threads, DoNotChangeScatterOrPartition) {
  const Array rows = random_array({3'000}, Dtype::int32, {.low = 0, .high = 20});
  const Array updates = random_array({3'000, 70}, Dtype::float32);
  check_thread_counts([&] {
    return Arrays{subscript_update(zeros({20, 70}), {rows}, updates, Update::add),
                  subscript_update(zeros({5, 70}), {rows % 5}, updates, Update::add),
                  argpartition(floor(updates), 100, 0)};
  });
}

/// Either leaves a node to the evaluator or computes it at once.
using Step = Array (*)(Array);

void check_fusion(const std::function<Arrays(Step)>& build) {
  const Arrays fused = build([](Array node) { return node; });
  eval(fused);
  const Arrays stepwise = build([](Array node) {
    eval({node});
    return node;
  });
  for (std::size_t i = 0; i < fused.size(); ++i) {
    EXPECT_TRUE(identical(fused[i], stepwise[i])) << "result " << i;
  }
}

/// Elementwise nodes that share operands, mix dtypes and shapes, and have several outputs.
Arrays random_program(int seed, Step step) {
  constexpr Array (*unary[])(const Array&, Stream) = {exp, tanh, sigmoid, abs, square, erf, sin};
  constexpr Array (*binary[])(Operand, Operand, Stream) = {add, subtract, multiply, divide,
                                                           maximum};
  Generator choose(seed);
  const Index width = seed % 10 == 0 ? 2'051 : 1 + choose.below(70);
  const Shape shapes[] = {{3, width}, {3, width}, {width}, {3, 1}, {}};
  const Dtype usual = float_dtypes[seed % 4];
  Arrays nodes;
  for (const Shape& shape : shapes) {
    const Layout layout = nth_layout(static_cast<int>(choose.below(8)));
    nodes.push_back(random_array(shape, usual, {seed++, -2, 2, layout, 0.01}));
  }
  const auto operand = [&] {
    const auto count = static_cast<Index>(nodes.size());
    return nodes[count - 1 - choose.below(choose.below(2) == 0 ? 2 : count)];
  };
  for (Index left = 3 + choose.below(90); left > 0; --left) {
    const Array a = operand();
    const Array b = operand();
    const Index kind = choose.below(12);
    if (kind < 3) {
      nodes.push_back(step(unary[choose.below(std::size(unary))](a, {})));
    } else if (kind < 8) {
      nodes.push_back(step(binary[kind - 3](a, b, {})));
    } else if (kind == 8) {
      nodes.push_back(step(step(a * 0.3) + b));
    } else if (kind == 9) {
      nodes.push_back(step(where(step(a < b), a, 0.7)));
    } else {
      const Dtype through = real_dtypes[choose.below(std::size(real_dtypes))];
      nodes.push_back(step(astype(step(astype(a, through)), usual)));
    }
  }
  Arrays outputs = {nodes.back()};
  for (const Array& node : nodes) {
    if (choose.below(6) == 0) outputs.push_back(node);
  }
  return outputs;
}

TEST(Fusion, ChangesNoRandomProgram) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    check_fusion([=](Step step) { return random_program(seed, step); });
  }
}

Array silu(const Array& x, Step step) { return step(x * step(sigmoid(x))); }

Array gelu(const Array& x, Step step) {
  return step(step(x * step(1 + step(erf(step(x / std::sqrt(2.0)))))) / 2);
}

TEST(Fusion, ChangesNoActivation) {
  for (const Array& x : sample_arrays(float_dtypes)) {
    SCOPED_TRACE(describe(x));
    check_fusion([&](Step step) { return Arrays{step(silu(x, step) * x), gelu(x, step)}; });
  }
}

TEST(Fusion, ChangesNothingAroundProductsAndReductions) {
  for (Dtype dtype : float_dtypes) {
    for (Index rows : {1, 19}) {
      const Array x = random_array({rows, 300}, dtype, {0, -0.3, 0.3});
      const Array w = random_array({300, 70}, dtype, {1, -1, 1});
      const Array bias = random_array({70}, dtype, {.seed = 2});
      const Array residual = random_array({rows, 70}, dtype, {.seed = 3});
      check_fusion([&](Step step) {
        const Array shifted = step(step(matmul(x, w)) + bias);
        const Array hidden = step(gelu(shifted, step) + residual);
        const Array centred = step(hidden - step(max(hidden, -1, true)));
        return Arrays{step(centred * hidden), step(sum(step(exp(centred)), -1)),
                      silu(step(addmm(bias, x, w)), step)};
      });
    }
  }
}

TEST(Fusion, AnOutputDoesNotOverwriteWhatAnotherViewStillReads) {
  check_fusion([](Step step) {
    const Array x = step(exp(random_array({300, 300}, Dtype::float32)));
    const Array y = step(tanh(random_array({300, 300}, Dtype::float32)));
    const Array z = step(sin(random_array({300, 300}, Dtype::float32)));
    return Arrays{step(step(x + 1) * transpose(x)), step(y - flip(y)),
                  step(z - slice(z, {0, 0}, {1, 300}))};
  });
}

}  // namespace
}  // namespace treadle::test
