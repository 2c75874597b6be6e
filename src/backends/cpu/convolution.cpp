// Cuts a convolution into phases and chooses an algorithm for each. The depthwise one is here too.

#include "backends/cpu/convolution.h"

#include <numeric>
#include <unordered_map>
#include <vector>

#include "backends/cpu/joined.h"
#include "ops/nn/convolution.h"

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
  // An output meets the taps that make up its distance from the next input.
  std::unordered_map<Index, Index> first_taps;
  for (Index tap = 0; tap < std::min(tap_step, whole.taps); ++tap)
    first_taps.emplace(tap * whole.dilation % spread, tap);
  std::vector<AxisPhase> phases;
  for (Index output = 0; output < std::min(output_step, whole.outputs); ++output) {
    const auto found = first_taps.find((spread - whole.input(output, 0) % spread) % spread);
    if (found == first_taps.end()) continue;
    const Index tap = found->second;
    const WindowAxis axis{whole.inputs,
                          ceil_div(whole.outputs - output, output_step),
                          ceil_div(whole.taps - tap, tap_step),
                          whole.input(output, tap) / spread,
                          whole.stride / stride_divisor,
                          whole.dilation / dilation_divisor};
    phases.push_back(
        {axis, output, axis.outputs > 1 ? output_step : 1, tap, axis.taps > 1 ? tap_step : 1});
  }
  return phases;
}

// Every combination of the axes' phases. Outputs and taps that are in none meet only zeros.
class Phases {
 public:
  Phases(const ConvOptions& options, const Shape& input, const Shape& result, const Shape& weight,
         const Strides& weight_strides) {
    if (element_count(input) == 0 || element_count(result) == 0) return;
    const Strides result_strides = row_major_strides(result);
    whole_ = {.windows = {.batch = input[0], .axes = {}, .channels = input.back()},
              .groups = options.groups,
              .group_channels = weight.back(),
              .group_outputs = weight[0] / options.groups,
              .image_stride = result_strides[0],
              .output_stride = weight_strides[0],
              .channel_stride = weight_strides.back()};
    count_ = 1;
    for (std::size_t i = 0; i < options.stride.size(); ++i) {
      const WindowAxis axis{input[i + 1],      result[i + 1],
                            weight[i + 1],     -options.padding_before[i],
                            options.stride[i], options.kernel_dilation[i]};
      if (options.flip) whole_.weight_start += (axis.taps - 1) * weight_strides[i + 1];
      axes_.push_back({axis_phases(axis, options.input_dilation[i]), result_strides[i + 1],
                       options.flip ? -weight_strides[i + 1] : weight_strides[i + 1]});
      count_ *= std::ssize(axes_.back().cuts);
    }
  }

  template <class F>
  void for_each(F f) const {
    for (Index number = 0; number < count_; ++number) {
      Phase phase = whole_;
      Index rest = number;
      std::size_t axis = 3 - axes_.size();
      for (const auto& [cuts, pixel_stride, tap_stride] : axes_) {
        const AxisPhase& cut = cuts[rest % std::ssize(cuts)];
        rest /= std::ssize(cuts);
        phase.windows.axes[axis] = cut.axis;
        phase.result_start += cut.first_output * pixel_stride;
        phase.pixel_strides[axis] = cut.output_step * pixel_stride;
        phase.weight_start += cut.first_tap * tap_stride;
        phase.tap_strides[axis++] = cut.tap_step * tap_stride;
      }
      f(phase);
    }
  }

 private:
  struct Axis {
    std::vector<AxisPhase> cuts;
    Index pixel_stride;
    Index tap_stride;
  };

  Phase whole_;
  std::vector<Axis> axes_;
  Index count_ = 0;
};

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
  const auto pack = [&](T* rows) {
    for (Index tap = 0; tap < taps; ++tap) {
      const T* from = weight + phase.weight_offset(tap);
      T* row = rows + tap * stride;
      for (Index c = 0; c < windows.channels; ++c) row[c] = from[c * phase.output_stride];
      std::fill(row + windows.channels, row + stride, row[0]);
    }
  };
  const Buffer kept = kept_weight<T>(phase, PackingKind::depthwise, 0, taps * stride, pack);
  T* rows = kept ? reinterpret_cast<T*>(kept.data()) : scratch.take<T>(taps * stride);
  if (!kept) pack(rows);
  convolve_by_lines(phase, taps * windows.channels,
                    [&](Index start, const kernels::LineWindows& line) {
                      channel_kernels<T>().convolve(result + start, input, line, rows, stride);
                    });
}

template <class T>
void depthwise_weight_gradient(const Phase& phase, T* gradient, const T* input,
                               const T* cotangent) {
  const Windows& windows = phase.windows;
  const Index taps = tap_count(windows);
  const Index stride = round_up(windows.channels, kernels::widest_vector);
  Scratch scratch;
  const auto add = [&](T* part, Index start, const kernels::LineWindows& line) {
    channel_kernels<T>().weight_gradient(part, stride, input, line, cotangent + start);
  };
  const T* sums = sum_by_lines<T>(phase, taps * stride, scratch, add);
  for (Index tap = 0; tap < taps; ++tap) {
    T* to = gradient + phase.weight_offset(tap);
    for (Index c = 0; c < windows.channels; ++c)
      to[c * phase.output_stride] = sums[tap * stride + c];
  }
}

template <class T>
void convolve_phase(const Phase& phase, T* result, const T* input, const T* weight) {
  if (is_depthwise(phase)) return convolve_depthwise(phase, result, input, weight);
  if (has_small_groups<T>(phase)) return convolve_small_groups(phase, result, input, weight);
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
  if (has_small_groups<T>(phase))
    return small_groups_weight_gradient(phase, gradient, input, cotangent);
  if (has_few_channels(phase)) return weight_gradient_in_place(phase, gradient, input, cotangent);
  weight_gradient_by_patches(phase, gradient, input, cotangent);
}

template <class T>
void convolution_as(const Convolution& op, const Call& call, const Call* program) {
  const Node& w = call.in(1);
  Node& out = call.out();
  Scratch scratch;
  // The input's gradient has a transposed weight, which is read as it lies.
  const bool in_place = !is_half(w.dtype) && (w.strides[0] == 1 || w.strides.back() == 1);
  const T* weight = in_place ? reinterpret_cast<const T*>(w.data) : row_major<T>(w, scratch);
  const T* input = row_major<T>(call.in(), scratch);
  T* result = static_cast<T*>(lanes_for(out, scratch));
  const Phases phases(op.options, call.in().shape, out.shape, w.shape,
                      in_place ? w.strides : row_major_strides(w.shape));
  Index covered = 0;
  phases.for_each(
      [&](const Phase& phase) { covered += output_pixels(phase.windows) * phase.outputs(); });
  std::optional<Interpreter> epilogue;
  if (program != nullptr)
    epilogue.emplace(*program, scratch, Interpreter::Role{.is_epilogue = true});
  const Finisher finisher{out, result, epilogue ? &*epilogue : nullptr};
  const bool has_gaps = covered < out.size;
  if (has_gaps) clear(result, out.size);
  phases.for_each([&](Phase phase) {
    phase.weight = &w;
    phase.finisher = has_gaps ? nullptr : &finisher;
    convolve_phase(phase, result, input, weight);
  });
  if (!has_gaps) return;
  parallel_ranges(out.size, epilogue ? epilogue->cost() : 1,
                  [&](Index begin, Index end) { finisher.finish(begin, 1, end - begin, 0); });
}

template <class T>
void weight_gradient_as(const ConvolutionWeightGradient& op, const Call& call) {
  Node& out = call.out();
  Scratch scratch;
  const T* input = row_major<T>(call.in(0), scratch);
  const T* cotangent = row_major<T>(call.in(1), scratch);
  T* gradient = static_cast<T*>(lanes_for(out, scratch));
  const Phases phases(op.options, call.in(0).shape, call.in(1).shape, out.shape, out.strides);
  Index covered = 0;
  phases.for_each([&](const Phase& phase) { covered += phase.depth() * phase.outputs(); });
  if (covered < out.size) clear(gradient, out.size);
  phases.for_each(
      [&](const Phase& phase) { weight_gradient_of_phase(phase, gradient, input, cotangent); });
  store_lanes(out, gradient);
}

void convolution(const Convolution& op, const Call& call) {
  visit_precision(call.out().dtype, [&]<class T>(T) { convolution_as<T>(op, call, nullptr); });
}

void weight_gradient(const ConvolutionWeightGradient& op, const Call& call) {
  visit_precision(call.out().dtype, [&]<class T>(T) { weight_gradient_as<T>(op, call); });
}

}  // namespace

void Finisher::finish(Index start, Index rows, Index columns, Index stride) const {
  if (is_half(out.dtype)) {
    const Writer elements(out.data, out.dtype);
    const bool is_one_run = stride == columns;
    for (Index row = 0, at = start; row < (is_one_run ? 1 : rows); ++row, at += stride)
      elements.write(at, is_one_run ? rows * columns : columns,
                     static_cast<const float*>(lanes) + at);
  }
  if (epilogue != nullptr) epilogue->run(start, columns, rows, stride);
}

void convolve_with_epilogue(const Call& convolution, const Call& epilogue) {
  visit_precision(convolution.out().dtype, [&]<class T>(T) {
    convolution_as<T>(static_cast<const Convolution&>(convolution.primitive), convolution,
                      &epilogue);
  });
}

void add_convolution(Routines& routines) {
  routines.add<Convolution, convolution>();
  routines.add<ConvolutionWeightGradient, weight_gradient>();
}

}  // namespace treadle::cpu
