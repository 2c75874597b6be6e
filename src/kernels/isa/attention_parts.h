#pragma once

// Attention to one chunk of the keys at a time, as in decoding, and the merging of the chunks.

#include "kernels/isa/lanes.h"
#include "kernels/isa/sight.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

TREADLE_INLINE Index rows_from(const AttentionGroup& group, Index row) {
  return min(attention_rows, group.heads * group.queries - row);
}

/// For each row: its largest score, its sum of the weights `exp(score - top)`, and its sum of the
/// values by those weights, which is unset if the weights' is zero.
template <class T>
struct Part {
  T* sums;
  T* tops;
  T* totals;

  Part(T* data, Index rows, Index width)
      : sums(data), tops(data + rows * width), totals(tops + rows) {}
};

/// What to subtract from scores whose largest is `top`.
template <class T, class V>
TREADLE_INLINE V shift_for(V top) {
  return top == -infinity<T> ? V{} : top;
}

template <class T>
TREADLE_INLINE T largest_score(const T* scores, Index count) {
  return fold_vectors<T>(
      count, -infinity<T>,
      [=](Index i, auto step) TREADLE_INLINED { return step.load(scores + i); },
      [](Vec<T> best, Vec<T> v) TREADLE_INLINED { return max(v, best); });
}

/// Turns scores into weights, and returns their sum.
template <class T>
TREADLE_INLINE T weigh_scores(T* scores, Index count, T top) {
  const T shift = shift_for<T>(top);
  Vec<T> total{};
  for_each_vector<T>(count, [&](Index i, auto step) TREADLE_INLINED {
    const Vec<T> weight = step.keep(exp_weight(step.load(scores + i) - shift), 0);
    step.store(scores + i, weight);
    total += weight;
  });
  return sum_lanes(total);
}

// Hides the keys of `span` that a row's position or its line of the mask does.
template <class T>
void mask_row(T* scores, const AttentionGroup& group, Index row, KeyRange span, KeyRange altered,
              T* bias) {
  if (altered.first < altered.end) {
    T* own = scores + (altered.first - span.first);
    read_mask(bias, group, row, altered.first, altered.end - altered.first);
    for_each_vector<T>(altered.end - altered.first, [&](Index i, auto step) TREADLE_INLINED {
      step.store(own + i, masked(step.load(own + i), step.load(bias + i)));
    });
  }
  const Index count = span.end - span.first;
  const Index own = position_of(group, row) - span.first;
  for (Index i = 0; i < min(count, own - group.behind); ++i) scores[i] = -infinity<T>;
  for (Index i = max<Index>(0, own + group.ahead + 1); i < count; ++i) scores[i] = -infinity<T>;
}

template <class T>
TREADLE_INLINE auto streamed_product() {
  if constexpr (std::is_same_v<T, float>) {
    return matmul.single.streamed;
  } else {
    return matmul.wide.streamed;
  }
}

/// Attends with a few rows, past which the keys and then the values stream once.
template <class T>
void stream_chunk(T* data, const AttentionGroup& group, Index row, const Sight& sight, T* scratch) {
  // A stream asks for its own lines ahead, but for the first ones.
  constexpr Index first_bytes = 2048;
  const Index rows = rows_from(group, row);
  const Index key_width = group.key_width;
  const Index width = group.value_width;
  const Part<T> part(data, rows, width);
  const KeyRange span = sight.span();
  const Index count = span.end - span.first;
  T* q = scratch + product_scratch;
  T* scores = q + padded(rows * key_width, lanes<T>);
  Lines values = group.v;
  visit_storage<T>(group.k.dtype, [&]<class S>(S) TREADLE_INLINED {
    const auto scale = static_cast<T>(group.scale);
    for (Index r = 0; r < rows; ++r) {
      const S* from = static_cast<const S*>(group.q.data) + group.offset(group.q, row + r);
      for_each_vector<T>(key_width, [&](Index i, auto step) TREADLE_INLINED {
        step.store(q + r * key_width + i, step.load(from + i) * scale);
      });
    }
    values.data = static_cast<const S*>(values.data) + span.first * values.stride;
  });
  if (key_width == 0) __builtin_memset(scores, 0, rows * count * sizeof(T));
  streamed_product<T>()(scores, count, q, group.k, {0, rows, span.first, count, key_width},
                        scratch);

  prefetch_lines(values, 0, min(count, first_bytes / 2 / width), 0, width);
  const KeyRange altered = sight.altered(span);
  for (Index r = 0; r < rows; ++r) {
    mask_row(scores + r * count, group, row + r, span, altered, scratch);
    part.tops[r] = largest_score(scores + r * count, count);
  }
  for (Index r = 0; r < rows; ++r)
    part.totals[r] = weigh_scores(scores + r * count, count, part.tops[r]);
  streamed_product<T>()(part.sums, width, scores, values, {0, rows, 0, width, count}, scratch);
}

template <class T>
bool are_finite(Rows<T> lines, Index count, Index width) {
  Vec<T> zeros{};
  for (Index line = 0; line < count; ++line) {
    for_each_vector<T>(width, [&](Index i, auto step) TREADLE_INLINED {
      zeros += step.load(lines.data + line * lines.stride + i) * 0;
    });
  }
  return !any(as<Vi>(zeros != 0));
}

/// False if a value that is not finite has reached a row, perhaps through the zero weight of a
/// hidden key.
template <class T>
bool merge_parts(const AttentionGroup& group, Index row, const T* parts, Index stride, Index count,
                 T* scratch) {
  bool is_finite = true;
  const Index rows = rows_from(group, row);
  const Index width = group.value_width;
  const auto part = [&](Index i) { return Part<const T>(parts + i * stride, rows, width); };
  T* sums = scratch;
  // A lane is a row.
  for (Index first = 0; first < rows; first += lanes<T>) {
    const Index height = min<Index>(lanes<T>, rows - first);
    Vec<T> sinks = splat(-infinity<T>);
    for (Index r = 0; group.sinks != nullptr && r < height; ++r) {
      read_dense(sums, {group.sinks, group.k.dtype}, 0, (row + first + r) % group.heads, 1);
      sinks[r] = sums[0];
    }
    Vec<T> top = sinks;
    for (Index i = 0; i < count; ++i) top = max(load(part(i).tops + first, height), top);
    const Vec<T> shift = shift_for<T>(top);
    Vec<T> total = exp_weight(sinks - shift);
    __builtin_memset(sums, 0, height * width * sizeof(T));
    for (Index i = 0; i < count; ++i) {
      const Vec<T> weights = exp_weight(load(part(i).tops + first, height) - shift);
      const Vec<T> totals = load(part(i).totals + first, height);
      total = fma(weights, totals, total);
      for (Index r = 0; r < height; ++r) {
        if (totals[r] == 0) continue;
        const T* from = part(i).sums + (first + r) * width;
        T* to = sums + r * width;
        const Vec<T> weight = splat(weights[r]);
        for_each_vector<T>(width, [&](Index d, auto step) TREADLE_INLINED {
          step.store(to + d, fma(step.load(from + d), weight, step.load(to + d)));
        });
      }
    }
    const Vec<T> shares = total == 0 ? Vec<T>{} : 1 / total;
    visit_storage<T>(group.k.dtype, [&]<class S>(S) TREADLE_INLINED {
      for (Index r = 0; r < height; ++r) {
        S* out = static_cast<S*>(group.out.data) + group.offset(group.out, row + first + r);
        for_each_vector<T>(width, [&](Index d, auto step) TREADLE_INLINED {
          step.store(out + d, step.load(sums + r * width + d) * shares[r]);
        });
        is_finite &=
            __builtin_isnan(total[r]) || are_finite<T>({sums + r * width, width}, 1, width);
      }
    });
  }
  return is_finite;
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
