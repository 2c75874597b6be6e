#include "ops/nn/attention.h"

#include <atomic>

#include "backends/cpu/backend.h"
#include "kernels/attention.h"
#include "runtime/stop.h"

namespace treadle::cpu {
namespace {

using kernels::AttentionGroup;
using kernels::HeadRows;

// Up to this many rows for each key head, as in decoding, the tiles alone are too few to share.
constexpr Index most_chunked_rows = 4 * kernels::attention_rows;

template <class T>
const kernels::AttentionKernels<T>& attention_kernels() {
  return kernels::attention_kernels().of<T>();
}

// The result is usually transposed to (batch, length, heads, features) next, so it is stored so.
void allocate_by_position(Node& out) {
  allocate(out);
  const Axes swap{0, 2, 1, 3};
  out.strides = permuted(row_major_strides(permuted(out.shape, swap)), swap);
}

// An array that broadcasts to (batch, query heads, queries, any).
struct HeadArray {
  char* data = nullptr;
  Index item_size = 0;
  Strides strides = {0, 0, 0, 0};
};

// Splits a call into one group for each batch entry and key head. It must not outlive `scratch`.
class Groups {
 public:
  Groups(const AttentionKind& kind, const Call& call, const Node& out, Scratch& scratch)
      : q_(with_adjacent_rows(call.inputs[0])),
        k_(with_adjacent_rows(call.inputs[1])),
        v_(with_adjacent_rows(call.inputs[2])),
        q_rows_(by_heads(node(q_))),
        out_rows_(by_heads(out)),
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
      mask_rows_ = by_heads(node(*mask_));
      common_.mask_dtype = mask.dtype;
      summarize_mask(scratch);
    }
    if (kind.has_sinks) sinks_ = with_adjacent_rows(call.inputs[kind.has_mask ? 4 : 3]);
  }

  Index count() const { return q_.shape()[0] * key_heads_; }
  Index rows() const { return common_.heads * common_.queries; }
  Index tiles() const { return ceil_div(rows(), kernels::attention_rows); }
  const AttentionGroup& common() const { return common_; }

  HeadArray by_heads(const Node& array) const {
    return {array.data, item_size(array),
            broadcast_strides(array.shape, array.strides, q_.shape())};
  }
  HeadRows rows_of(const HeadArray& array, Index group) const {
    const Strides& strides = array.strides;
    const Index offset =
        group / key_heads_ * strides[0] + group % key_heads_ * common_.heads * strides[1];
    return {array.data + offset * array.item_size, strides[1], strides[2]};
  }

  AttentionGroup at(Index group) const {
    AttentionGroup result = common_;
    result.q = rows_of(q_rows_, group);
    result.out = rows_of(out_rows_, group);
    result.k = lines_of(node(k_), group, true);
    result.v = lines_of(node(v_), group, false);
    if (mask_) {
      result.mask = rows_of(mask_rows_, group);
      result.summary = rows_of(summary_, group);
    }
    if (sinks_)
      result.sinks = node(*sinks_).data + group % key_heads_ * common_.heads * q_rows_.item_size;
    return result;
  }

 private:
  kernels::Lines lines_of(const Node& array, Index group, bool along_depth) const {
    const Index offset =
        group / key_heads_ * array.strides[0] + group % key_heads_ * array.strides[1];
    return {array.data + offset * item_size(array), array.dtype, array.strides[2], along_depth};
  }

  // The summary is broadcast as the mask is, so each line of the mask is read once.
  void summarize_mask(Scratch& scratch) {
    const Strides& strides = mask_rows_.strides;
    const auto distinct = [&](int axis) { return strides[axis] == 0 ? 1 : q_.shape()[axis]; };
    const Index heads = distinct(1);
    const Index queries = distinct(2);
    const Index bands = ceil_div(queries, kernels::cell_queries);
    const Index cells = ceil_div(common_.keys, kernels::cell_keys);
    const Shape shape{distinct(0), heads, bands, cells};
    auto* summary = scratch.take<std::uint8_t>(element_count(shape));
    summary_ = {reinterpret_cast<char*>(summary), 1, row_major_strides(shape)};
    for (int axis = 0; axis < 3; ++axis) {
      if (shape[axis] == 1) summary_.strides[axis] = 0;
    }
    const Index band_bytes =
        std::min(queries, kernels::cell_queries) * common_.keys * mask_rows_.item_size;
    parallel_ranges(shape[0] * heads * bands, band_bytes / 4 + 64, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const Index query = i % bands * kernels::cell_queries;
        const Index offset =
            i / bands / heads * strides[0] + i / bands % heads * strides[1] + query * strides[2];
        attention_kernels<float>().summarize(
            summary + i * cells,
            {mask_rows_.data + offset * mask_rows_.item_size, common_.mask_dtype, strides[2]},
            std::min(kernels::cell_queries, queries - query), common_.keys);
      }
    });
  }

  Array q_;
  Array k_;
  Array v_;
  OptionalArray mask_;
  OptionalArray sinks_;
  HeadArray q_rows_;
  HeadArray out_rows_;
  HeadArray mask_rows_;
  HeadArray summary_;
  Index key_heads_;
  AttentionGroup common_;
};

template <class T>
T* kernel_space(const AttentionGroup& group, Scratch& scratch) {
  return scratch.take<T>(kernels::attention_scratch(group.key_width, group.value_width));
}

bool is_streamed(const AttentionGroup& group) {
  return group.heads * group.queries <= kernels::streamed_attention_rows;
}

// The keys that some query's position lets it see, cut at places that do not depend on how many
// there are. Long chunks stream best and leave few parts. The first are halves, so that a short
// cache too is shared evenly.
class Chunks {
 public:
  explicit Chunks(const AttentionGroup& group)
      : first_key_(std::max<Index>(0, group.keys - group.queries - group.behind)),
        keys_(group.keys),
        half_(kernels::longest_chunk / (is_streamed(group) ? 4 : 2)) {}

  Index count() const {
    const Index halves = ceil_div(keys_ - first_key_, half_);
    return halves <= halved ? halves : halved + ceil_div(halves - halved, 2);
  }
  Index usual_length() const { return (keys_ - first_key_) / count(); }
  kernels::KeyRange operator[](Index i) const { return {start(i), std::min(keys_, start(i + 1))}; }

 private:
  static constexpr Index halved = 4;

  Index start(Index i) const { return first_key_ + half_ * (i + std::max<Index>(0, i - halved)); }

  Index first_key_;
  Index keys_;
  Index half_;
};

// Attends to each chunk of keys apart, so that a long cache spreads over the threads. Whichever
// ends a tile's last chunk merges the parts, always in the same order.
template <class T>
void attend_in_chunks(const Groups& groups, const Chunks& cut) {
  const AttentionGroup& common = groups.common();
  const Index tiles = groups.count() * groups.tiles();
  const Index chunks = cut.count();
  const Index rows = std::min(groups.rows(), kernels::attention_rows);
  const Index part = kernels::attention_part(rows, common.value_width);
  Scratch shared;
  T* parts = shared.take<T>(tiles * chunks * part);
  auto* unfinished = shared.take<std::atomic<Index>>(tiles);
  for (Index tile = 0; tile < tiles; ++tile) std::construct_at(unfinished + tile, chunks);

  const Index cost =
      cut.usual_length() * (common.key_width + common.value_width) * (4 + rows) / 4 + 1024;
  parallel_ranges(tiles * chunks, cost, [&](Index begin, Index end) {
    Scratch scratch;
    T* space = kernel_space<T>(common, scratch);
    for (Index tile = begin / chunks; tile * chunks < end; ++tile) {
      const AttentionGroup group = groups.at(tile / groups.tiles());
      const Index row = tile % groups.tiles() * kernels::attention_rows;
      T* own = parts + tile * chunks * part;
      const Index first = std::max<Index>(0, begin - tile * chunks);
      const Index count = std::min(chunks, end - tile * chunks) - first;
      for (Index chunk = first; chunk < first + count; ++chunk)
        attention_kernels<T>().attend_chunk(own + chunk * part, group, row, cut[chunk], space);
      if (unfinished[tile].fetch_sub(count, std::memory_order_acq_rel) == count)
        attention_kernels<T>().merge(group, row, own, part, chunks, space);
    }
  });
}

Index tile_cost(const AttentionGroup& group) {
  return kernels::attention_rows * group.keys * (group.key_width + group.value_width) / 8;
}

template <class T>
void attend_in_tiles(const Groups& groups) {
  const Index tiles = groups.tiles();
  parallel_each(groups.count() * tiles, tile_cost(groups.common()), [&](Index i) {
    Scratch scratch;
    // Under a causal mask the last rows take longest, so they go first.
    attention_kernels<T>().attend(groups.at(i / tiles),
                                  (tiles - 1 - i % tiles) * kernels::attention_rows,
                                  kernel_space<T>(groups.common(), scratch));
  });
}

void attention(const Attention& op, const Call& call) {
  Node& out = call.out();
  allocate_by_position(out);
  Scratch scratch;
  const Groups groups(op.kind, call, out, scratch);
  const Chunks chunks(groups.common());
  const bool is_chunked =
      is_streamed(groups.common()) || (groups.rows() <= most_chunked_rows && chunks.count() > 1);
  visit_precision(out.dtype, [&]<class T>(T) {
    is_chunked ? attend_in_chunks<T>(groups, chunks) : attend_in_tiles<T>(groups);
  });
}

void attention_gradient(const AttentionGradient& op, const Call& call) {
  const Array cotangent = with_adjacent_rows(call.inputs.back());
  Scratch shared;
  const Groups groups(op.kind, call, node(cotangent), shared);
  const AttentionGroup& common = groups.common();
  allocate_by_position(call.out(0));
  const HeadArray q_out = groups.by_heads(call.out(0));
  const Writer k_out = writer(call.out(1));
  const Writer v_out = writer(call.out(2));
  const Index k_size = common.keys * common.key_width;
  const Index v_size = common.keys * common.value_width;
  const StopFlags stop = stop_flags();
  visit_precision(cotangent.dtype(), [&]<class T>(T) {
    parallel_each(groups.count(), tile_cost(common) * groups.tiles(), [&](Index i) {
      Scratch scratch;
      T* space = kernel_space<T>(common, scratch);
      T* k_sums = k_out.target(i * k_size, scratch.take<T>(k_size));
      T* v_sums = v_out.target(i * v_size, scratch.take<T>(v_size));
      std::fill_n(k_sums, k_size, 0);
      std::fill_n(v_sums, v_size, 0);
      const AttentionGroup group = groups.at(i);
      for (Index row = 0; row < groups.rows(); row += kernels::attention_rows) {
        stop.throw_if_raised();
        attention_kernels<T>().attend_gradient(group, row, groups.rows_of(q_out, i), k_sums, v_sums,
                                               space);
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
