#pragma once

// Layers for signals, images and volumes, which are (batch, positions..., channels).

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

}  // namespace treadle::nn
TREADLE_PUBLIC_END
