// Tiled attention with an online softmax.
//
// Each lane is one query row. Scores are then held key by key, so keys and values are read in place
// as the left operand of a matmul, and the softmax needs no step across lanes.

#include "kernels/isa/attention_parts.h"
#include "kernels/isa/tile.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr Index side = attention_rows;
constexpr Index key_block = 16 * tile_rows;

// Up to `side` query rows. A "panel" has one line of `side` lanes for each feature or key.
template <class T>
class RowBlock {
 public:
  using V = Vec<T>;

  RowBlock(const AttentionGroup& group, Index row, const Sight& sight, T* scratch)
      : group_(group),
        row_(row),
        rows_(rows_from(group, row)),
        lanes_(padded(rows_, lanes<T>)),
        sight_(sight),
        key_stride_(padded(group.key_width, lanes<T>)),
        value_stride_(padded(group.value_width, lanes<T>)),
        free_(scratch),
        buffer_(take(key_block * max(max(key_stride_, value_stride_), side))),
        q_rows_(take(side * key_stride_)),
        q_(take(side * key_stride_)),
        out_(take(side * value_stride_)),
        scores_(take(side * key_block)),
        spare_scores_(take(side * key_block)),
        top_(take(side)),
        total_(take(side)) {
    for (Index r = 0; r < rows_; ++r) {
      prefetch_lines({group.q.data, group.k.dtype}, 0, 1, group.offset(group.q, row + r),
                     group.key_width);
    }
    const KeyRange run = first_run();
    prefetch_lines(group.k, run.first, run.end - run.first, 0, group.key_width);
    read_rows(q_, q_rows_, group.q, group.key_width, static_cast<T>(group.scale));
  }

  void attend() {
    accumulate(group_.sinks);
    normalize();
    write_rows(group_.out, out_, group_.value_width);
  }

  void attend_chunk(T* data) {
    const Index width = group_.value_width;
    const Part<T> part(data, rows_, width);
    accumulate(nullptr);
    transpose_values(part.sums, width, out_, side, width, rows_);
    copy_values(part.tops, top_, rows_);
    copy_values(part.totals, total_, rows_);
  }

  void differentiate(const HeadRows& q_gradient, T* k_gradient, T* v_gradient) {
    const Index key_width = group_.key_width;
    const Index value_width = group_.value_width;
    T* cotangent = take(side * value_stride_);
    T* cotangent_rows = take(side * value_stride_);
    T* q_sum = take(side * key_stride_);
    T* slopes = take(side * key_block);
    T* projection = take(side);

    accumulate(group_.sinks);
    normalize();
    read_rows(cotangent, cotangent_rows, group_.out, value_width, 1);
    __builtin_memset(q_sum, 0, side * key_width * sizeof(T));
    for (Index i = 0; i < lanes_; i += lanes<T>) {
      V sum{};
      for (Index d = 0; d < value_width; ++d)
        sum = fma(load(out_ + d * side + i), load(cotangent + d * side + i), sum);
      store(projection + i, sum);
    }

    for (KeyRange run = first_run(); run.first < run.end; run = run_after(run)) {
      const Index key = run.first;
      const Index count = run.end - key;
      const bool may_hide = score(scores_, key, count);
      const Rows<T> v = view_lines<true>(buffer_, group_.v, key, count, 0, value_width);
      multiply(Product<T>{slopes, side, v.data, v.stride, 1, cotangent, side, value_width, false},
               count, lanes_);
      for (Index i = 0; i < lanes_; i += lanes<T>) {
        const V shift = shift_for<T>(load(top_ + i));
        const V share = inverse_or_zero(load(total_ + i));
        for (Index at = i; at < count * side; at += side) {
          const V score = load(scores_ + at);
          const V weight = exp_weight(score - shift) * share;
          const V slope = weight * (load(slopes + at) - load(projection + i));
          store(scores_ + at, weight);
          store(slopes + at, score == -infinity<T> ? V{} : slope);
        }
      }
      multiply(Product<T>{v_gradient + key * value_width, value_width, scores_, side, 1,
                          cotangent_rows, value_stride_, rows_, true},
               count, value_width);
      multiply(Product<T>{k_gradient + key * key_width, key_width, slopes, side, 1, q_rows_,
                          key_stride_, rows_, true},
               count, key_width);
      add_weighted(q_sum, group_.k, key_width, run, slopes, may_hide);
    }
    for (Index i = 0; i < lanes_; i += lanes<T>)
      rescale(q_sum, key_width, i, splat(static_cast<T>(group_.scale)));
    write_rows(q_gradient, q_sum, key_width);
  }

 private:
  static V inverse_or_zero(V total) { return total == 0 ? V{} : 1 / total; }

  static void rescale(T* panel, Index height, Index lane, V factor) {
    for (Index at = lane; at < height * side; at += side)
      store(panel + at, load(panel + at) * factor);
  }

  KeyRange first_run() const { return sight_.next_run(sight_.span().first, key_block); }
  KeyRange run_after(KeyRange run) const { return sight_.next_run(run.end, key_block); }

  T* take(Index count) {
    free_ += count;
    return free_ - count;
  }

  // Reads this block's rows of `source`, times `multiplier`, both as a panel and as padded rows.
  void read_rows(T* panel, T* rows, const HeadRows& source, Index width, T multiplier) {
    const Index stride = padded(width, lanes<T>);
    __builtin_memset(rows, 0, lanes_ * stride * sizeof(T));
    for (Index r = 0; r < rows_; ++r) {
      T* row = rows + r * stride;
      read_dense(row, {source.data, group_.k.dtype}, 0, group_.offset(source, row_ + r), width);
      for (Index d = 0; d < width; d += lanes<T>) store(row + d, load(row + d) * multiplier);
    }
    transpose_values(panel, side, rows, stride, lanes_, width);
  }

  void write_rows(const HeadRows& target, const T* panel, Index width) {
    transpose_values(buffer_, width, panel, side, width, rows_);
    visit_storage<T>(group_.k.dtype, [&]<class S>(S) {
      for (Index r = 0; r < rows_; ++r) {
        copy_values(static_cast<S*>(target.data) + group_.offset(target, row_ + r),
                    buffer_ + r * width, width);
      }
    });
  }

  // Fills `scores` for `count` keys, with masks applied. False if all rows see all of them.
  bool score(T* scores, Index key, Index count) {
    const Rows<T> k = view_lines<true>(buffer_, group_.k, key, count, 0, group_.key_width);
    multiply(Product<T>{scores, side, k.data, k.stride, 1, q_, side, group_.key_width, false},
             count, lanes_);
    const KeyRange altered = sight_.altered({key, key + count});
    const bool is_masked = altered.first < altered.end;
    if (is_masked)
      apply_mask(scores + (altered.first - key) * side, altered.first, altered.end - altered.first);

    const Index first = position_of(group_, row_) - key;
    const Index last = position_of(group_, row_ + rows_ - 1) - key;
    if (count - 1 <= first + group_.ahead && last - group_.behind <= 0) return is_masked;
    // Bounds far from this block are clamped, so that they are exact as floats.
    const auto bound = [](Index offset) {
      return static_cast<T>(min(max(offset, -2 * side), 2 * key_block));
    };
    for (Index i = 0; i < lanes_; i += lanes<T>) {
      const V later =
          generate<V>([&](int j) { return position_of(group_, row_ + i + j) - key - first; });
      const V low = later + bound(first - group_.behind);
      const V high = later + bound(first + group_.ahead);
      for (Index j = 0; j < count; ++j) {
        T* at = scores + j * side + i;
        const V own = splat(static_cast<T>(j));
        store(at, own < low || own > high ? splat(-infinity<T>) : load(at));
      }
    }
    return true;
  }

  // Adds the `source` lines of a run of keys to a panel, by their `weights`. A hidden key's weight
  // is zero, which does not cancel a NaN, so such a run takes a slower way.
  void add_weighted(T* panel, const Lines& source, Index width, KeyRange run, const T* weights,
                    bool may_hide) {
    const Index count = run.end - run.first;
    Rows<T> lines = view_lines<true>(buffer_, source, run.first, count, 0, width);
    if (!may_hide || are_finite(lines, count, width)) {
      return multiply(
          Product<T>{panel, side, lines.data, 1, lines.stride, weights, side, count, true}, width,
          lanes_);
    }
    score(spare_scores_, run.first, count);
    lines = view_lines<true>(buffer_, source, run.first, count, 0, width);
    for (Index d = 0; d < width; ++d) {
      for (Index i = 0; i < lanes_; i += lanes<T>) {
        V sum{};
        for (Index j = 0; j < count; ++j) {
          const V more =
              fma(splat(lines.data[j * lines.stride + d]), load(weights + j * side + i), sum);
          sum = load(spare_scores_ + j * side + i) == -infinity<T> ? sum : more;
        }
        store(panel + d * side + i, load(panel + d * side + i) + sum);
      }
    }
  }

  void apply_mask(T* scores, Index key, Index count) {
    T* bias_rows = buffer_;
    T bias[key_block * lanes<T>];
    for (Index i = 0; i < lanes_; i += lanes<T>) {
      for (Index r = 0; r < lanes<T>; ++r) {
        read_mask(bias_rows + r * key_block, group_, row_ + min(i + r, rows_ - 1), key, count);
      }
      transpose_values(bias, lanes<T>, bias_rows, key_block, lanes<T>, count);
      for (Index j = 0; j < count; ++j) {
        T* at = scores + j * side + i;
        store(at, masked(load(at), load(bias + j * lanes<T>)));
      }
    }
  }

  // Leaves in `top_`, `total_` and `out_` what a `Part` holds. `sinks` may be null.
  void accumulate(const void* sinks) {
    const Index width = group_.value_width;
    __builtin_memset(out_, 0, side * width * sizeof(T));
    for (Index r = 0; r < lanes_; ++r) {
      top_[r] = -infinity<T>;
      total_[r] = sinks != nullptr ? 1 : 0;
      if (sinks != nullptr)
        read_dense(top_ + r, {sinks, group_.k.dtype}, 0, (row_ + r) % group_.heads, 1);
    }
    for (KeyRange run = first_run(), next{}; run.first < run.end; run = next) {
      const Index key = run.first;
      const Index count = run.end - key;
      next = run_after(run);
      const bool may_hide = score(scores_, key, count);
      // Meanwhile, these values and the next keys come from memory.
      const Index share = padded(key_block * lanes<T>, lanes_) / lanes_;
      for (Index i = 0, done = 0; i < lanes_; i += lanes<T>, done += share) {
        prefetch_lines(group_.v, key + done, min(share, count - done), 0, width);
        prefetch_lines(group_.k, next.first + done, min(share, next.end - next.first - done), 0,
                       group_.key_width);
        exponentiate(i, count);
      }
      add_weighted(out_, group_.v, width, run, scores_, may_hide);
    }
  }

  void normalize() {
    for (Index i = 0; i < lanes_; i += lanes<T>)
      rescale(out_, group_.value_width, i, inverse_or_zero(load(total_ + i)));
  }

  // Turns one vector of rows' scores into weights, and brings their sums so far to the same scale.
  void exponentiate(Index lane, Index count) {
    T* scores = scores_ + lane;
    const V previous = load(top_ + lane);
    V tops[2] = {previous, load(scores + (count - 1) * side)};
    for (Index j = 0; j + 1 < count; j += 2) {
      unroll<2>([&](auto u)
                    TREADLE_INLINED { tops[u] = max(load(scores + (j + u) * side), tops[u]); });
    }
    const V top = max(tops[1], tops[0]);
    const V shift = shift_for<T>(top);
    V sum{};
    for (Index j = 0; j < count; ++j) {
      const V weight = exp_weight(load(scores + j * side) - shift);
      store(scores + j * side, weight);
      sum += weight;
    }
    const V decay = exp(previous - shift);
    store(top_ + lane, top);
    store(total_ + lane, fma(load(total_ + lane), decay, sum));
    if (any(as<Vi>(top != previous))) rescale(out_, group_.value_width, lane, decay);
  }

  const AttentionGroup& group_;
  Index row_;
  Index rows_;
  Index lanes_;
  Sight sight_;
  Index key_stride_;
  Index value_stride_;
  T* free_;
  T* buffer_;
  T* q_rows_;
  T* q_;
  T* out_;
  T* scores_;
  T* spare_scores_;
  T* top_;
  T* total_;
};

Sight sight_of(const AttentionGroup& group, Index row, KeyRange keys) {
  return {group, row, rows_from(group, row), keys};
}

template <class T>
void attend(const AttentionGroup& group, Index row, T* scratch) {
  RowBlock<T>(group, row, sight_of(group, row, {0, group.keys}), scratch).attend();
}

template <class T>
void attend_chunk(T* part, const AttentionGroup& group, Index row, KeyRange chunk, T* scratch) {
  const Index rows = rows_from(group, row);
  const Sight sight = sight_of(group, row, chunk);
  if (sight.span().first >= sight.span().end) {
    const Part<T> empty(part, rows, group.value_width);
    for (Index r = 0; r < rows; ++r) {
      empty.tops[r] = -infinity<T>;
      empty.totals[r] = 0;
    }
  } else if (rows <= streamed_attention_rows) {
    stream_chunk(part, group, row, sight, scratch);
  } else {
    RowBlock<T>(group, row, sight, scratch).attend_chunk(part);
  }
}

template <class T>
void merge(const AttentionGroup& group, Index row, const T* parts, Index stride, Index count,
           T* scratch) {
  if (!merge_parts(group, row, parts, stride, count, scratch)) attend(group, row, scratch);
}

template <class T>
void attend_gradient(const AttentionGroup& group, Index row, const HeadRows& q_gradient,
                     T* k_gradient, T* v_gradient, T* scratch) {
  RowBlock<T>(group, row, sight_of(group, row, {0, group.keys}), scratch)
      .differentiate(q_gradient, k_gradient, v_gradient);
}

template <class T>
constexpr AttentionKernels<T> table = {summarize, attend<T>, attend_chunk<T>, merge<T>,
                                       attend_gradient<T>};

}  // namespace

extern const Precisions<AttentionKernels> attention;
const Precisions<AttentionKernels> attention = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
