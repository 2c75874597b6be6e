#pragma once

// A `bool` where an axis belongs does not compile. It would be taken for axis 0 or 1, while in
// MLX's C++ `argmax(a, true)` keeps the dimensions and `cumsum(a, true)` runs backwards. Ops that
// take an `AxisSet` need no guard.
//
// The guards are overloads, so the address of such an op needs its type spelled out. To do without
// them, define TREADLE_NO_AXIS_GUARDS.

#include "treadle/fft.h"
#include "treadle/nn/activations.h"  // It takes the address of `glu`.
#include "treadle/ops.h"

#ifndef TREADLE_NO_AXIS_GUARDS

namespace treadle::detail {
template <class T>
concept Bool = std::same_as<T, bool>;
template <class First, class Second>
concept EitherBool = Bool<First> || Bool<Second>;
}  // namespace treadle::detail

namespace treadle {

void argmax(const Array&, detail::Bool auto, bool = false, Stream = {}) = delete;
void argmin(const Array&, detail::Bool auto, bool = false, Stream = {}) = delete;
void cumsum(const Array&, detail::Bool auto, bool = false, bool = true, Stream = {}) = delete;
void cumprod(const Array&, detail::Bool auto, bool = false, bool = true, Stream = {}) = delete;
void cummax(const Array&, detail::Bool auto, bool = false, bool = true, Stream = {}) = delete;
void cummin(const Array&, detail::Bool auto, bool = false, bool = true, Stream = {}) = delete;
void logcumsumexp(const Array&, detail::Bool auto, bool = false, bool = true, Stream = {}) = delete;
void diff(const Array&, int, detail::Bool auto, Stream = {}) = delete;

void sort(const Array&, detail::Bool auto, Stream = {}) = delete;
void argsort(const Array&, detail::Bool auto, Stream = {}) = delete;
void partition(const Array&, Index, detail::Bool auto, Stream = {}) = delete;
void argpartition(const Array&, Index, detail::Bool auto, Stream = {}) = delete;
void topk(const Array&, Index, detail::Bool auto, Stream = {}) = delete;

void unflatten(const Array&, detail::Bool auto, const Shape&, Stream = {}) = delete;
void concatenate(const Arrays&, detail::Bool auto, Stream = {}) = delete;
void stack(const Arrays&, detail::Bool auto, Stream = {}) = delete;
void unstack(const Array&, detail::Bool auto, Stream = {}) = delete;
void split(const Array&, Index, detail::Bool auto, Stream = {}) = delete;
void split_at(const Array&, const std::vector<Index>&, detail::Bool auto, Stream = {}) = delete;
void repeat(const Array&, Index, detail::Bool auto, Stream = {}) = delete;

void take(const Array&, const Array&, detail::Bool auto, Stream = {}) = delete;
void take_along_axis(const Array&, const Array&, detail::Bool auto, Stream = {}) = delete;
void put_along_axis(const Array&, const Array&, const Array&, detail::Bool auto,
                    Stream = {}) = delete;
void update_along_axis(const Array&, const Array&, const Array&, detail::Bool auto, Update,
                       Stream = {}) = delete;
void vecdot(const Array&, const Array&, detail::Bool auto, Stream = {}) = delete;
void tensordot(const Array&, const Array&, detail::Bool auto, Stream = {}) = delete;

template <class First, detail::EitherBool<First> Second = int>
void flatten(const Array&, First, Second = {}, Stream = {}) = delete;
template <class First, detail::EitherBool<First> Second>
void swapaxes(const Array&, First, Second, Stream = {}) = delete;
template <class First, detail::EitherBool<First> Second>
void moveaxis(const Array&, First, Second, Stream = {}) = delete;
template <class First, detail::EitherBool<First> Second = int>
void diagonal(const Array&, Index, First, Second = {}, Stream = {}) = delete;
template <class First, detail::EitherBool<First> Second = int>
void trace(const Array&, Index, First, Second = {}, std::optional<Dtype> = {},
           Stream = {}) = delete;

namespace statistics {
void quantile(const Array&, const Array&, detail::Bool auto, bool = false) = delete;
void argmode(const Array&, detail::Bool auto) = delete;
}  // namespace statistics

namespace linalg {
void cross(const Array&, const Array&, detail::Bool auto, Stream = {}) = delete;
}  // namespace linalg

namespace fft {
void fft(const Array&, std::optional<Index>, detail::Bool auto, Norm = {}, Stream = {}) = delete;
void ifft(const Array&, std::optional<Index>, detail::Bool auto, Norm = {}, Stream = {}) = delete;
void rfft(const Array&, std::optional<Index>, detail::Bool auto, Norm = {}, Stream = {}) = delete;
void irfft(const Array&, std::optional<Index>, detail::Bool auto, Norm = {}, Stream = {}) = delete;
}  // namespace fft

namespace random {
void categorical(const Array&, detail::Bool auto, const std::optional<Shape>& = {},
                 const OptionalArray& = {}, Stream = {}) = delete;
void categorical_samples(const Array&, detail::Bool auto, Index, const OptionalArray& = {},
                         Stream = {}) = delete;
void permutation(const Array&, detail::Bool auto, const OptionalArray& = {}, Stream = {}) = delete;
}  // namespace random

namespace nn {
void glu(const Array&, detail::Bool auto) = delete;
}  // namespace nn

namespace nn::losses {
void cross_entropy(const Array&, const Array&, const OptionalArray&, detail::Bool auto,
                   double = 0) = delete;
void nll_loss(const Array&, const Array&, detail::Bool auto) = delete;
void kl_div_loss(const Array&, const Array&, detail::Bool auto) = delete;
void cosine_similarity_loss(const Array&, const Array&, detail::Bool auto, double = 0) = delete;
void triplet_loss(const Array&, const Array&, const Array&, detail::Bool auto, double = 0,
                  double = 0, double = 0) = delete;
}  // namespace nn::losses

}  // namespace treadle

#endif
