#pragma once

// The steps between the matmuls, for attention whose scores are held in memory.

#include "sight.cuh"

namespace treadle::cuda {

/// Turns logits into weights, and any gradients of the weights into those of the logits. The
/// mask and the sinks keep the inputs' type `T`.
template <class T, class Mask>
void weigh_scores(const ScoresParameters& p) {
  using L = Lane<T>;
  const Sight& sight = p.sight;
  if (row_number() >= p.rows) return;
  const Index row = p.first_row + row_number();
  const int query = static_cast<int>(row % sight.queries);
  const int head = static_cast<int>(row / sight.queries % sight.heads);
  const int batch = static_cast<int>(row / sight.queries / sight.heads);
  L* scores = as<L>(p.scores) + row_number() * sight.keys;
  const L sink = sight.sinks != nullptr ? widen(as<T>(sight.sinks)[head]) : lowest<L>();

  L top = sink;
  for_each_pack<1>(sight.keys, [&](Index i) {
    scores[i] = score_of<Mask>(sight, scores[i], batch, head, query, static_cast<int>(i));
    top = ::fmax(top, scores[i]);
  });
  const L shift = shift_for(top_over_row(top));
  L sum = 0;
  for_each_pack<1>(sight.keys, [&](Index i) { sum += scores[i] = ::exp(scores[i] - shift); });
  const L factor = inverse_of(sum_over_row(sum) + ::exp(sink - shift));
  for_each_pack<1>(sight.keys, [&](Index i) { scores[i] *= factor; });
  if (p.gradients == nullptr) return;

  L* gradients = as<L>(p.gradients) + row_number() * sight.keys;
  L mean = 0;
  for_each_pack<1>(sight.keys, [&](Index i) { mean = ::fma(scores[i], gradients[i], mean); });
  mean = sum_over_row(mean);
  for_each_pack<1>(sight.keys, [&](Index i) {
    gradients[i] = scores[i] * (gradients[i] - mean) * static_cast<L>(sight.scale);
  });
}

}  // namespace treadle::cuda
