#include "ops/nn/pooling.h"

#include "backends/cpu/images.h"

namespace treadle::cpu {
namespace {

Windows windows_of(const PoolShape& pool, const Shape& input, const Shape& result) {
  Windows windows{.batch = input[0], .axes = {}, .channels = input.back()};
  const std::size_t rank = pool.window.size();
  for (std::size_t i = 0; i < rank; ++i) {
    windows.axes[3 - rank + i] = {input[i + 1],     result[i + 1],  pool.window[i],
                                  -pool.padding[i], pool.stride[i], pool.dilation[i]};
  }
  return windows;
}

// Where the stretch's line starts in the result.
Index result_line(const Windows& windows, const Stretch& stretch) {
  const auto& [planes, lines, pixels] = windows.axes;
  return ((stretch.image * planes.outputs + stretch.z) * lines.outputs + stretch.y) *
         pixels.outputs * windows.channels;
}

Index pixel_cost(const Windows& windows) {
  Index cost = round_up(windows.channels, kernels::widest_vector);
  for (const WindowAxis& axis : windows.axes) cost *= std::min(axis.taps, axis.inputs);
  return cost + 16;
}

template <class T>
void pool_as(const Pool& op, const Call& call) {
  const kernels::ChannelKernels<T>& loops = kernels::active_window_kernels().channelwise->of<T>();
  const Windows windows = windows_of(op.shape, call.in().shape, call.out().shape);
  const auto size = static_cast<T>(tap_count(windows));
  Scratch scratch;
  const T* input = row_major<T>(call.in(), scratch);
  T* result = static_cast<T*>(lanes_for(call.out(), scratch));
  parallel_ranges(output_pixels(windows), pixel_cost(windows), [&](Index begin, Index end) {
    LineFinder finder(windows, windows.channels);
    for_each_stretch(windows, begin, end - begin, [&](const Stretch& stretch, Index /*done*/) {
      T* out = result + result_line(windows, stretch);
      op.takes_maximum ? loops.maximum(out, input, finder.find(stretch))
                       : loops.average(out, input, finder.find(stretch), size);
    });
  });
  store_lanes(call.out(), result);
}

// The outputs whose windows hold any of the `inputs`.
Interval outputs_over(const WindowAxis& axis, Interval inputs) {
  const Index before = inputs.begin - axis.input(0, axis.taps - 1);
  return {before > 0 ? ceil_div(before, axis.stride) : 0,
          std::min(axis.outputs, ceil_div(inputs.end - axis.start, axis.stride))};
}

// A thread owns some lines of the input, and adds to them for each window in row-major order. So no
// sum depends on how the lines are shared out.
template <class T>
void pool_gradient_as(const PoolGradient& op, const Call& call) {
  const kernels::ChannelKernels<T>& loops = kernels::active_window_kernels().channelwise->of<T>();
  const Windows windows = windows_of(op.shape, call.out().shape, call.in().shape);
  const auto to_maxima =
      op.shape.first_wins ? loops.first_maximum_gradient : loops.maximum_gradient;
  const WindowAxis& planes = windows.axes[0];
  const WindowAxis& lines = windows.axes[1];
  const Index line_length = windows.axes[2].inputs * windows.channels;
  const auto size = static_cast<T>(tap_count(windows));
  Scratch scratch;
  const T* cotangent = row_major<T>(call.in(0), scratch);
  const T* input = op.takes_maximum ? row_major<T>(call.in(1), scratch) : nullptr;
  const T* result = op.takes_maximum ? row_major<T>(call.in(2), scratch) : nullptr;
  T* gradient = static_cast<T*>(lanes_for(call.out(), scratch));

  // A band is cleared just before it is added to, and is small enough to stay in cache meanwhile.
  const Index band = round_up(std::max(ceil_div(8192, line_length), 2 * lines.taps), lines.stride);
  const Index bands = ceil_div(lines.inputs, band);
  const Index cost = 4 * std::min(band, lines.inputs) * line_length + 64;
  parallel_ranges(windows.batch * planes.inputs * bands, cost, [&](Index begin, Index end) {
    LineFinder finder(windows, windows.channels);
    for (Index i = begin; i < end; ++i) {
      const Index plane = i / bands;
      const Interval owned{i % bands * band, std::min(lines.inputs, (i % bands + 1) * band)};
      const Index first = (plane * lines.inputs + owned.begin) * line_length;
      const Index last = (plane * lines.inputs + owned.end) * line_length;
      std::fill(gradient + first, gradient + last, 0);
      const Index depth = plane % planes.inputs;
      const Interval deep = outputs_over(planes, {depth, depth + 1});
      const Interval down = outputs_over(lines, owned);
      for (Index z = deep.begin; z < deep.end; ++z) {
        for (Index y = down.begin; y < down.end; ++y) {
          const Stretch stretch{plane / planes.inputs, z, y, 0, windows.axes[2].outputs};
          const kernels::LineWindows found = finder.find(stretch);
          const auto lines_before = [&](Index offset) {
            return std::count_if(found.lines, found.lines + found.line_count,
                                 [&](const kernels::SourceLine& l) { return l.offset < offset; });
          };
          const Interval written{lines_before(first), lines_before(last)};
          const Index at = result_line(windows, stretch);
          op.takes_maximum ? to_maxima(gradient, written, found, cotangent + at, input, result + at)
                           : loops.average_gradient(gradient, written, found, cotangent + at, size);
        }
      }
    }
  });
  store_lanes(call.out(), gradient);
}

void pool(const Pool& op, const Call& call) {
  visit_precision(call.out().dtype, [&]<class T>(T) { pool_as<T>(op, call); });
}

void pool_gradient(const PoolGradient& op, const Call& call) {
  visit_precision(call.out().dtype, [&]<class T>(T) { pool_gradient_as<T>(op, call); });
}

}  // namespace

void add_pooling(Routines& routines) {
  routines.add<Pool, pool>();
  routines.add<PoolGradient, pool_gradient>();
}

}  // namespace treadle::cpu
