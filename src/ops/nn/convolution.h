#pragma once

#include "ops/rules.h"
#include "treadle/ops/convolution.h"

namespace treadle {

/// `values` with one entry for each of `rank` spatial axes. Throws if one is below `least`, or so
/// large that positions could overflow.
Shape for_each_spatial_axis(const char* op, const char* name, const Shape& values, int rank,
                            Index least);

/// Of the direct method, without the products with the zeros of a dilated input.
inline double convolution_operations(const Node& result, const Node& weight,
                                     const ConvOptions& options) {
  double operations = 2.0 * result.size * element_count(part(weight.shape, 1));
  for (const Index spread : options.input_dilation) operations /= static_cast<double>(spread);
  return operations;
}

// In both primitives, the inputs have one dtype, and the options have an entry for each axis.

/// Inputs: the image and the weight. The image's gradient is a convolution too.
struct Convolution final : Differentiable {
  explicit Convolution(ConvOptions form) : options(std::move(form)) {}
  const char* name() const override { return "Convolution"; }
  Work work(const Call& call) const override {
    return {convolution_operations(call.out(), call.in(1), options), Primitive::work(call).bytes};
  }
  Recipe recipe(const Site& site) const override;
  bool adapts_to_shapes() const override { return true; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override {
    return site.with(input, tangent);
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  ConvOptions options;
};

/// Inputs: a convolution's image and the cotangent of its result.
struct ConvolutionWeightGradient final : Differentiable {
  explicit ConvolutionWeightGradient(ConvOptions form) : options(std::move(form)) {}
  const char* name() const override { return "ConvolutionVJP"; }
  Work work(const Call& call) const override {
    return {convolution_operations(call.in(1), call.out(), options), Primitive::work(call).bytes};
  }
  Recipe recipe(const Site& site) const override;
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override {
    return site.with(input, tangent);
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  ConvOptions options;
};

}  // namespace treadle
