#pragma once

#include "treadle/nn/module.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// Zeroes each element with probability `p`, and divides the others by `1 - p`.
Array dropout(const Array& x, double p);
/// `dropout` of whole channels, for `x` of (batch, positions..., channels) with `spatial_axes` axes
/// of positions. The batch axis may be absent.
Array channel_dropout(const Array& x, double p, int spatial_axes);

/// In training mode, applies `dropout`.
class Dropout : public Stateless {
 public:
  explicit Dropout(double p = 0.5) : Dropout(p, 0) {}
  Array operator()(const Array& x) const;
  std::string settings() const override;

 protected:
  Dropout(double p, int spatial_axes);

 private:
  double p_;
  int spatial_axes_;
};

/// In training mode, applies `channel_dropout` to images.
struct Dropout2d : Dropout {
  explicit Dropout2d(double p = 0.5) : Dropout(p, 2) {}
};

/// In training mode, applies `channel_dropout` to volumes.
struct Dropout3d : Dropout {
  explicit Dropout3d(double p = 0.5) : Dropout(p, 3) {}
};

}  // namespace treadle::nn
TREADLE_PUBLIC_END
