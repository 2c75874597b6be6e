#include "ops/nn/images.h"

#include <algorithm>

namespace treadle::torch {

void require_images(const Tensor& tensor, int rank) {
  require(tensor.dim() == rank + 1 || tensor.dim() == rank + 2,
          "the input must have {} dimensions, or {} with a batch, got sizes {}", rank + 1, rank + 2,
          tensor.sizes());
  require(count_of(lengths_in(tensor.sizes(), rank + 1)) > 0,
          "only the batch of the input may be empty, got sizes {}", tensor.sizes());
}

Shape per_dimension(const char* name, const Shape& numbers, int rank, Index least) {
  require(numbers.size() == 1 || std::ssize(numbers) == rank,
          "{} must have a number for each of {} dimensions, or one for all, got {}", name, rank,
          numbers);
  for (const Index number : numbers) {
    require(number >= least && number <= INT32_MAX, "{} must be at least {} and below 2^31, got {}",
            name, least, numbers);
  }
  return numbers.size() == 1 ? Shape(rank, numbers[0]) : numbers;
}

Shape with_lengths(Shape sizes, const Shape& lengths) {
  std::ranges::copy(lengths, sizes.end() - lengths.size());
  return sizes;
}

Tensor adjoint(const Tensor& gradient, const Shape& input_sizes,
               FunctionRef<Array(const Array&)> function) {
  require_floating(gradient);
  const Array input = zeros(input_sizes, gradient.dtype());
  require_tensor("the gradient", gradient, function(input).shape(), gradient.dtype());
  return compute({gradient}, [&](const Array& g) { return pull_back(function, input, g); });
}

}  // namespace treadle::torch
