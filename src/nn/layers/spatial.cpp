#include "nn/text.h"
#include "treadle/nn/init.h"
#include "treadle/nn/pooling.h"
#include "treadle/nn/resampling.h"
#include "treadle/ops/convolution.h"
#include "treadle/ops/creation.h"
#include "treadle/ops/elementwise.h"

namespace treadle::nn {
namespace {

/// One number for each of `axes`, none of them below `least`.
Shape spread(const char* layer, const char* setting, const PerAxis& given, int axes, Index least) {
  const Shape& numbers = given.numbers;
  require(numbers.size() == 1 || std::ssize(numbers) == axes, layer,
          "{} needs one number, or one for each of {} axes, got {}", setting, axes, numbers);
  Shape each;
  for (int axis = 0; axis < axes; ++axis) {
    each.push_back(numbers[numbers.size() == 1 ? 0 : axis]);
    require(each.back() >= least, layer, "{} must be at least {}, got {}", setting, least, numbers);
  }
  return each;
}

Array initial_kernels(const char* layer, int axes, Index inputs, Index outputs,
                      const PerAxis& kernel, Index groups) {
  require(inputs > 0 && outputs > 0, layer, "needs channels, got {} inputs and {} outputs", inputs,
          outputs);
  require(groups > 0 && inputs % groups == 0 && outputs % groups == 0, layer,
          "cannot split {} inputs and {} outputs into {} groups", inputs, outputs, groups);
  Shape shape{outputs};
  Index fan = inputs / groups;
  for (const Index length : spread(layer, "the kernel", kernel, axes, 1)) {
    shape.push_back(length);
    require(!__builtin_mul_overflow(fan, length, &fan), layer, "the kernel {} is too large",
            kernel.numbers);
  }
  shape.push_back(inputs / groups);
  return init::scaled_uniform(shape, fan);
}

template <class Settings>
Settings spread_all(const char* layer, Settings settings, int axes) {
  settings.stride = spread(layer, "stride", settings.stride, axes, 1);
  settings.padding = spread(layer, "padding", settings.padding, axes, 0);
  settings.dilation = spread(layer, "dilation", settings.dilation, axes, 1);
  return settings;
}

template <class Settings>
std::string describe(const Array& weight, Index groups, const Settings& settings) {
  const Shape kernel(weight.shape().begin() + 1, weight.shape().end() - 1);
  return text("{}, {}, kernel_size={}, stride={}, padding={}, dilation={}",
              weight.shape(-1) * groups, weight.shape(0), kernel, settings.stride.numbers,
              settings.padding.numbers, settings.dilation.numbers);
}

Array plus(const Array& x, const OptionalArray& bias) { return bias ? x + *bias : x; }

}  // namespace

Conv::Conv(int axes, Index inputs, Index outputs, const PerAxis& kernel, const ConvSettings& chosen)
    : weight(initial_kernels("Conv", axes, inputs, outputs, kernel, chosen.groups)),
      settings_(spread_all("Conv", chosen, axes)) {
  if (chosen.bias) bias = zeros({outputs});
}

Array Conv::operator()(const Array& x) const {
  const ConvOptions options{.stride = settings_.stride.numbers,
                            .padding_before = settings_.padding.numbers,
                            .padding_after = settings_.padding.numbers,
                            .kernel_dilation = settings_.dilation.numbers,
                            .groups = settings_.groups};
  return plus(conv_general(x, weight, options), bias);
}

std::string Conv::settings() const {
  return text("{}, groups={}, bias={}", describe(weight, settings_.groups, settings_),
              settings_.groups, bias.has_value());
}

ConvTranspose::ConvTranspose(int axes, Index inputs, Index outputs, const PerAxis& kernel,
                             const ConvTransposeSettings& chosen)
    : weight(initial_kernels("ConvTranspose", axes, inputs, outputs, kernel, 1)),
      settings_(spread_all("ConvTranspose", chosen, axes)) {
  settings_.output_padding =
      spread("ConvTranspose", "output_padding", chosen.output_padding, axes, 0);
  if (chosen.bias) bias = zeros({outputs});
}

Array ConvTranspose::operator()(const Array& x) const {
  const Shape& stride = settings_.stride.numbers;
  const Shape& padding = settings_.padding.numbers;
  const Shape& dilation = settings_.dilation.numbers;
  const Shape& extra = settings_.output_padding.numbers;
  if (stride.size() == 1) {
    return plus(conv_transpose1d(x, weight, stride[0], padding[0], dilation[0], extra[0]), bias);
  }
  const auto op = stride.size() == 2 ? conv_transpose2d : conv_transpose3d;
  return plus(op(x, weight, stride, padding, dilation, extra, 1, {}), bias);
}

std::string ConvTranspose::settings() const {
  return text("{}, output_padding={}, bias={}", describe(weight, 1, settings_),
              settings_.output_padding.numbers, bias.has_value());
}

Pool::Pool(Kind kind, int axes, const PerAxis& window, const PoolSettings& chosen)
    : kind_(kind),
      window_(spread("Pool", "the window", window, axes, 1)),
      options_{spread("Pool", "stride", chosen.stride.value_or(window), axes, 1),
               spread("Pool", "padding", chosen.padding, axes, 0)} {}

Array Pool::operator()(const Array& x) const {
  return (kind_ == Kind::max ? max_pool : avg_pool)(x, window_, options_, {});
}

std::string Pool::settings() const {
  return text("kernel_size={}, stride={}, padding={}", window_, options_.stride, options_.padding);
}

Upsample::Upsample(double scale, ResizeOptions options)
    : Upsample(std::vector<double>{scale}, std::move(options)) {}

Upsample::Upsample(std::vector<double> scales, ResizeOptions options)
    : options_(std::move(options)) {
  validate(options_);
  options_.scales = std::move(scales);
  options_.centered = true;
}

Array Upsample::operator()(const Array& x) const {
  ResizeOptions each = options_;
  if (each.scales.size() == 1 && x.ndim() > 3) each.scales.resize(x.ndim() - 2, options_.scales[0]);
  return resize(x, {}, each);
}

}  // namespace treadle::nn
