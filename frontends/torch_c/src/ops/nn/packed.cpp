// Sequences of falling lengths, packed step by step into rows with no padding.

#include "ops/nn/packed.h"

#include <algorithm>
#include <numeric>

#include "families/rnn.h"

namespace treadle::torch {
namespace {

/// The numbers of a tensor of lengths or of batch sizes, which are at most `limit`.
std::vector<Index> falling_counts(const char* name, const Tensor& tensor, Index limit) {
  require(tensor.dim() == 1 && tensor.dtype() == Dtype::int64 && tensor.numel() > 0,
          "the {} must be a vector of int64 that is not empty, got {} with sizes {}", name,
          tensor.dtype(), tensor.sizes());
  std::vector<Index> counts = tensor.array().to_vector<Index>();
  require(std::ranges::is_sorted(counts, std::greater()), "the {} must be in decreasing order",
          name);
  require(counts.back() > 0 && counts.front() <= limit, "the {} must be from 1 to {}, got {} to {}",
          name, limit, counts.back(), counts.front());
  return counts;
}

/// The batch sizes for these lengths, or the lengths for these batch sizes.
std::vector<Index> counted_across(const std::vector<Index>& counts) {
  std::vector<Index> across(counts.front());
  for (const Index count : counts) {
    for (Index i = 0; i < count; ++i) ++across[i];
  }
  return across;
}

Tensor on_cpu(const std::vector<Index>& counts) {
  const DeviceScope scope(cpu);
  return Tensor(Array::from(counts));
}

/// The step and the sequence of each packed row, in the order of a padded batch's dimensions.
Subscripts places_of_rows(const std::vector<Index>& batch_sizes, bool batch_first) {
  std::vector<Index> steps;
  std::vector<Index> sequences;
  for (Index step = 0; step < std::ssize(batch_sizes); ++step) {
    for (Index sequence = 0; sequence < batch_sizes[step]; ++sequence) {
      steps.push_back(step);
      sequences.push_back(sequence);
    }
  }
  if (batch_first) std::swap(steps, sequences);
  return {Array::from(steps), Array::from(sequences)};
}

Tensor unpacked(const Tensor& data, const std::vector<Index>& batch_sizes, const Shape& sizes,
                bool batch_first, const Scalar& filler) {
  const Array blank = full(sizes, checked_constant(filler, data.dtype()));
  return compute({data}, [&](const Array& rows) {
    return subscript_update(blank, places_of_rows(batch_sizes, batch_first), rows);
  });
}

}  // namespace

std::vector<Index> checked_batch_sizes(const Tensor& batch_sizes, const Tensor& data) {
  require(data.dim() > 0, "the packed data must have a dimension");
  std::vector<Index> counts = falling_counts("batch sizes", batch_sizes, data.size(0));
  const Index rows = std::reduce(counts.begin(), counts.end());
  require(rows == data.size(0), "the batch sizes add up to {}, but the packed data has sizes {}",
          rows, data.sizes());
  return counts;
}

Tensors ops::_pack_padded_sequence(const Tensor& input, const Tensor& lengths, bool batch_first) {
  require(input.dim() >= 2 && input.numel() > 0,
          "the input must have steps and a batch, and not be empty, got sizes {}", input.sizes());
  const Index batch = input.size(batch_first ? 0 : 1);
  require(lengths.numel() == batch, "a batch of {} needs as many lengths, got {}", batch,
          lengths.numel());
  const std::vector<Index> batch_sizes =
      counted_across(falling_counts("lengths", lengths, input.size(batch_first ? 1 : 0)));
  const Subscripts places = places_of_rows(batch_sizes, batch_first);
  return {compute({input}, [&](const Array& x) { return subscript(x, places); }),
          on_cpu(batch_sizes)};
}

Tensor ops::_pack_padded_sequence_backward(const Tensor& grad, const Shape& input_size,
                                           const Tensor& batch_sizes, bool batch_first) {
  const std::vector<Index> counts = checked_batch_sizes(batch_sizes, grad);
  require(std::ssize(input_size) == grad.dim() + 1 &&
              input_size[batch_first ? 1 : 0] >= std::ssize(counts) &&
              input_size[batch_first ? 0 : 1] >= counts.front() &&
              std::equal(input_size.begin() + 2, input_size.end(), grad.sizes().begin() + 1),
          "{} steps of {} sequences, packed into sizes {}, do not fit in sizes {}", counts.size(),
          counts.front(), grad.sizes(), input_size);
  return unpacked(grad, counts, input_size, batch_first, 0);
}

Tensors ops::_pad_packed_sequence(const Tensor& data, const Tensor& batch_sizes, bool batch_first,
                                  const Scalar& padding_value, Index total_length) {
  const std::vector<Index> counts = checked_batch_sizes(batch_sizes, data);
  const Index steps = total_length > 0 ? total_length : std::ssize(counts);
  require(steps >= std::ssize(counts),
          "the total length must be at least the longest of {}, got {}", counts.size(),
          total_length);
  Shape sizes = data.sizes();
  sizes[0] = counts.front();
  sizes.insert_at(batch_first ? 1 : 0, steps);
  return {unpacked(data, counts, sizes, batch_first, padding_value),
          on_cpu(counted_across(counts))};
}

}  // namespace treadle::torch
