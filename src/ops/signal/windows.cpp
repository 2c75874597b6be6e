// The window functions of signal processing.

#include <numbers>

#include "ops/rules.h"
#include "treadle/special.h"

namespace treadle {
namespace {

// `curve` takes float64 places, from -1 at the window's start to 1 at its end.
template <class F>
Array window(const char* op, Index length, WindowOptions options, Stream s, const F& curve) {
  require(is_floating(options.dtype), op, "the dtype must be floating, got {}", options.dtype);
  require(length >= 0, op, "the length must not be negative, got {}", length);
  const StreamScope scope(s);
  if (length <= 1) return ones({length}, options.dtype);
  const Index span = options.periodic ? length : length - 1;
  return astype(curve((2 * arange(0, length, 1, Dtype::float64) - span) / span), options.dtype);
}

Array cosine_window(const char* op, Index length, const std::vector<double>& weights,
                    WindowOptions options, Stream s) {
  require(!weights.empty(), op, "there must be at least one weight");
  return window(op, length, options, s, [&](const Array& x) {
    Array total = full_like(x, weights[0]);
    for (std::size_t k = 1; k < weights.size(); ++k)
      total = total + weights[k] * cos(x * (static_cast<double>(k) * std::numbers::pi));
    return total;
  });
}

}  // namespace

Array bartlett(Index length, WindowOptions options, Stream s) {
  return window("bartlett", length, options, s, [](const Array& x) { return 1 - abs(x); });
}
Array blackman(Index length, WindowOptions options, Stream s) {
  return cosine_window("blackman", length, {0.42, 0.5, 0.08}, options, s);
}
Array hamming(Index length, WindowOptions options, Stream s) {
  return cosine_window("hamming", length, {0.54, 0.46}, options, s);
}
Array hanning(Index length, WindowOptions options, Stream s) {
  return cosine_window("hanning", length, {0.5, 0.5}, options, s);
}
Array general_cosine(Index length, const std::vector<double>& weights, WindowOptions options,
                     Stream s) {
  return cosine_window("general_cosine", length, weights, options, s);
}

Array kaiser(Index length, double beta, WindowOptions options, Stream s) {
  return window("kaiser", length, options, s, [&](const Array& x) {
    return special::i0(beta * sqrt(1 - square(x))) / special::i0(Array(beta, Dtype::float64));
  });
}

}  // namespace treadle
