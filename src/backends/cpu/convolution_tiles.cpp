// Winograd's F(2x2, 3x3). A tile of 2x2 outputs takes 16 products for each channel and output,
// where its windows would take 36. The transformed tiles are made and used block by block, in
// cache.
//
// The weight's gradient does not come this way: each tap's sum would hold terms that cancel from
// pixels which that tap never sees.

#include <array>
#include <atomic>

#include "backends/cpu/convolution.h"
#include "runtime/system.h"
#include "runtime/topology.h"
#include "treadle/runtime.h"

namespace treadle::cpu {
namespace {

using kernels::widest_vector;

constexpr Index output_side = 2;
constexpr Index input_side = 4;
constexpr Index planes = input_side * input_side;
constexpr Index taps = 9;
constexpr Index tile_step = 6;  // The height of the register tile.
// The channels and the outputs of a block whose planes stay in the second-level cache.
constexpr Index block_side = 64;

const kernels::WinogradKernels& transforms() { return *kernels::active_window_kernels().winograd; }
void multiply(const kernels::PanelProduct<float>& product) {
  kernels::active_window_kernels().patches->single.multiply(product);
}

// A matrix for each of the 16 planes.
struct Planes {
  float* data;
  Index row_stride;
  Index stride;

  float* at(Index plane, Index row = 0) const { return data + plane * stride + row * row_stride; }
};

// An odd number of cache lines, so that a tile's planes do not crowd into a few sets.
Index plane_stride(Index size) { return round_up(size, widest_vector) | widest_vector; }

Planes take_planes(Scratch& scratch, Index rows, Index columns) {
  const Index row_stride = round_up(columns, widest_vector);
  const Index stride = plane_stride(rows * row_stride);
  return {scratch.take<float>(planes * stride), row_stride, stride};
}

// The phase's tiles, numbered in row-major order.
class Tiling {
 public:
  explicit Tiling(const Phase& phase)
      : phase_(phase),
        down_(ceil_div(phase.windows.axes[1].outputs, output_side)),
        across_(ceil_div(phase.windows.axes[2].outputs, output_side)) {}

  Index count() const { return phase_.windows.batch * down_ * across_; }

  /// Where a tile's inputs are, with `outside` for padding.
  std::array<const float*, planes> inputs(Index tile, const float* input,
                                          const float* outside) const {
    const auto& [unused, lines, pixels] = phase_.windows.axes;
    const auto [image, y, x] = corner(tile);
    const Index pixel = phase_.windows.channels;
    const Index line = pixels.inputs * pixel;
    return square<input_side>(input + image * lines.inputs * line, outside,
                              {y + lines.start, lines.inputs, line},
                              {x + pixels.start, pixels.inputs, pixel});
  }

  /// Where its outputs are, with `outside` for those beyond the edge.
  template <class T>
  std::array<T*, output_side * output_side> outputs(Index tile, T* result, T* outside) const {
    const auto& [unused, lines, pixels] = phase_.windows.axes;
    const auto [image, y, x] = corner(tile);
    return square<output_side>(result + phase_.result_offset(image, 0, 0, 0), outside,
                               {y, lines.outputs, phase_.pixel_strides[1]},
                               {x, pixels.outputs, phase_.pixel_strides[2]});
  }

  /// Tells the phase that these tiles are complete.
  void finish(Interval tiles, Interval outputs) const {
    const auto& [unused, lines, pixels] = phase_.windows.axes;
    for (Index tile = tiles.begin, count = 0; tile < tiles.end; tile += count) {
      const auto [image, y, x] = corner(tile);
      count = std::min(tiles.end - tile, across_ - tile % across_);
      for (Index line = y; line < std::min(y + output_side, lines.outputs); ++line) {
        phase_.finish(phase_.result_offset(image, 0, line, x) + outputs.begin,
                      std::min(count * output_side, pixels.outputs - x),
                      outputs.end - outputs.begin, phase_.pixel_strides[2]);
      }
    }
  }

 private:
  struct Corner {
    Index image;
    Index y;
    Index x;
  };
  struct Side {
    Index first;
    Index length;
    Index stride;

    bool has(Index i) const { return first + i >= 0 && first + i < length; }
    Index offset(Index i) const { return (first + i) * stride; }
  };

  Corner corner(Index tile) const {
    const Index row = tile / across_;
    return {row / down_, row % down_ * output_side, tile % across_ * output_side};
  }

  template <Index Length, class T>
  static std::array<T*, Length * Length> square(T* image, T* outside, Side rows, Side columns) {
    std::array<T*, Length * Length> points;
    for (Index i = 0; i < Length; ++i) {
#pragma GCC unroll 4
      for (Index j = 0; j < Length; ++j) {
        points[i * Length + j] =
            rows.has(i) && columns.has(j) ? image + (rows.offset(i) + columns.offset(j)) : outside;
      }
    }
    return points;
  }

  const Phase& phase_;
  Index down_;
  Index across_;
};

bool suits_tiles(const Phase& phase) {
  static const bool exact = environment_flag("TREADLE_EXACT");
  const auto& [depth, lines, pixels] = phase.windows.axes;
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (exact || phase.groups > 1 || !is_plain(lines) || !is_plain(pixels)) return false;
  if (depth.inputs > 1 || depth.outputs > 1 || depth.taps > 1 || depth.start != 0) return false;
  // With few channels or tiles the transforms outweigh the work that they save, and so does
  // the work on tiles that are mostly beyond the edge.
  const Index tiles = Tiling(phase).count();
  return phase.group_channels >= 16 && phase.group_outputs >= 16 && tiles >= 9 &&
         2 * output_pixels(phase.windows) >= 5 * tiles;
}

const float* take_zeros(Scratch& scratch, Index count) {
  auto* zeros = scratch.take<float>(count);
  std::fill_n(zeros, count, 0);
  return zeros;
}

void expand_inputs(const Planes& out, const Tiling& tiling, Interval tiles, const float* input,
                   const float* zeros, Index channels) {
  for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
    transforms().input(out.at(0, tile - tiles.begin), out.stride,
                       tiling.inputs(tile, input, zeros).data(), channels);
  }
}

// The transformed weight, in blocks of a few channels and outputs. Each is laid out as panels.
class WeightBlocks {
 public:
  WeightBlocks(const Phase& phase, const float* weight, Index channels)
      : phase_(phase),
        weight_(weight),
        channels_(std::min(channels, phase.group_channels)),
        deep_(ceil_div(phase.group_channels, channels_)),
        stride_(plane_stride(panels(0, 0).size())) {}

  Index channels() const { return channels_; }
  WeightPanels<float> panels(Index channel, Index output) const {
    return {std::min(block_side, phase_.group_outputs - output),
            std::min(channels_, phase_.group_channels - channel)};
  }

  bool is_prepared() const { return prepared_ != nullptr; }

  /// Finds all blocks transformed, to be shared by all threads; or makes them, if that is `wanted`.
  void prepare(bool wanted, Scratch& scratch) {
    const Index count = deep_ * ceil_div(phase_.group_outputs, block_side);
    const auto transform_all = [&](float* out) {
      parallel_each(count, 2 * planes * stride_, [&](Index i) {
        transform(out + i * planes * stride_, i % deep_ * channels_, i / deep_ * block_side);
      });
    };
    const Index size = count * planes * stride_;
    kept_ = kept_weight<float>(phase_, PackingKind::winograd, channels_, size, transform_all);
    if (kept_) {
      prepared_ = reinterpret_cast<float*>(kept_.data());
    } else if (wanted) {
      transform_all(prepared_ = scratch.take<float>(size));
    }
  }

  /// One block, which is made in `scratch` unless all are prepared.
  Planes block(Index channel, Index output, Scratch& scratch) const {
    const Index number = output / block_side * deep_ + channel / channels_;
    if (prepared_ != nullptr) return {prepared_ + number * planes * stride_, 0, stride_};
    auto* data = scratch.take<float>(planes * stride_);
    transform(data, channel, output);
    return {data, 0, stride_};
  }

 private:
  void transform(float* out, Index channel, Index output) const {
    const WeightPanels<float> layout = panels(channel, output);
    Scratch scratch;
    auto* packed = scratch.take<float>(taps * stride_);
    std::array<const float*, taps> points;
    for (Index tap = 0; tap < taps; ++tap) {
      points[tap] = packed + tap * stride_;
      layout.pack(packed + tap * stride_, phase_, weight_, output,
                  tap * phase_.group_channels + channel);
    }
    transforms().weight(out, stride_, points.data(), layout.size());
  }

  const Phase& phase_;
  const float* weight_;
  Index channels_;
  Index deep_;
  Index stride_;
  Buffer kept_;
  float* prepared_ = nullptr;
};

bool convolve_block(const Phase& phase, const WeightBlocks& weights, Interval tiles,
                    Interval outputs, float* result, const float* input) {
  const Tiling tiling(phase);
  const Index channels = phase.group_channels;
  const Index count = tiles.end - tiles.begin;
  Scratch shared;
  const Planes inputs = take_planes(shared, count, channels);
  const Planes sums = take_planes(shared, count, std::min(block_side, phase.group_outputs));
  auto* discarded = shared.take<float>(block_side);
  expand_inputs(inputs, tiling, tiles, input, take_zeros(shared, channels), channels);
  for (Index output = outputs.begin; output < outputs.end; output += block_side) {
    for (Index channel = 0; channel < channels; channel += weights.channels()) {
      Scratch scratch;
      const WeightPanels<float> panels = weights.panels(channel, output);
      const Planes factors = weights.block(channel, output, scratch);
      for (Index plane = 0; plane < planes; ++plane) {
        multiply({sums.at(plane), sums.row_stride, inputs.at(plane) + channel, inputs.row_stride, 1,
                  factors.at(plane), panels.width, panels.rows * panels.width, count,
                  panels.columns, panels.rows, channel > 0, factors.stride,
                  weights.is_prepared() ? panels.rows * panels.width : 0});
      }
    }
    const Index width = std::min(block_side, outputs.end - output);
    for (Index i = 0; i < count; ++i) {
      const auto points = tiling.outputs(tiles.begin + i, result + output, discarded);
      if (!transforms().result(points.data(), sums.at(0, i), sums.stride, width)) return false;
    }
  }
  tiling.finish(tiles, outputs);
  return true;
}

}  // namespace

bool convolve_tiles(const Phase& phase, float* result, const float* input, const float* weight) {
  if (!suits_tiles(phase)) return false;
  constexpr Index most_tiles = 144;
  const Index tiles = Tiling(phase).count();
  const Index outputs = phase.group_outputs;
  // A small weight is transformed once. Unless a large one is kept, it would come from memory
  // nearly twice as large, so each task transforms it again, for more tiles.
  const bool is_small = tiles > most_tiles && outputs * phase.group_channels <= 256 * 256;
  WeightBlocks weights(phase, weight, is_small ? 2 * block_side : block_side);
  Scratch scratch;
  weights.prepare(is_small, scratch);

  // The planes of a block's inputs stay in the second-level cache.
  const Index cached_tiles =
      thread_cache_bytes() / 2 / (planes * 4 * (phase.group_channels + block_side));
  Cut down{tiles, tile_step};
  Cut across{outputs, block_side};
  down.limit_to(is_small ? std::clamp(cached_tiles, 4 * tile_step, 8 * tile_step) : most_tiles);
  cut_for_threads(down, across, thread_count(), is_small ? 0 : 0.5);
  std::atomic<bool> finite = true;
  parallel_for(down.pieces * across.pieces, [&](Index i) {
    const Index row = i / across.pieces;
    const Index column = i % across.pieces;
    if (finite &&
        !convolve_block(phase, weights, {down.start(row), down.start(row + 1)},
                        {across.start(column), across.start(column + 1)}, result, input)) {
      finite = false;
    }
  });
  return finite;
}

}  // namespace treadle::cpu
