#include "support.h"

namespace treadle::test {
namespace {

using fast::AttentionOptions;

struct Sizes {
  Index queries;
  Index keys;
  Index key_width = 16;
  Index value_width = 16;
  Index heads = 2;
  Index key_heads = 2;
  Index batch = 1;
};

bool is_in_view(Index position, Index key, const AttentionOptions& options) {
  if (options.causal && key > position) return false;
  return options.window_size <= 0 || std::abs(position - key) < options.window_size;
}

/// What is added to each score: minus infinity where the query does not see the key.
Dense score_offsets(const Shape& shape, const AttentionOptions& options) {
  Dense offsets = options.mask ? broadcast(*options.mask, shape) : Dense(shape);
  const bool is_bool = options.mask && options.mask->dtype() == Dtype::bool_;
  const Index queries = shape[2];
  const Index keys = shape[3];
  for (Index i = 0; i < offsets.size(); ++i) {
    if (is_bool) offsets[i] = offsets[i] != 0 ? 0 : -inf;
    if (!is_in_view(keys - queries + i / keys % queries, i % keys, options)) offsets[i] = -inf;
  }
  return offsets;
}

testing::AssertionResult attends(const Array& queries, const Array& keys, const Array& values,
                                 double scale, const AttentionOptions& options) {
  const Dense q = queries;
  const Dense k = keys;
  const Dense v = values;
  const Index heads = q.shape[1];
  const Index count = k.shape[2];
  const Index width = q.shape[3];
  const Index value_width = v.shape[3];
  const Dtype dtype = queries.dtype();
  const Dense offsets = score_offsets({q.shape[0], heads, q.shape[2], count}, options);
  const Values sinks = options.sinks ? Dense(*options.sinks).values : Values(heads, -inf);
  Dense expected({q.shape[0], heads, q.shape[2], value_width});
  Values bounds(expected.size());
  Values scores(count);
  for (Index row = 0; row < q.shape[0] * heads * q.shape[2]; ++row) {
    const Index head = row / q.shape[2];
    const Index first_key = head / (heads / k.shape[1]) * count;
    double top = sinks[head % heads];
    double score_size = 0;
    for (Index j = 0; j < count; ++j) {
      scores[j] = offsets[row * count + j];
      if (scores[j] == -inf) continue;
      double size = std::abs(scores[j]);
      for (Index d = 0; d < width; ++d) {
        const double term = scale * q[row * width + d] * k[(first_key + j) * width + d];
        scores[j] += term;
        size += std::abs(term);
      }
      if (!(scores[j] <= top)) top = scores[j];
      score_size = std::max(score_size, size);
    }
    if (top == -inf) continue;
    double total = std::exp(sinks[head % heads] - top);
    for (double& score : scores) total += score = std::exp(score - top);
    // An error in a score is a relative error in its weight, and again in the total.
    const double share =
        2 * score_size * summation_error(dtype, width) + 2 * summation_error(dtype, count);
    for (Index j = 0; j < count; ++j) {
      const double weight = scores[j] / total;
      for (Index d = 0; weight != 0 && d < value_width; ++d) {
        const double term = weight * v[(first_key + j) * value_width + d];
        expected[row * value_width + d] += term;
        bounds[row * value_width + d] += share * std::abs(term);
      }
    }
  }
  const Array result = fast::scaled_dot_product_attention(queries, keys, values, scale, options);
  if (result.dtype() != dtype) return testing::AssertionFailure() << describe(result);
  return close(result, expected, computed(dtype, 2).plus(bounds))
         << "\n  for " << describe({queries, keys, values}) << "; causal " << options.causal
         << "; window " << options.window_size;
}

testing::AssertionResult attends(const Sizes& n, Dtype dtype, const AttentionOptions& options = {},
                                 Layout cache = Layout::padded, Layout query = Layout::borrowed,
                                 double sharpness = 1) {
  return attends(
      random_array({n.batch, n.heads, n.queries, n.key_width}, dtype, {1, -2, 2, query}),
      random_array({n.batch, n.key_heads, n.keys, n.key_width}, dtype, {2, -2, 2, cache}),
      random_array({n.batch, n.key_heads, n.keys, n.value_width}, dtype, {3, -2, 2, cache}),
      sharpness / std::sqrt(static_cast<double>(n.key_width)), options);
}

TEST(Attention, EveryCountOfQueriesAndKeys) {
  for (Dtype dtype : float_dtypes) {
    for (Index queries : {1, 2, 3, 4, 5, 8, 9, 17, 67}) {
      for (Index keys : {1, 7, 16, 65, 131}) {
        EXPECT_TRUE(attends({queries, keys}, dtype));
        EXPECT_TRUE(attends({queries, keys}, dtype, {.causal = true}));
      }
    }
  }
}

TEST(Attention, EveryWidthOfKeysAndValues) {
  const std::pair<Index, Index> widths[] = {{1, 1},   {7, 3},     {24, 40},   {64, 64},
                                            {80, 17}, {128, 128}, {192, 128}, {260, 300}};
  for (Dtype dtype : float_dtypes) {
    for (const auto& [key_width, value_width] : widths) {
      for (Index queries : {1, 19}) {
        EXPECT_TRUE(attends({queries, 37, key_width, value_width}, dtype, {}, Layout::borrowed));
      }
    }
  }
}

TEST(Attention, HeadsShareKeysInRuns) {
  for (Dtype dtype : float_dtypes) {
    for (const auto& [heads, key_heads] : {std::pair{4, 1}, {6, 2}, {9, 3}, {14, 2}, {20, 1}}) {
      for (Index queries : {1, 2, 13}) {
        EXPECT_TRUE(attends({queries, 29, 16, 8, heads, key_heads, 2}, dtype, {.causal = true}));
      }
    }
  }
}

TEST(Attention, LongCaches) {
  for (Dtype dtype : {Dtype::float32, Dtype::bfloat16}) {
    for (Index keys : {256, 1024, 1025, 2500}) {
      EXPECT_TRUE(attends({1, keys, 32, 32, 4, 1}, dtype));
      EXPECT_TRUE(attends({3, keys}, dtype, {.causal = true}));
      EXPECT_TRUE(attends({23, keys, 8, 8}, dtype, {.causal = true}));
    }
    EXPECT_TRUE(attends({301, 301, 8, 8, 2, 1}, dtype, {.causal = true}));
  }
}

TEST(Attention, EveryLayout) {
  for (Dtype dtype : float_dtypes) {
    for (int i = 0; i < std::size(layouts); ++i) {
      for (Index queries : {2, 21}) {
        EXPECT_TRUE(
            attends({queries, 35, 20, 12, 4, 2, 2}, dtype, {}, nth_layout(i), nth_layout(i + 3)));
      }
    }
  }
}

TEST(Attention, WindowsLimitTheView) {
  for (Dtype dtype : {Dtype::float32, Dtype::float16, Dtype::float64}) {
    for (const Sizes& sizes : {Sizes{1, 1300, 8, 8}, {4, 90}, {70, 200, 8, 8}, {40, 9}}) {
      for (Index window : {1, 5, 64, 100}) {
        for (bool causal : {false, true}) {
          EXPECT_TRUE(attends(sizes, dtype, {.causal = causal, .window_size = window}));
        }
      }
    }
  }
}

TEST(Attention, MasksBroadcast) {
  int turn = 0;
  for (Dtype dtype : float_dtypes) {
    for (Index queries : {1, 3, 20}) {
      const Sizes sizes{queries, 77, 8, 8, 4, 2, 2};
      for (const Shape& shape :
           {Shape{77}, {queries, 77}, {queries, 1}, {2, 1, 1, 77}, {2, 4, queries, 77}}) {
        for (Dtype kind : {Dtype::bool_, dtype}) {
          const Array mask = random_array(shape, kind, {.layout = nth_layout(++turn / 2)});
          EXPECT_TRUE(attends(sizes, dtype, {.causal = turn % 3 == 0, .mask = mask}))
              << describe(mask);
        }
      }
    }
  }
}

TEST(Attention, AQueryMaySeeFewKeysOrNone) {
  for (Dtype dtype : float_dtypes) {
    for (Index queries : {3, 18}) {
      Dense seen({queries, 1100});  // Nothing, then only the last keys, then only the first.
      std::fill_n(&seen[2 * 1100 - 5], 10, 1);
      const Dense added = map_f64(seen, [](double sees) { return sees != 0 ? 0 : -inf; });
      const Sizes sizes{queries, 1100, 8, 8};
      EXPECT_TRUE(attends(sizes, dtype, {.mask = array_of(seen, Dtype::bool_)}));
      EXPECT_TRUE(attends(sizes, dtype, {.mask = array_of(added, dtype)}));
    }
  }
}

TEST(Attention, HiddenPaddingChangesNoBitOfADecodingStep) {
  constexpr Index capacity = 700;
  const Array q = random_array({1, 6, 1, 64}, Dtype::float32, {.seed = 1});
  const Array k = random_array({1, 2, capacity, 64}, Dtype::float32, {.seed = 2});
  const Array v = random_array({1, 2, capacity, 64}, Dtype::float32, {.seed = 3});
  for (const Index used : {1, 17, 55, 100, 127, 512, 513, 600}) {
    SCOPED_TRACE(used);
    const auto trimmed = [&](const Array& x) { return slice(x, {0, 0, 0, 0}, {1, 2, used, 64}); };
    EXPECT_TRUE(identical(
        fast::scaled_dot_product_attention(q, k, v, 0.02, {.mask = arange(capacity) < used}),
        fast::scaled_dot_product_attention(q, trimmed(k), trimmed(v), 0.02)));
  }
}

/// Whether a query sees a key. `line` counts the heads of all batch entries.
using Pattern = bool (*)(Index line, Index position, Index key);
const Pattern sparse_patterns[] = {
    [](Index, Index position, Index key) { return key <= position && position - key < 70; },
    [](Index, Index position, Index key) { return key < 3 || std::abs(position - key) < 20; },
    [](Index line, Index position, Index key) { return position / (130 + line) == key / 130; },
    [](Index line, Index, Index key) { return key >= 64 * line + line % 2; },
    [](Index line, Index position, Index key) {
      return (key / 64 + position / 16 + line) % 5 == 0;
    },
    [](Index line, Index position, Index key) { return key == (97 * position + line) % 1000; },
    [](Index, Index, Index) { return true; },
    [](Index, Index, Index) { return false; },
};

/// An additive mask has a bias for a few of the keys that it shows.
Array mask_of(Pattern sees, const Shape& shape, Dtype dtype) {
  Dense mask(shape);
  const Index queries = shape[2];
  const Index keys = shape[3];
  for (Index i = 0; i < mask.size(); ++i) {
    const bool shown = sees(i / keys / queries, keys - queries + i / keys % queries, i % keys);
    mask[i] = dtype == Dtype::bool_ ? shown : !shown ? -inf : i % 1709 == 0 ? 1.5 : 0;
  }
  return array_of(mask, dtype, Layout::padded);
}

TEST(Attention, MasksHideAndShowWholeTiles) {
  int turn = 0;
  for (const Pattern pattern : sparse_patterns) {
    for (Index queries : {1, 5, 14, 30, 95}) {
      for (const Shape& lines : {Shape{1, 1, queries}, {2, 1, 1}, {2, 6, queries}}) {
        const Dtype dtype = float_dtypes[++turn / 2 % 4];
        const Index keys = turn % 7 < 3 ? 576 : 601;
        const Array mask = mask_of(pattern, {lines[0], lines[1], lines[2], keys},
                                   turn % 2 == 0 ? dtype : Dtype::bool_);
        EXPECT_TRUE(
            attends({queries, keys, 8, 8, 6, 2, 2}, dtype, {.causal = turn % 5 == 0, .mask = mask}))
            << "pattern " << (turn - 1) / 15 << "; " << describe(mask);
      }
    }
  }
}

TEST(Attention, PaddingAtEitherEndIsNotRead) {
  constexpr Index keys = 700;
  const Array seen = (arange(keys) >= 141) & (arange(keys) < 650);
  const Array cache =
      where(expand_dims(seen, 1), random_array({1, 1, keys, 8}, Dtype::float32), nan);
  for (Index queries : {1, 40, 300}) {
    const Array q = random_array({1, 2, queries, 8}, Dtype::float32, {.seed = 1});
    EXPECT_TRUE(attends(q, cache, cache, 0.3, {.mask = seen}));
    EXPECT_TRUE(attends(q, cache, cache, 0.3, {.mask = where(seen, zeros({keys}), -inf)}));
  }
}

TEST(Attention, AHiddenNanBetweenSeenKeysChangesNeitherResultNorGradient) {
  constexpr Index keys = 700;
  const Array seen = not_equal(arange(keys) % 50, 7);
  const Array clean = random_array({1, 1, keys, 8}, Dtype::float32);
  const Array holed = where(expand_dims(seen, 1), clean, nan);
  const auto attend = [&](const Arrays& qkv) {
    return Arrays{fast::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], 0.3, {.mask = seen})};
  };
  for (Index queries : {1, 40, 300}) {
    const Array q = random_array({1, 2, queries, 8}, Dtype::float32, {.seed = 1});
    EXPECT_TRUE(attends(q, holed, holed, 0.3, {.mask = seen}));
    const Arrays expected = vjp(attend, {q, clean, clean}, {q}).gradients;
    const Arrays actual = vjp(attend, {q, holed, holed}, {q}).gradients;
    for (int i = 0; i < 3; ++i)
      EXPECT_TRUE(allclose(actual[i], expected[i], 1e-4, 1e-5).item<bool>()) << i;
  }
}

TEST(Attention, AFewPositionsOverALongCache) {
  for (Index queries = 1; queries <= 24; ++queries) {
    const Dtype dtype = float_dtypes[queries % 4];
    const Array sinks = array_of({{3}, {-inf, 0.5, 6}}, dtype);
    EXPECT_TRUE(attends({queries, 1090, 24, 48, 3, 1}, dtype, {.causal = true, .sinks = sinks},
                        Layout::borrowed));
  }
}

TEST(Attention, SinksTakeTheirShare) {
  for (Dtype dtype : float_dtypes) {
    const Array sinks = array_of({{4}, {-inf, 0.5, 6, 30}}, dtype, Layout::reversed);
    for (const auto& [queries, keys] : {std::pair{1, 9}, {2, 1100}, {33, 70}, {20, 4}}) {
      EXPECT_TRUE(attends({queries, keys, 8, 8, 4, 2, 2}, dtype, {.causal = true, .sinks = sinks}));
    }
  }
}

TEST(Attention, LargeScoresDoNotOverflow) {
  for (Dtype dtype : float_dtypes) {
    for (Index queries : {1, 20}) {
      EXPECT_TRUE(attends({queries, 300}, dtype, {}, Layout::owned, Layout::owned, 60));
      EXPECT_TRUE(attends({queries, 300}, dtype, {}, Layout::owned, Layout::owned, -60));
    }
  }
}

TEST(Attention, NanSpoilsOnlyTheQueriesThatMeetIt) {
  for (Dtype dtype : float_dtypes) {
    for (Index queries : {3, 20}) {
      Dense q = random_array({1, 2, queries, 8}, dtype);
      Dense k = random_array({1, 2, 40, 8}, dtype, {.seed = 1});
      q[9] = nan;
      k.values.back() = nan;
      const Array v = random_array(k.shape, dtype, {.seed = 2});
      EXPECT_TRUE(attends(array_of(q, dtype), array_of(k, dtype), v, 0.1, {.causal = true}));
    }
  }
}

TEST(Attention, EmptyInputs) {
  for (const Sizes& sizes : {Sizes{0, 5}, {3, 0}, {20, 0}, {3, 5, 8, 0}, {3, 5, 8, 8, 2, 2, 0}}) {
    EXPECT_TRUE(attends(sizes, Dtype::float32));
  }
}

}  // namespace
}  // namespace treadle::test
