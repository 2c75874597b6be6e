#pragma once

#include <cstdint>
#include <string_view>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn::init {

// Initial weights, drawn with the calling thread's key. For constant, uniform and normal ones, use
// `full`, `random::uniform` and `random::normal`.

/// The connections into or out of one unit. A weight is (outputs, window..., inputs), and both
/// fans count the whole window.
enum class Fan : std::uint8_t { in, out };
/// The fan called "fan_in" or "fan_out".
Fan fan_named(std::string_view name);

/// Uniform within `1 / sqrt(fan)` of zero: the default of linear and recurrent layers.
Array scaled_uniform(const Shape& shape, Index fan, Dtype dtype = Dtype::float32);
/// Normal with variance `1 / fan`: the default of embeddings.
Array scaled_normal(const Shape& shape, Index fan, Dtype dtype = Dtype::float32);

/// Zero mean, and variance `gain^2` over the mean of both fans.
Array glorot_normal(const Shape& shape, double gain = 1, Dtype dtype = Dtype::float32);
Array glorot_uniform(const Shape& shape, double gain = 1, Dtype dtype = Dtype::float32);
/// Zero mean, and variance `gain^2` over one fan.
Array he_normal(const Shape& shape, Fan fan = Fan::in, double gain = 1,
                Dtype dtype = Dtype::float32);
Array he_uniform(const Shape& shape, Fan fan = Fan::in, double gain = 1,
                 Dtype dtype = Dtype::float32);

/// The identity matrix. `shape` must be square.
Array identity(const Shape& shape, Dtype dtype = Dtype::float32);
/// `gain` times a uniformly drawn matrix whose rows or columns, whichever are fewer, are
/// orthonormal.
Array orthogonal(const Shape& shape, double gain = 1, Dtype dtype = Dtype::float32);
/// A normal matrix in which a share `sparsity` of each row, rounded up, is zero.
Array sparse(const Shape& shape, double sparsity, double mean = 0, double deviation = 1,
             Dtype dtype = Dtype::float32);

}  // namespace treadle::nn::init
TREADLE_PUBLIC_END
