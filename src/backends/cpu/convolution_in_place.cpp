// Convolution of few channels, as a matmul that reads its windows where they lie. Such an
// input is small beside the result, so it is first copied with its padding, and no window has an
// edge to check.

#include "backends/cpu/convolution.h"

namespace treadle::cpu {
namespace {

using kernels::Run;
using kernels::widest_vector;

// From the first position that a window reads to the last.
Index span(const WindowAxis& axis) {
  return axis.input(axis.outputs - 1, axis.taps - 1) - axis.start + 1;
}

// An input in which every window is whole.
template <class T>
class PaddedInput {
 public:
  PaddedInput(const Windows& windows, const T* input, Scratch& scratch)
      : windows_(windows), data_(input) {
    if (std::ranges::any_of(windows.axes, [](const WindowAxis& axis) {
          return axis.start < 0 || axis.start + span(axis) > axis.inputs;
        })) {
      for (WindowAxis& axis : windows_.axes) {
        axis.inputs = span(axis);
        axis.start = 0;
      }
      data_ = padded_copy(windows, input, scratch);
    }
  }

  const T* data() const { return data_; }
  /// From one output's window to the next one's in the line.
  Index pixel_step() const { return windows_.axes[2].stride * windows_.channels; }
  /// Where the window of the stretch's first output starts.
  Index window(const Stretch& s) const {
    const auto& [planes, lines, pixels] = windows_.axes;
    return offset(s.image * planes.inputs + planes.input(s.z, 0), lines.input(s.y, 0),
                  pixels.input(s.x, 0));
  }
  /// Where a tap lies in its window.
  Index tap(Index number) const {
    const auto& [planes, lines, pixels] = windows_.axes;
    const Index line = number / pixels.taps;
    return offset(line / lines.taps * planes.dilation, line % lines.taps * lines.dilation,
                  number % pixels.taps * pixels.dilation);
  }

 private:
  Index offset(Index plane, Index y, Index x) const {
    return ((plane * windows_.axes[1].inputs + y) * windows_.axes[2].inputs + x) *
           windows_.channels;
  }

  // Each line of the copy is the one window of a convolution with a tap as long as the line.
  const T* padded_copy(Windows lines, const T* input, Scratch& scratch) const {
    const Index length = offset(0, 1, 0);
    const kernels::Segment whole{0, 0, lines.axes[2].start * lines.channels, length};
    for (WindowAxis& axis : lines.axes) axis = {axis.inputs, span(axis), 1, axis.start};
    lines.axes[2].outputs = 1;
    T* copy = scratch.take<T>(output_lines(lines) * length);
    parallel_ranges(output_lines(lines), length + 64, [&](Index begin, Index end) {
      Scratch own;
      T* last = own.take<T>(length + widest_vector);
      for_each_stretch(lines, begin, end - begin, [&](const Stretch& s, Index done) {
        // The kernel writes beyond a line, which must not reach those of another thread.
        T* line = copy + (begin + done) * length;
        const bool has_room = (end - begin - done - 1) * length >= widest_vector;
        patch_kernels<T>().gather(has_room ? line : last, 0, input, lines, s, &whole, 1);
        if (!has_room) std::copy_n(last, length, line);
      });
    });
    return copy;
  }

  Windows windows_;
  const T* data_;
};

}  // namespace

bool has_few_channels(const Phase& phase) {
  constexpr Index most_terms = 512;
  double growth = 1;
  for (const WindowAxis& axis : phase.windows.axes)
    growth *= static_cast<double>(span(axis)) / static_cast<double>(axis.inputs);
  return phase.group_channels < 16 && phase.depth() <= most_terms && growth <= 4 &&
         (phase.group_outputs >= 4 || phase.depth() < 16 * phase.group_outputs);
}

template <class T>
void convolve_in_place(const Phase& phase, T* result, const T* input, const T* weight) {
  constexpr Index most_rows = 96;
  const Windows& windows = phase.windows;
  Scratch scratch;
  const PaddedInput<T> padded(windows, input, scratch);
  SmallVector<Run, 16> runs;
  for (Index tap = 0; tap < tap_count(windows); ++tap) {
    if (tap == 0 || padded.tap(tap) != runs.back().offset + runs.back().length)
      runs.push_back({padded.tap(tap), 0});
    runs.back().length += phase.group_channels;
  }
  const WeightPanels<T> panels(phase.group_outputs, phase.depth());
  T* packed = scratch.take<T>(phase.groups * panels.size());
  parallel_ranges(phase.groups, 4 * panels.size(), [&](Index begin, Index end) {
    for (Index group = begin; group < end; ++group)
      panels.pack(packed + group * panels.size(), phase, weight, group * phase.group_outputs, 0);
  });

  const Index pixels = output_pixels(windows);
  const Index cost = most_rows * phase.groups * (panels.size() / 8 + panels.columns);
  parallel_ranges(ceil_div(pixels, most_rows), cost, [&](Index begin, Index end) {
    Index offsets[most_rows];
    for (Index pixel = begin * most_rows; pixel < end * most_rows; pixel += most_rows) {
      const Index rows = std::min(most_rows, pixels - pixel);
      for_each_stretch(windows, pixel, rows, [&](const Stretch& s, Index done) {
        const Index first = padded.window(s);
        const Index step = padded.pixel_step();
        for (Index i = 0; i < s.count; ++i) offsets[done + i] = first + i * step;
      });
      for (Index group = 0; group < phase.groups; ++group) {
        for (Index column = 0; column < panels.columns; column += panels.width) {
          patch_kernels<T>().multiply_scattered(
              {result + pixel * phase.outputs() + group * panels.columns + column, phase.outputs(),
               padded.data() + group * phase.group_channels, offsets, rows, runs.data(),
               std::ssize(runs), 1, packed + group * panels.size() + column * panels.rows,
               panels.width, std::min(panels.width, panels.columns - column), false});
        }
      }
      phase.finish(pixel * phase.outputs(), rows, phase.outputs(), phase.outputs());
    }
  });
}

// The matmul has a row for each term and sums over the pixels, and is transposed at the end.
template <class T>
void weight_gradient_in_place(const Phase& phase, T* gradient, const T* input, const T* cotangent) {
  const kernels::PatchKernels<T>& loops = patch_kernels<T>();
  const Index depth = phase.depth();
  const Index outputs = phase.outputs();
  Scratch shared;
  const PaddedInput<T> padded(phase.windows, input, shared);
  auto* terms = shared.take<Index>(depth);
  for (Index term = 0; term < depth; ++term)
    terms[term] = padded.tap(term / phase.group_channels) + term % phase.group_channels;

  // A task takes a block of outputs: several whole groups, or a part of one.
  constexpr Index most_outputs = 64;
  const Index width = std::min(phase.group_outputs, most_outputs);
  const Index across = ceil_div(phase.group_outputs, width);
  const Index most_groups = most_outputs / width;
  const Index blocks = ceil_div(phase.groups, most_groups) * across;
  const Index pixels = output_pixels(phase.windows);
  const Index share = ceil_div(pixels, part_count(pixels, 512, blocks));
  const Index count = ceil_div(pixels, share);
  const GradientParts<T> parts(phase, gradient, count, shared);
  parallel_each(count * blocks, share * depth * outputs / blocks / 4 + 1024, [&](Index i) {
    constexpr Index most_pixels = 96;
    const Index first_group = i % blocks / across * most_groups;
    const Index groups = std::min(most_groups, phase.groups - first_group);
    const Index columns = std::min(width, phase.group_outputs - i % across * width);
    const Index output = first_group * phase.group_outputs + i % across * width;
    const Index taken = groups * columns;
    Scratch scratch;
    T* sums = scratch.take<T>(depth * taken);
    T* factors = scratch.take<T>(most_pixels * taken + widest_vector);
    std::fill_n(factors, most_pixels * taken + widest_vector, 0);
    const Index begin = i / blocks * share;
    const Index end = std::min(pixels, begin + share);
    for (Index pixel = begin; pixel < end; pixel += most_pixels) {
      SmallVector<Run, 16> runs;
      const auto add_run = [&](const Stretch& s, Index done) {
        runs.push_back({padded.window(s), s.count});
        loops.copy_rows(factors + done * taken, taken,
                        cotangent + phase.result_offset(s.image, s.z, s.y, s.x) + output,
                        phase.pixel_strides[2], s.count, taken);
      };
      for_each_stretch(phase.windows, pixel, std::min(most_pixels, end - pixel), add_run);
      for (Index group = 0; group < groups; ++group) {
        for (Index column = 0; column < columns; column += loops.panel_columns) {
          const Index at = group * columns + column;
          loops.multiply_scattered(
              {sums + at, taken, padded.data() + (first_group + group) * phase.group_channels,
               terms, depth, runs.data(), std::ssize(runs), padded.pixel_step(), factors + at,
               taken, std::min(loops.panel_columns, columns - column), pixel > begin});
        }
      }
    }
    kernels::active().copy->transposed(parts.part(i / blocks) + output * depth, depth, sums, taken,
                                       taken, depth, sizeof(T));
  });
  parts.finish();
}

template void convolve_in_place(const Phase&, float*, const float*, const float*);
template void convolve_in_place(const Phase&, double*, const double*, const double*);
template void weight_gradient_in_place(const Phase&, float*, const float*, const float*);
template void weight_gradient_in_place(const Phase&, double*, const double*, const double*);

}  // namespace treadle::cpu
