// Three methods: one for few queries, tiles for 16-bit floats, and matmuls through memory.

#include "ops/nn/attention.h"

#include <algorithm>

#include "backends/cuda/backend.h"
#include "base/element.h"

namespace treadle::cuda {
namespace {

constexpr Index most_lone_queries = 4;
constexpr Index longest = Index{1} << 29;

struct Problem {
  const AttentionKind& kind;
  View q, k, v, mask, sinks;
  Index batch, heads, sharing, queries, keys, key_width, value_width;

  Problem(const AttentionKind& form, const Call& call)
      : kind(form),
        q(with_adjacent_rows(on_device(call.in(0)))),
        k(with_adjacent_rows(on_device(call.in(1)))),
        v(with_adjacent_rows(on_device(call.in(2)))),
        batch(q.shape[0]),
        heads(q.shape[1]),
        sharing(heads / k.shape[1]),
        queries(q.shape[2]),
        keys(k.shape[2]),
        key_width(q.shape[3]),
        value_width(v.shape[3]) {
    if (key_width == 0 || std::max(rows(), keys) > longest) throw Unsupported();
    if (kind.has_mask) mask = on_device(call.in(3)).broadcast({batch, heads, queries, keys});
    if (kind.has_sinks) sinks = dense(on_device(call.in(kind.has_mask ? 4 : 3)));
  }

  Index rows() const { return batch * heads * queries; }
  Index widest() const { return std::max(key_width, value_width); }
  const char* mask_type() const { return kind.has_mask ? type_name(mask.dtype) : "void"; }

  Sight sight(Launch& launch) const {
    Sight seen{launch.reads(mask),
               launch.reads(sinks),
               {},
               kind.scale,
               static_cast<int>(std::min(kind.behind, longest)),
               static_cast<int>(std::min(kind.ahead, longest)),
               static_cast<int>(queries),
               static_cast<int>(keys),
               static_cast<int>(heads),
               static_cast<int>(sharing)};
    std::ranges::copy(mask.strides, seen.mask_strides);
    return seen;
  }
};

Heads heads_of(void* data, const View& view) {
  return view.block == nullptr ? Heads{}
                               : Heads{data, view.strides[0], view.strides[1], view.strides[2]};
}
Heads read(Launch& launch, const View& view) { return heads_of(launch.reads(view), view); }
Heads written(Launch& launch, const View& view) { return heads_of(launch.writes(view), view); }

// Where `like` has its heads within its rows, so does the result, and merging them copies nothing.
View allocate_like(Node& out, const View& like) {
  View view = allocate_on_device(out);
  if (out.shape[2] > 1 && like.strides[1] < like.strides[2]) {
    view.strides[1] = out.shape[3];
    view.strides[2] = out.shape[1] * out.shape[3];
    out.strides = view.strides;
  }
  return view;
}

// Few queries.

bool fits_in_lanes(const Problem& p) {
  return p.widest() * static_cast<Index>(size_of(lane_dtype(p.q.dtype))) <= 64 * warp_size;
}

void attend_by_rows(const Problem& p, const View& out) {
  constexpr int block_threads = 512;
  constexpr int part_keys = 384;
  const int width = pack_width({&p.q, &p.k, &p.v});
  const int lanes = power_of_two(ceil_div(p.widest(), width), 8, warp_size);
  const auto packs = static_cast<int>(ceil_div(p.widest(), lanes * width));
  const Index seen = std::min(p.keys, p.kind.behind + p.kind.ahead + 1);
  // Heads share their loads once there is work enough to fill the GPU even so.
  const Index wanted_blocks = driver().multiprocessors;
  int shared = 1;
  while (shared < 4 && packs == 1 && p.sharing % (2 * shared) == 0 &&
         p.rows() / (2 * shared) * (seen / 256) >= wanted_blocks)
    shared *= 2;
  const int threads = shared > 1 ? 256 : block_threads;
  const Index blocks = p.rows() / shared;
  const Index parts =
      seen <= part_keys ? 1 : std::clamp<Index>(2 * wanted_blocks / blocks, 1, seen / 128);
  const View partials =
      parts > 1 ? temporary({p.rows(), parts, p.value_width + 2}, lane_dtype(out.dtype)) : View{};

  Launch launch;
  const AttendParameters parameters{read(launch, p.q),
                                    read(launch, p.k),
                                    read(launch, p.v),
                                    written(launch, out),
                                    p.sight(launch),
                                    launch.writes(partials),
                                    static_cast<int>(p.key_width),
                                    static_cast<int>(p.value_width),
                                    static_cast<int>(out.item_size()),
                                    static_cast<int>(ceil_div(seen, parts)),
                                    static_cast<int>(parts),
                                    shared};
  launch.run(kernel("attention_rows", "attend_rows",
                    {out.dtype, p.mask_type(), width, lanes, packs, shared, threads}, threads),
             {dimensions(blocks, parts), dimensions(lanes, threads / lanes)}, parameters);
  if (parts == 1) return;
  Launch merge;
  merge.reads(partials);
  merge.writes(out);
  merge.run(kernel("attention_rows", "merge_parts", {out.dtype}, 512),
            {dimensions(p.rows()), dimensions(p.value_width)}, MergeParameters{parameters});
}

// Tiles.

int tile_bytes(Index rows, Index columns) { return static_cast<int>(2 * rows * (columns + 8)); }
int forward_bytes(const Problem& p) {
  return 2 * tile_bytes(attention_tile, p.key_width) + tile_bytes(attention_tile, p.value_width);
}

bool fits_in_tiles(const Problem& p, Index widest) {
  return is_half(p.q.dtype) && p.key_width % 16 == 0 && p.value_width % 16 == 0 &&
         p.widest() <= widest && forward_bytes(p) <= driver().most_shared_bytes;
}

View aligned(const View& view) {
  return view.has_packs_of(8) ? view : dense_copy(view, view.dtype);
}

void align_inputs(Problem& p) {
  for (View* input : {&p.q, &p.k, &p.v}) *input = aligned(*input);
}

Grid grid_of_tiles(Index heads, Index rows, int shared_bytes) {
  return {dimensions(heads, ceil_div(rows, attention_tile)),
          {attention_threads},
          static_cast<unsigned>(shared_bytes)};
}

// With `statistics`, `out` is the cotangent.
void attend_by_tiles(const Problem& p, const View& out, const View& statistics = {}) {
  const bool for_gradient = statistics.block != nullptr;
  Launch launch;
  launch.run(kernel("attention_tiles", "attend_tiles",
                    {out.dtype, p.mask_type(), static_cast<int>(p.key_width),
                     static_cast<int>(p.value_width), for_gradient},
                    attention_threads, forward_bytes(p)),
             grid_of_tiles(p.batch * p.heads, p.queries, forward_bytes(p)),
             TiledAttentionParameters{read(launch, p.q),
                                      read(launch, p.k),
                                      read(launch, p.v),
                                      for_gradient ? read(launch, out) : written(launch, out),
                                      {},
                                      p.sight(launch),
                                      launch.writes<QueryStatistics>(statistics)});
}

void differentiate_by_tiles(const Problem& p, const View& cotangent, const Call& call) {
  const View statistics =
      temporary({p.batch * p.heads, round_up(p.queries, attention_tile), 4}, Dtype::float32);
  attend_by_tiles(p, cotangent, statistics);
  const int step = p.widest() > 64 ? 32 : 64;
  const int bytes = tile_bytes(attention_tile + 2 * step, p.key_width) +
                    tile_bytes(attention_tile + 2 * step, p.value_width);
  const auto pass = [&](bool for_keys, const View& first, const View& second) {
    Launch launch;
    launch.run(kernel("attention_tiles", "attend_backwards",
                      {p.q.dtype, p.mask_type(), static_cast<int>(p.key_width),
                       static_cast<int>(p.value_width), step, for_keys},
                      attention_threads, bytes),
               grid_of_tiles(p.batch * first.length(1), first.length(2), bytes),
               TiledAttentionParameters{read(launch, p.q),
                                        read(launch, p.k),
                                        read(launch, p.v),
                                        read(launch, cotangent),
                                        {written(launch, first), written(launch, second)},
                                        p.sight(launch),
                                        launch.reads<QueryStatistics>(statistics)});
  };
  const View for_q = allocate_like(call.out(0), p.q);
  const View for_k = allocate_like(call.out(1), p.k);
  pass(true, for_k, allocate_like(call.out(2), p.v));
  pass(false, for_q, {});
}

// Matmuls, in lanes, on some heads of `k` at a time. The queries that share one make one matrix.
class Products {
 public:
  explicit Products(const Problem& problem)
      : p_(problem),
        lane_(lane_dtype(p_.q.dtype)),
        count_(p_.batch * p_.k.length(1)),
        piece_(std::clamp<Index>(scratch_bytes() / bytes_of_one(p_), 1, count_)),
        q_(stacked(dense(p_.q, lane_))),
        k_(stacked(dense(p_.k, lane_))),
        v_(stacked(dense(p_.v, lane_))),
        weights_(temporary({piece_, q_.length(1), p_.keys}, lane_)) {}

  static Index bytes_of_one(const Problem& p) {
    return p.sharing * p.queries * p.keys * static_cast<Index>(size_of(lane_dtype(p.q.dtype)));
  }

  void attend(Node& out) const {
    const Result result(*this, out);
    for (Index first = 0; first < count_; first += piece_)
      multiply(at(result.lanes, first), weigh(first, {}), at(v_, first));
    result.finish();
  }

  void differentiate(const View& given, const Call& call) const {
    const View cotangent = stacked(dense(given, lane_));
    const View held = temporary(weights_.shape, lane_);
    const Result results[] = {{*this, call.out(0)}, {*this, call.out(1)}, {*this, call.out(2)}};
    for (Index first = 0; first < count_; first += piece_) {
      const View gradients = held.slice(0, 0, count_ - first);
      multiply(gradients, at(cotangent, first), at(v_, first).transposed());
      const View weights = weigh(first, gradients);
      multiply(at(results[0].lanes, first), gradients, at(k_, first));
      multiply(at(results[1].lanes, first), gradients.transposed(), at(q_, first));
      multiply(at(results[2].lanes, first), weights.transposed(), at(cotangent, first));
    }
    for (const Result& result : results) result.finish();
  }

 private:
  struct Result {
    View out;
    View lanes;

    Result(const Products& products, Node& node)
        : out(products.stacked(allocate_on_device(node))),
          lanes(is_half(out.dtype) ? temporary(out.shape, products.lane_) : out) {}
    void finish() const {
      if (is_half(out.dtype)) copy_into(out, lanes);
    }
  };

  View stacked(const View& view) const {
    return view.reshaped({count_, view.size() / count_ / view.length(3), view.length(3)});
  }
  View at(const View& stack, Index first) const { return stack.slice(0, first, piece_); }

  View weigh(Index first, const View& gradients) const {
    View weights = weights_.slice(0, 0, count_ - first);
    multiply(weights, at(q_, first), at(k_, first).transposed());
    const Index rows = weights.size() / p_.keys;
    Launch launch;
    launch.run(
        kernel("attention_scores", "weigh_scores", {p_.q.dtype, p_.mask_type()}, most_row_threads),
        grid_for_rows(rows, ceil_div(p_.keys, 4)),
        ScoresParameters{launch.writes(weights), launch.writes(gradients), p_.sight(launch),
                         first * q_.length(1), rows});
    return weights;
  }

  const Problem& p_;
  Dtype lane_;
  Index count_;
  Index piece_;
  View q_, k_, v_, weights_;
};

void attention(const Attention& op, const Call& call) {
  Problem problem(op.kind, call);
  const bool has_few = problem.queries <= most_lone_queries && fits_in_lanes(problem);
  if (!has_few && fits_in_tiles(problem, 256)) {
    const View out = allocate_like(call.out(), problem.q);
    align_inputs(problem);
    return attend_by_tiles(problem, out);
  }
  if (has_few || (Products::bytes_of_one(problem) > 8 * scratch_bytes() && fits_in_lanes(problem)))
    return attend_by_rows(problem, allocate_like(call.out(), problem.q));
  Products(problem).attend(call.out());
}

void attention_gradient(const AttentionGradient& op, const Call& call) {
  Problem problem(op.kind, call);
  const View cotangent = on_device(node(call.inputs.back()));
  if (!fits_in_tiles(problem, 128)) return Products(problem).differentiate(cotangent, call);
  align_inputs(problem);
  differentiate_by_tiles(problem, aligned(cotangent), call);
}

}  // namespace

void add_attention(Routines& routines) {
  routines.add<Attention, attention>();
  routines.add<AttentionGradient, attention_gradient>();
}

}  // namespace treadle::cuda
