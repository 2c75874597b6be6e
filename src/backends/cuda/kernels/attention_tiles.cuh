#pragma once

// Attention on 16-bit floats, by tiles with an online softmax. The grid's x runs over the batch and
// the heads, and its y over the tiles.

#include "sight.cuh"
#include "tiles.cuh"

namespace treadle::cuda {

extern __shared__ uint128 tile_memory[];

/// Whether each of `queries` from `query` on sees each of `keys` from `key` on, with no mask.
template <class Mask>
__forceinline__ bool sees_all(const Sight& sight, int query, int queries, int key, int keys) {
  const int distance = key - query - (sight.keys - sight.queries);
  return is_same<Mask, void> && query + queries <= sight.queries && key + keys <= sight.keys &&
         distance - queries + 1 >= -sight.behind && distance + keys - 1 <= sight.ahead;
}

__forceinline__ QueryStatistics* statistics_of(const TiledAttentionParameters& p, int batch,
                                               int head) {
  const int tiles = (p.sight.queries + attention_tile - 1) / attention_tile;
  return p.statistics + (Index{batch} * p.sight.heads + head) * tiles * attention_tile;
}

/// With `ForGradient`, it writes the statistics in place of the result.
template <class T, class Mask, int KeyWidth, int ValueWidth, bool ForGradient>
void attend_tiles(const TiledAttentionParameters& p) {
  constexpr int side_length = attention_tile;
  struct Memory {
    Tile<T, side_length, KeyWidth> q, k;
    Tile<T, side_length, ValueWidth> v;
  };
  Memory& tiles = *reinterpret_cast<Memory*>(tile_memory);
  const Sight& sight = p.sight;
  const int batch = blockIdx.x / sight.heads;
  const int head = blockIdx.x % sight.heads;
  const int first_query = (gridDim.y - 1 - blockIdx.y) * side_length;  // The longest go first.
  const Span seen = keys_seen(sight, first_query, side_length);
  const T* keys = row_of<T>(p.k, batch, head / sight.sharing);
  const T* values = row_of<T>(p.v, batch, head / sight.sharing);
  const auto scale = static_cast<float>(sight.scale);

  Strip<ValueWidth> mixed;
  const float sink = sight.sinks != nullptr ? widen(as<T>(sight.sinks)[head]) : lowest<float>();
  const float sink_weight = sink != lowest<float>() && threadIdx.x % 4 == 0 ? 1 : 0;
  float tops[2] = {sink, sink};
  float sums[2] = {sink_weight, sink_weight};
  if (seen.begin < seen.end) {
    tiles.q.start_loading(row_of<T>(p.q, batch, head), p.q.row_stride, first_query, sight.queries);
    tiles.k.start_loading(keys, p.k.row_stride, seen.begin, seen.end);
  }
  for (int first = seen.begin; first < seen.end; first += side_length) {
    finish_copies();
    __syncthreads();
    tiles.v.start_loading(values, p.v.row_stride, first, seen.end);
    Strip<side_length> scores;
    scores.add_product(tiles.q, tiles.k);
    if (sees_all<Mask>(sight, first_query, side_length, first, side_length)) {
      scores.for_each([&](float& score, int /*side*/, int /*column*/) { score *= scale; });
    } else {
      scores.for_each([&](float& score, int side, int column) {
        score = score_of<Mask>(sight, score, batch, head, first_query + mixed.row(side),
                               first + column);
      });
    }
    finish_copies();
    __syncthreads();
    if (first + side_length < seen.end)
      tiles.k.start_loading(keys, p.k.row_stride, first + side_length, seen.end);

    float shifts[2] = {tops[0], tops[1]};
    float fadings[2];
    scores.for_each([&](float score, int side, int) { shifts[side] = fmaxf(shifts[side], score); });
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const float top = top_over_lanes<4>(shifts[side]);
      shifts[side] = shift_for(top);
      fadings[side] = exp_for<T>(tops[side] - shifts[side]);
      tops[side] = top;
      sums[side] *= fadings[side];
    }
    scores.for_each([&](float& score, int side, int) {
      sums[side] += score = exp_for<T>(score - shifts[side]);
    });
    mixed.for_each([&](float& value, int side, int) { value *= fadings[side]; });
    mixed.add_product(scores, tiles.v);
  }

#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const int query = first_query + mixed.row(side);
    const float multiplier = inverse_of(sum_over_lanes<4>(sums[side]));
    T* out = row_of<T>(p.out, batch, head, lesser(query, sight.queries - 1));
    if constexpr (ForGradient) {
      float mean = 0;
#pragma unroll
      for (int i = 0; i < ValueWidth / 8; ++i) {
        const auto pair = load_lanes<2>(out + mixed.column(i));
        mean += mixed.blocks[i][2 * side] * pair[0] + mixed.blocks[i][2 * side + 1] * pair[1];
      }
      mean = sum_over_lanes<4>(mean) * multiplier;
      if (threadIdx.x % 4 == 0)
        statistics_of(p, batch, head)[query] = {shift_for(tops[side]), multiplier, mean};
    } else {
      if (query < sight.queries) mixed.store_row(out, side, multiplier);
    }
  }
}

/// A block keeps one tile of queries and passes over the keys, `Step` at a time, for the gradient
/// of `q`. With `ForKeys` the roles change, for those of `k` and `v`. So no sum needs an atomic.
template <class T, class Mask, int KeyWidth, int ValueWidth, int Step, bool ForKeys>
void attend_backwards(const TiledAttentionParameters& p) {
  struct Memory {
    Tile<T, attention_tile, KeyWidth> kept_keylike;
    Tile<T, attention_tile, ValueWidth> kept_valuelike;
    Tile<T, Step, KeyWidth> keylike[2];
    Tile<T, Step, ValueWidth> valuelike[2];
  };
  Memory& tiles = *reinterpret_cast<Memory*>(tile_memory);
  const Sight& sight = p.sight;
  const int own_heads = ForKeys ? sight.heads / sight.sharing : sight.heads;
  const int batch = blockIdx.x / own_heads;
  const int own_head = blockIdx.x % own_heads;
  const int own_first = (ForKeys ? blockIdx.y : gridDim.y - 1 - blockIdx.y) * attention_tile;
  const int own_end = ForKeys ? sight.keys : sight.queries;
  Span passed = keys_seen(sight, own_first, attention_tile);
  if (ForKeys) {
    const int level = own_first - (sight.keys - sight.queries);
    passed = {larger(0, level - sight.ahead) / Step * Step,
              lesser(sight.queries, level + attention_tile + sight.behind)};
  }
  const int steps = larger(0, (passed.end - passed.begin + Step - 1) / Step);
  const int turns = steps * (ForKeys ? sight.sharing : 1);
  const auto start_loading = [&](auto& tile, const Heads& from, int head, int first, int end) {
    tile.start_loading(row_of<T>(from, batch, head), from.row_stride, first, end);
  };
  const auto start_turn = [&](int turn) {
    const int head = ForKeys ? own_head * sight.sharing + turn / steps : own_head / sight.sharing;
    const int first = passed.begin + (ForKeys ? turn % steps : turn) * Step;
    start_loading(tiles.keylike[turn % 2], ForKeys ? p.q : p.k, head, first, passed.end);
    start_loading(tiles.valuelike[turn % 2], ForKeys ? p.out : p.v, head, first, passed.end);
  };
  if (turns > 0) {
    start_loading(tiles.kept_keylike, ForKeys ? p.k : p.q, own_head, own_first, own_end);
    start_loading(tiles.kept_valuelike, ForKeys ? p.v : p.out, own_head, own_first, own_end);
    start_turn(0);
  }

  Strip<KeyWidth> keylike_gradient;
  Strip<ForKeys ? ValueWidth : 8> value_gradient;
  QueryStatistics own[2] = {};
  if constexpr (!ForKeys) {
    own[0] = statistics_of(p, batch, own_head)[own_first + keylike_gradient.row(0)];
    own[1] = statistics_of(p, batch, own_head)[own_first + keylike_gradient.row(1)];
  }
  for (int turn = 0; turn < turns; ++turn) {
    finish_copies();
    __syncthreads();
    if (turn + 1 < turns) start_turn(turn + 1);
    const int head = ForKeys ? own_head * sight.sharing + turn / steps : own_head;
    const int first = passed.begin + (ForKeys ? turn % steps : turn) * Step;
    const QueryStatistics* statistics = statistics_of(p, batch, head) + first;

    Strip<Step> weights;
    weights.add_product(tiles.kept_keylike, tiles.keylike[turn % 2]);
    if (ForKeys ? sees_all<Mask>(sight, first, Step, own_first, attention_tile)
                : sees_all<Mask>(sight, own_first, attention_tile, first, Step)) {
      const auto scale = static_cast<float>(sight.scale);
      weights.for_each([&](float& score, int /*side*/, int /*column*/) { score *= scale; });
    } else {
      weights.for_each([&](float& score, int side, int column) {
        const int kept = own_first + weights.row(side);
        score = score_of<Mask>(sight, score, batch, head, ForKeys ? first + column : kept,
                               ForKeys ? kept : first + column);
      });
    }
    Strip<Step> gradients;
    gradients.add_product(tiles.kept_valuelike, tiles.valuelike[turn % 2]);
#pragma unroll
    for (int i = 0; i < Step / 2; ++i) {
      const QueryStatistics query =
          ForKeys ? statistics[weights.column(i / 4) + i % 2] : own[i % 4 / 2];
      float& weight = weights.blocks[i / 4][i % 4];
      float& gradient = gradients.blocks[i / 4][i % 4];
      weight = exp_for<T>(weight - query.top) * query.inverse_sum;
      gradient = weight * (gradient - query.mean_gradient);
    }
    if constexpr (ForKeys) value_gradient.add_product(weights, tiles.valuelike[turn % 2]);
    keylike_gradient.add_product(gradients, tiles.keylike[turn % 2]);
  }

#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const int row = own_first + keylike_gradient.row(side);
    if (row >= own_end) continue;
    keylike_gradient.store_row(row_of<T>(p.gradients[0], batch, own_head, row), side,
                               static_cast<float>(sight.scale));
    if (ForKeys) value_gradient.store_row(row_of<T>(p.gradients[1], batch, own_head, row), side, 1);
  }
}

}  // namespace treadle::cuda
