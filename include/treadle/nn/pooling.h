#pragma once

// Pooling beyond `max_pool` and `avg_pool`, and the layers of those. Images are floating and
// (batch, positions..., channels), and `lengths` has a number for each position axis.
//
// A position is an int64 that counts through one image in row-major order. That of a window's
// maximum is of the first one, or of the first NaN, which then takes the whole gradient.

#include "treadle/nn/convolution.h"
#include "treadle/ops/pooling.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// The position of each value of `max_pool`. A window that holds only padding gives one nearby.
Array argmax_pool(const Array& x, const Shape& window, const PoolOptions& options = {});
/// The `p`-th root of the sum of `x^p` over each window. A result of zero has no gradient.
Array lp_pool(const Array& x, double p, const Shape& window, const PoolOptions& options = {});

struct Maxima {
  Array values;
  Array positions;
};

// Of `n` inputs and `m` outputs, output `i` covers `floor(i n / m)` up to `ceil((i + 1) n / m)`.

Maxima adaptive_max_pool(const Array& x, const Shape& lengths);
Array adaptive_avg_pool(const Array& x, const Shape& lengths);

/// Windows of `size` are spread from end to end at a fractional stride.
/// `phases` (batch, position axes, channels), in [0, 1), decide where it rounds up.
Maxima fractional_max_pool(const Array& x, const Shape& size, const Shape& lengths,
                           const Array& phases);

/// Images of zeros with each value at its position. Of two at one place, the last stays.
Array max_unpool(const Array& values, const Array& positions, const Shape& lengths);

struct PoolSettings {
  /// By default, the window.
  std::optional<PerAxis> stride = std::nullopt;
  PerAxis padding = 0;
};
/// Applies `max_pool` or `avg_pool`.
class Pool : public Stateless {
 public:
  Array operator()(const Array& x) const;
  std::string settings() const override;

 protected:
  enum class Kind : std::uint8_t { max, average };
  Pool(Kind kind, int axes, const PerAxis& window, const PoolSettings& chosen);

 private:
  Kind kind_;
  Shape window_;
  PoolOptions options_;
};

struct MaxPool1d : Pool {
  explicit MaxPool1d(const PerAxis& window, const PoolSettings& chosen = {})
      : Pool(Kind::max, 1, window, chosen) {}
};
struct MaxPool2d : Pool {
  explicit MaxPool2d(const PerAxis& window, const PoolSettings& chosen = {})
      : Pool(Kind::max, 2, window, chosen) {}
};
struct MaxPool3d : Pool {
  explicit MaxPool3d(const PerAxis& window, const PoolSettings& chosen = {})
      : Pool(Kind::max, 3, window, chosen) {}
};
struct AvgPool1d : Pool {
  explicit AvgPool1d(const PerAxis& window, const PoolSettings& chosen = {})
      : Pool(Kind::average, 1, window, chosen) {}
};
struct AvgPool2d : Pool {
  explicit AvgPool2d(const PerAxis& window, const PoolSettings& chosen = {})
      : Pool(Kind::average, 2, window, chosen) {}
};
struct AvgPool3d : Pool {
  explicit AvgPool3d(const PerAxis& window, const PoolSettings& chosen = {})
      : Pool(Kind::average, 3, window, chosen) {}
};

}  // namespace treadle::nn
TREADLE_PUBLIC_END
