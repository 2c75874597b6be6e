// Cuts a convolution into phases and chooses an algorithm for each. The depthwise one is here too.

#include "backends/cpu/convolution.h"

#include <numeric>
#include <vector>

#include "ops/convolution.h"

namespace treadle::cpu {
namespace {

// One axis of a phase: every `output_step`th output, and every `tap_step`th tap.
struct AxisPhase {
  WindowAxis axis;
  Index first_output = 0;
  Index output_step = 1;
  Index first_tap = 0;
  Index tap_step = 1;
};

// `whole` counts positions in the input as it is after dilation by `spread`.
std::vector<AxisPhase> axis_phases(const WindowAxis& whole, Index spread) {
  const Index stride_divisor = std::gcd(whole.stride, spread);
  const Index dilation_divisor = std::gcd(whole.dilation, spread);
  const Index output_step = spread / stride_divisor;
  const Index tap_step = spread / dilation_divisor;
  std::vector<AxisPhase> phases;
  for (Index output = 0; output < std::min(output_step, whole.outputs); ++output) {
    for (Index tap = 0; tap < std::min(tap_step, whole.taps); ++tap) {
      if (whole.input(output, tap) % spread != 0) continue;
      const WindowAxis axis{whole.inputs,
                            ceil_div(whole.outputs - output, output_step),
                            ceil_div(whole.taps - tap, tap_step),
                            whole.input(output, tap) / spread,
                            whole.stride / stride_divisor,
                            whole.dilation / dilation_divisor};
      phases.push_back(
          {axis, output, axis.outputs > 1 ? output_step : 1, tap, axis.taps > 1 ? tap_step : 1});
      break;
    }
  }
  return phases;
}

// Outputs and taps that are in none of the phases meet only zeros.
std::vector<Phase> phases_of(const ConvOptions& options, const Shape& input, const Shape& result,
                             const Shape& weight, const Strides& weight_strides) {
  if (element_count(input) == 0 || element_count(result) == 0) return {};
  const Strides result_strides = row_major_strides(result);
  std::vector<Phase> phases = {
      {.windows = {.batch = input[0], .axes = {}, .channels = input.back()},
       .groups = options.groups,
       .group_channels = weight.back(),
       .group_outputs = weight[0] / options.groups,
       .image_stride = result_strides[0],
       .output_stride = weight_strides[0],
       .channel_stride = weight_strides.back()}};
  const std::size_t rank = options.stride.size();
  for (std::size_t i = 0; i < rank; ++i) {
    const WindowAxis whole{input[i + 1],      result[i + 1],
                           weight[i + 1],     -options.padding_before[i],
                           options.stride[i], options.kernel_dilation[i]};
    const Index tap_stride = options.flip ? -weight_strides[i + 1] : weight_strides[i + 1];
    std::vector<Phase> finer;
    for (const AxisPhase& cut : axis_phases(whole, options.input_dilation[i])) {
      for (Phase phase : phases) {
        const std::size_t axis = 3 - rank + i;
        phase.windows.axes[axis] = cut.axis;
        phase.result_start += cut.first_output * result_strides[i + 1];
        phase.pixel_strides[axis] = cut.output_step * result_strides[i + 1];
        phase.weight_start += (cut.first_tap - (options.flip ? whole.taps - 1 : 0)) * tap_stride;
        phase.tap_strides[axis] = cut.tap_step * tap_stride;
        finer.push_back(phase);
      }
    }
    phases = std::move(finer);
  }
  return phases;
}

template <class T>
void clear(T* values, Index count) {
  parallel_ranges(count, 1,
                  [&](Index begin, Index end) { std::fill(values + begin, values + end, 0); });
}

bool is_depthwise(const Phase& phase) {
  return phase.group_channels == 1 && phase.group_outputs == 1;
}

template <class T>
const kernels::ChannelKernels<T>& channel_kernels() {
  return kernels::active_window_kernels().channelwise->of<T>();
}

template <class T>
void convolve_depthwise(const Phase& phase, T* result, const T* input, const T* weight) {
  const Windows& windows = phase.windows;
  const Index taps = tap_count(windows);
  const Index stride = round_up(windows.channels, kernels::widest_vector);
  Scratch scratch;
  T* rows = scratch.take<T>(taps * stride);
  for (Index tap = 0; tap < taps; ++tap) {
    const T* from = weight + phase.weight_offset(tap);
    T* row = rows + tap * stride;
    for (Index c = 0; c < windows.channels; ++c) row[c] = from[c * phase.output_stride];
    std::fill(row + windows.channels, row + stride, row[0]);
  }
  parallel_ranges(output_pixels(windows), taps * windows.channels + 8, [&](Index begin, Index end) {
    LineFinder finder(windows, phase.pixel_strides[2]);
    for_each_stretch(windows, begin, end - begin, [&](const Stretch& s, Index /*done*/) {
      channel_kernels<T>().convolve(result + phase.result_offset(s.image, s.z, s.y, 0), input,
                                    finder.find(s), rows, stride);
    });
  });
}

template <class T>
void depthwise_weight_gradient(const Phase& phase, T* gradient, const T* input,
                               const T* cotangent) {
  constexpr Index summed_apart = 512;
  const Windows& windows = phase.windows;
  const Index taps = tap_count(windows);
  const Index stride = round_up(windows.channels, kernels::widest_vector);
  const Index pixels = output_pixels(windows);
  const Index share = ceil_div(pixels, part_count(pixels, 128, 1));
  const Index parts = ceil_div(pixels, share);
  const Index size = taps * stride;
  Scratch scratch;
  T* sums = scratch.take<T>(parts * size);
  parallel_each(parts, share * size, [&](Index part) {
    std::fill_n(sums + part * size, size, 0);
    LineFinder finder(windows, phase.pixel_strides[2]);
    const auto add = [&](const Stretch& s, Index /*done*/) {
      channel_kernels<T>().weight_gradient(sums + part * size, stride, input, finder.find(s),
                                           cotangent + phase.result_offset(s.image, s.z, s.y, 0));
    };
    const Index end = std::min(pixels, (part + 1) * share);
    for (Index first = part * share; first < end; first += summed_apart)
      for_each_stretch(windows, first, std::min(summed_apart, end - first), add);
  });
  const kernels::Loop add = kernels::active().elementwise->function(Fn::add, dtype_of<T>());
  for (Index part = 1; part < parts; ++part) add(sums, sums, sums + part * size, nullptr, size);
  for (Index tap = 0; tap < taps; ++tap) {
    T* to = gradient + phase.weight_offset(tap);
    for (Index c = 0; c < windows.channels; ++c)
      to[c * phase.output_stride] = sums[tap * stride + c];
  }
}

template <class T>
void convolve_phase(const Phase& phase, T* result, const T* input, const T* weight) {
  if (is_depthwise(phase)) return convolve_depthwise(phase, result, input, weight);
  if (has_few_channels(phase) && phase.fills_result())
    return convolve_in_place(phase, result, input, weight);
  if constexpr (std::is_same_v<T, float>) {
    if (convolve_tiles(phase, result, input, weight)) return;
  }
  convolve_patches(phase, result, input, weight);
}

template <class T>
void weight_gradient_of_phase(const Phase& phase, T* gradient, const T* input, const T* cotangent) {
  if (is_depthwise(phase)) return depthwise_weight_gradient(phase, gradient, input, cotangent);
  if (has_few_channels(phase)) return weight_gradient_in_place(phase, gradient, input, cotangent);
  if constexpr (std::is_same_v<T, float>) {
    if (weight_gradient_by_tiles(phase, gradient, input, cotangent)) return;
  }
  weight_gradient_by_patches(phase, gradient, input, cotangent);
}

template <class T>
void convolution_as(const Convolution& op, const Call& call) {
  const Node& w = call.in(1);
  Node& out = call.out();
  Scratch scratch;
  // The input's gradient has a transposed weight, which is read as it lies.
  const bool in_place = !is_half(w.dtype) && (w.strides[0] == 1 || w.strides.back() == 1);
  const T* weight = in_place ? reinterpret_cast<const T*>(w.data) : row_major<T>(w, scratch);
  const T* input = row_major<T>(call.in(), scratch);
  T* result = static_cast<T*>(lanes_for(out, scratch));
  const std::vector<Phase> phases = phases_of(op.options, call.in().shape, out.shape, w.shape,
                                              in_place ? w.strides : row_major_strides(w.shape));
  Index covered = 0;
  for (const Phase& phase : phases) covered += output_pixels(phase.windows) * phase.outputs();
  if (covered < out.size) clear(result, out.size);
  for (const Phase& phase : phases) convolve_phase(phase, result, input, weight);
  store_lanes(out, result);
}

template <class T>
void weight_gradient_as(const ConvolutionWeightGradient& op, const Call& call) {
  Node& out = call.out();
  Scratch scratch;
  const T* input = row_major<T>(call.in(0), scratch);
  const T* cotangent = row_major<T>(call.in(1), scratch);
  T* gradient = static_cast<T*>(lanes_for(out, scratch));
  const std::vector<Phase> phases =
      phases_of(op.options, call.in(0).shape, call.in(1).shape, out.shape, out.strides);
  Index covered = 0;
  for (const Phase& phase : phases) covered += phase.depth() * phase.outputs();
  if (covered < out.size) clear(gradient, out.size);
  for (const Phase& phase : phases) weight_gradient_of_phase(phase, gradient, input, cotangent);
  store_lanes(out, gradient);
}

void convolution(const Convolution& op, const Call& call) {
  visit_precision(call.out().dtype, [&]<class T>(T) { convolution_as<T>(op, call); });
}

void weight_gradient(const ConvolutionWeightGradient& op, const Call& call) {
  visit_precision(call.out().dtype, [&]<class T>(T) { weight_gradient_as<T>(op, call); });
}

}  // namespace

void add_convolution(Routines& routines) {
  routines.add<Convolution, convolution>();
  routines.add<ConvolutionWeightGradient, weight_gradient>();
}

}  // namespace treadle::cpu
