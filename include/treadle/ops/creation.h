#pragma once

#include <string_view>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// `value` broadcast to `shape`, in its own dtype unless one is given.
Array full(const Shape& shape, Operand value, std::optional<Dtype> dtype = {}, Stream s = {});
Array full_like(const Array& a, Operand value, std::optional<Dtype> dtype = {}, Stream s = {});
Array zeros(const Shape& shape, Dtype dtype = Dtype::float32, Stream s = {});
Array ones(const Shape& shape, Dtype dtype = Dtype::float32, Stream s = {});
Array zeros_like(const Array& a, std::optional<Dtype> dtype = {}, Stream s = {});
Array ones_like(const Array& a, std::optional<Dtype> dtype = {}, Stream s = {});

/// `start`, `start + step`, ... short of `stop`. Int32 or float32 unless a dtype is given.
Array arange(const Scalar& start, const Scalar& stop, const Scalar& step = 1,
             std::optional<Dtype> dtype = {}, Stream s = {});
inline Array arange(const Scalar& stop) { return arange(0, stop); }
/// `num` evenly spaced values from `start` to `stop`.
Array linspace(double start, double stop, Index num = 50, bool endpoint = true,
               Dtype dtype = Dtype::float32, Stream s = {});

/// Coordinates for each point of the grid that the flattened `arrays` span. The "xy" indexing swaps
/// the first two axes and "ij" does not. If `sparse`, they are left to broadcast.
Arrays meshgrid(const Arrays& arrays, bool sparse = false, std::string_view indexing = "xy",
                Stream s = {});

/// How the curve of a window function is sampled.
struct WindowOptions {
  /// As for spectra: the symmetric window of one more point, without its last.
  bool periodic = false;
  Dtype dtype = Dtype::float32;
};

Array bartlett(Index length, WindowOptions options = {}, Stream s = {});
Array blackman(Index length, WindowOptions options = {}, Stream s = {});
Array hamming(Index length, WindowOptions options = {}, Stream s = {});
Array hanning(Index length, WindowOptions options = {}, Stream s = {});
/// A larger `beta` makes it narrower.
Array kaiser(Index length, double beta, WindowOptions options = {}, Stream s = {});
/// The sum of `weights[k] * cos(k x)`, with `x` going from -pi to pi.
Array general_cosine(Index length, const std::vector<double>& weights, WindowOptions options = {},
                     Stream s = {});

/// An `n` by `m` matrix with ones on diagonal `k`.
Array eye(Index n, std::optional<Index> m = {}, Index k = 0, Dtype dtype = Dtype::float32,
          Stream s = {});
Array identity(Index n, Dtype dtype = Dtype::float32, Stream s = {});
/// An `n` by `m` matrix with ones on and below diagonal `k`.
Array tri(Index n, std::optional<Index> m = {}, Index k = 0, Dtype dtype = Dtype::float32,
          Stream s = {});
/// `x` with zeros above diagonal `k` of its last two axes.
Array tril(const Array& x, Index k = 0, Stream s = {});
/// `x` with zeros below diagonal `k` of its last two axes.
Array triu(const Array& x, Index k = 0, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
