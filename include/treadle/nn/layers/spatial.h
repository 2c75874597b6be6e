#pragma once

// Layers for signals, images and volumes, which are (batch, positions..., channels).

#include "treadle/nn/functional.h"
#include "treadle/nn/module.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// One number for all axes of positions, such as `3`, or one for each, such as `{3, 5}`.
struct PerAxis {
  PerAxis(Index all) : numbers{all} {}
  PerAxis(std::initializer_list<Index> each) : numbers(each) {}
  PerAxis(Shape each) : numbers(std::move(each)) {}

  Shape numbers;
};

struct ConvSettings {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis dilation = 1;
  Index groups = 1;
  bool bias = true;
};
/// A convolution with a weight of (outputs, kernel..., inputs / groups), which starts uniform, and
/// a bias, which starts at zero.
class Conv : public Module {
 public:
  Array operator()(const Array& x) const;
  std::string settings() const override;

  Array weight;
  OptionalArray bias;
  TREADLE_MEMBERS(weight, bias)

 protected:
  Conv(int axes, Index inputs, Index outputs, const PerAxis& kernel, const ConvSettings& chosen);

 private:
  ConvSettings settings_;
};

struct Conv1d : Conv {
  Conv1d(Index inputs, Index outputs, const PerAxis& kernel, const ConvSettings& chosen = {})
      : Conv(1, inputs, outputs, kernel, chosen) {}
};
struct Conv2d : Conv {
  Conv2d(Index inputs, Index outputs, const PerAxis& kernel, const ConvSettings& chosen = {})
      : Conv(2, inputs, outputs, kernel, chosen) {}
};
struct Conv3d : Conv {
  Conv3d(Index inputs, Index outputs, const PerAxis& kernel, const ConvSettings& chosen = {})
      : Conv(3, inputs, outputs, kernel, chosen) {}
};

struct ConvTransposeSettings {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis dilation = 1;
  PerAxis output_padding = 0;
  bool bias = true;
};
/// A transposed convolution, with the parameters of `Conv`.
class ConvTranspose : public Module {
 public:
  Array operator()(const Array& x) const;
  std::string settings() const override;

  Array weight;
  OptionalArray bias;
  TREADLE_MEMBERS(weight, bias)

 protected:
  ConvTranspose(int axes, Index inputs, Index outputs, const PerAxis& kernel,
                const ConvTransposeSettings& chosen);

 private:
  ConvTransposeSettings settings_;
};

struct ConvTranspose1d : ConvTranspose {
  ConvTranspose1d(Index inputs, Index outputs, const PerAxis& kernel,
                  const ConvTransposeSettings& chosen = {})
      : ConvTranspose(1, inputs, outputs, kernel, chosen) {}
};
struct ConvTranspose2d : ConvTranspose {
  ConvTranspose2d(Index inputs, Index outputs, const PerAxis& kernel,
                  const ConvTransposeSettings& chosen = {})
      : ConvTranspose(2, inputs, outputs, kernel, chosen) {}
};
struct ConvTranspose3d : ConvTranspose {
  ConvTranspose3d(Index inputs, Index outputs, const PerAxis& kernel,
                  const ConvTransposeSettings& chosen = {})
      : ConvTranspose(3, inputs, outputs, kernel, chosen) {}
};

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
  Shape stride_;
  Shape padding_;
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

/// Applies `upsample`, with one scale for all axes of positions or one for each.
class Upsample : public Stateless {
 public:
  explicit Upsample(double scale, const UpsampleOptions& options = {});
  explicit Upsample(std::vector<double> scales, const UpsampleOptions& options = {});
  Array operator()(const Array& x) const;

 private:
  std::vector<double> scales_;
  UpsampleOptions options_;
};

}  // namespace treadle::nn
TREADLE_PUBLIC_END
