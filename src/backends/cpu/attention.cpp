#include "ops/attention.h"

#include <cmath>

#include "backends/cpu/rows.h"
#include "runtime/stop.h"

namespace treadle::cpu {
namespace {

using kernels::AttentionGroup;
using kernels::HeadRows;

// With so few rows for each key head, as in decoding, most lanes of a tile would be idle.
constexpr Index few_rows = 8;
constexpr Index key_chunk = 512;

// The result is usually transposed to (batch, length, heads, features) next, so it is stored so.
void allocate_by_position(Node& out) {
  allocate(out);
  const Axes swap{0, 2, 1, 3};
  out.strides = permuted(row_major_strides(permuted(out.shape, swap)), swap);
}

// Splits a call into one group for each batch entry and key head.
class Groups {
 public:
  Groups(const AttentionKind& kind, const Call& call)
      : q_(with_adjacent_rows(call.inputs[0])),
        k_(with_adjacent_rows(call.inputs[1])),
        v_(with_adjacent_rows(call.inputs[2])),
        key_heads_(k_.shape()[1]) {
    common_.heads = q_.shape()[1] / key_heads_;
    common_.queries = q_.shape()[2];
    common_.keys = k_.shape()[2];
    common_.key_width = k_.shape()[3];
    common_.value_width = v_.shape()[3];
    common_.scale = kind.scale;
    common_.behind = kind.behind;
    common_.ahead = kind.ahead;
    if (kind.has_mask) {
      const Node& mask = call.in(3);
      const bool adjacent =
          !mask.shape.empty() && mask.shape.back() == common_.keys && mask.strides.back() == 1;
      mask_ = adjacent ? call.inputs[3]
                       : dense_copy(mask, join(part(mask.shape, 0, -1), {common_.keys}));
      common_.mask_is_bool = mask.dtype == Dtype::bool_;
    }
    if (kind.has_sinks) sinks_ = with_adjacent_rows(call.inputs[kind.has_mask ? 4 : 3]);
  }

  Index count() const { return q_.shape()[0] * key_heads_; }
  Index rows() const { return common_.heads * common_.queries; }
  const AttentionGroup& common() const { return common_; }

  /// The group's rows of an array that broadcasts to (batch, query heads, queries, any).
  HeadRows rows_of(const Node& array, Index group) const {
    const Strides strides = broadcast_strides(array.shape, array.strides, q_.shape());
    const Index offset =
        group / key_heads_ * strides[0] + group % key_heads_ * common_.heads * strides[1];
    return {array.data + offset * item_size(array), strides[1], strides[2]};
  }

  AttentionGroup at(Index group, const Node& out) const {
    AttentionGroup result = common_;
    result.q = rows_of(node(q_), group);
    result.out = rows_of(out, group);
    result.k = lines_of(node(k_), group, true);
    result.v = lines_of(node(v_), group, false);
    if (mask_) result.mask = rows_of(node(*mask_), group);
    if (sinks_)
      result.sinks = node(*sinks_).data + group % key_heads_ * common_.heads * item_size(out);
    return result;
  }

 private:
  kernels::Lines lines_of(const Node& array, Index group, bool along_depth) const {
    const Index offset =
        group / key_heads_ * array.strides[0] + group % key_heads_ * array.strides[1];
    return {array.data + offset * item_size(array), array.dtype, array.strides[2], along_depth};
  }

  Array q_;
  Array k_;
  Array v_;
  OptionalArray mask_;
  OptionalArray sinks_;
  Index key_heads_;
  AttentionGroup common_;
};

// Attends to each chunk of keys apart, so that a long cache spreads over the threads, and then
// weighs the chunks' results by a softmax of their log-sums.
template <class T>
class ChunkedAttention {
 public:
  ChunkedAttention(const Groups& groups, Node& out)
      : groups_(groups),
        out_(out),
        rows_(groups.rows()),
        width_(groups.common().value_width),
        first_key_(std::max<Index>(
            0, groups.common().keys - groups.common().queries - groups.common().behind)),
        chunks_(ceil_div(groups.common().keys - first_key_, key_chunk)),
        results_(shared_.take<T>(groups.count() * chunks_ * rows_ * width_)),
        log_sums_(shared_.take<T>(groups.count() * rows_ * (chunks_ + 1))) {}

  void run() const {
    const AttentionGroup& common = groups_.common();
    const Index cost =
        std::min(key_chunk, common.keys) * (common.key_width + width_) * (2 + rows_) / 2;
    parallel_ranges(groups_.count() * chunks_, cost, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        attend(i / chunks_, i % chunks_);
        if (chunks_ == 1) merge(i);
      }
    });
    parallel_ranges(chunks_ > 1 ? groups_.count() : 0, rows_ * (chunks_ * width_ + 512),
                    [&](Index begin, Index end) {
                      for (Index group = begin; group < end; ++group) merge(group);
                    });
  }

 private:
  void attend(Index number, Index chunk) const {
    AttentionGroup group = groups_.at(number, out_);
    const Index key = first_key_ + chunk * key_chunk;
    const Index count = without_padding(group, key, std::min(key_chunk, group.keys - key));
    Scratch scratch;
    T* space = scratch.take<T>(kernels::product_scratch);
    T* q = scratch.take<T>(rows_ * group.key_width);
    T* scores = scratch.take<T>(rows_ * count);
    for (Index row = 0; row < rows_; ++row) {
      matmul_.read(q + row * group.key_width, {group.q.data, out_.dtype}, 0,
                   group.offset(group.q, row), group.key_width);
    }
    for (Index i = 0; i < rows_ * group.key_width; ++i) q[i] *= static_cast<T>(group.scale);
    std::fill_n(scores, group.key_width == 0 ? rows_ * count : 0, 0);
    matmul_.streamed(scores, count, q, from_key(group.k, key),
                     {0, rows_, 0, count, group.key_width}, space);

    for (Index row = 0; row < rows_; ++row) {
      T* weights = scores + row * count;
      kernels::active().attention->of<T>().mask_row(weights, group, row, key, count);
      log_sums_[(number * rows_ + row) * (chunks_ + 1) + chunk] = softmax_or_zeros(weights, count);
    }
    matmul_.streamed(results_ + (number * chunks_ + chunk) * rows_ * width_, width_, scores,
                     from_key(group.v, key), {0, rows_, 0, width_, count}, space);
  }

  // How many of `count` keys are left without those at the end that the mask hides from every row.
  // A padded cache then costs what a trimmed one does, and rounds as it does.
  Index without_padding(const AttentionGroup& group, Index key, Index count) const {
    if (!group.mask_is_bool) return count;
    Index kept = 1;
    for (Index row = 0; row < rows_; ++row) {
      const auto* allowed =
          static_cast<const std::uint8_t*>(group.mask.data) + group.offset(group.mask, row) + key;
      Index end = count;
      while (end > kept && allowed[end - 1] == 0) --end;
      kept = end;
    }
    return kept;
  }

  void merge(Index number) const {
    const AttentionGroup group = groups_.at(number, out_);
    const Writer out(group.out.data, out_.dtype);
    Scratch scratch;
    T* space = scratch.take<T>(kernels::product_scratch);
    T* merged = scratch.take<T>(width_);
    for (Index row = 0; row < rows_; ++row) {
      const T* results = results_ + (number * chunks_ * rows_ + row) * width_;
      if (chunks_ > 1 || group.sinks != nullptr) {
        T* weights = log_sums_ + (number * rows_ + row) * (chunks_ + 1);
        weights[chunks_] = -HUGE_VALF;
        if (group.sinks != nullptr)
          matmul_.read(weights + chunks_, {group.sinks, out_.dtype}, 0, row % group.heads, 1);
        softmax_or_zeros(weights, chunks_ + 1);
        matmul_.streamed(merged, width_, weights, {results, dtype_of<T>(), rows_ * width_, false},
                         {0, 1, 0, width_, chunks_}, space);
        results = merged;
      }
      out.write(group.offset(group.out, row), width_, results);
    }
  }

  static T softmax_or_zeros(T* scores, Index count) {
    const T log_sum = row_kernels<T>().softmax(scores, scores, 1, count);
    if (log_sum == -HUGE_VALF) std::fill_n(scores, count, 0);
    return log_sum;
  }

  kernels::Lines from_key(kernels::Lines lines, Index key) const {
    lines.data = static_cast<const char*>(lines.data) + key * lines.stride * item_size(out_);
    return lines;
  }

  const kernels::MatmulKernels<T>& matmul_ = kernels::active().matmul->of<T>();
  Scratch shared_;
  const Groups& groups_;
  const Node& out_;
  Index rows_;
  Index width_;
  Index first_key_;
  Index chunks_;
  T* results_;
  T* log_sums_;
};

Index tile_cost(const AttentionGroup& group) {
  return kernels::attention_rows * group.keys * (group.key_width + group.value_width) / 8;
}

void attention(const Attention& op, const Call& call) {
  const Groups groups(op.kind, call);
  Node& out = call.out();
  allocate_by_position(out);
  visit_precision(out.dtype, [&]<class T>(T) {
    if (groups.rows() <= few_rows) return ChunkedAttention<T>(groups, out).run();
    const AttentionGroup& common = groups.common();
    const Index tiles = ceil_div(groups.rows(), kernels::attention_rows);
    parallel_each(groups.count() * tiles, tile_cost(common), [&](Index i) {
      Scratch scratch;
      // Under a causal mask the last rows take longest, so they go first.
      kernels::active().attention->of<T>().attend(
          groups.at(i / tiles, out), (tiles - 1 - i % tiles) * kernels::attention_rows,
          scratch.take<T>(kernels::attention_scratch(common.key_width, common.value_width)));
    });
  });
}

void attention_gradient(const AttentionGradient& op, const Call& call) {
  const Groups groups(op.kind, call);
  const AttentionGroup& common = groups.common();
  const Array cotangent = with_adjacent_rows(call.inputs.back());
  allocate_by_position(call.out(0));
  const Writer k_out = writer(call.out(1));
  const Writer v_out = writer(call.out(2));
  const Index k_size = common.keys * common.key_width;
  const Index v_size = common.keys * common.value_width;
  const StopFlags stop = stop_flags();
  visit_precision(cotangent.dtype(), [&]<class T>(T) {
    parallel_each(
        groups.count(), tile_cost(common) * ceil_div(groups.rows(), kernels::attention_rows),
        [&](Index i) {
          Scratch scratch;
          T* space =
              scratch.take<T>(kernels::attention_scratch(common.key_width, common.value_width));
          T* k_sums = k_out.target(i * k_size, scratch.take<T>(k_size));
          T* v_sums = v_out.target(i * v_size, scratch.take<T>(v_size));
          std::fill_n(k_sums, k_size, 0);
          std::fill_n(v_sums, v_size, 0);
          const AttentionGroup group = groups.at(i, node(cotangent));
          for (Index row = 0; row < groups.rows(); row += kernels::attention_rows) {
            stop.throw_if_raised();
            kernels::active().attention->of<T>().attend_gradient(
                group, row, groups.rows_of(call.out(0), i), k_sums, v_sums, space);
          }
          k_out.write(i * k_size, k_size, k_sums);
          v_out.write(i * v_size, v_size, v_sums);
        });
  });
}

}  // namespace

void add_attention(Routines& routines) {
  routines.add<Attention, attention>();
  routines.add<AttentionGradient, attention_gradient>();
}

}  // namespace treadle::cpu
