// Convolution as an implicit matmul. The windows become rows only a few at a time, in the
// first-level cache, just as a packed matmul would copy its left operand.

#include "backends/cpu/convolution.h"
#include "runtime/topology.h"
#include "treadle/runtime.h"

namespace treadle::cpu {
namespace {

using kernels::Segment;
using kernels::widest_vector;

constexpr Index column_step = 64;
// A block of the weight stays in the second-level cache.
constexpr Index most_columns = 256;
constexpr Index most_terms = 384;

// The length of equal pieces of `total`, as few as `most` allows.
Index even_share(Index total, Index most, Index multiple) {
  return round_up(ceil_div(total, ceil_div(total, most)), multiple);
}

// Calls `f(tap, channel, length)` for each tap's share of `count` terms from `first` on.
template <class F>
void for_each_tap(const Phase& phase, Index first, Index count, const F& f) {
  Index channel = first % phase.group_channels;
  for (Index tap = first / phase.group_channels; count > 0; ++tap, channel = 0) {
    const Index length = std::min(count, phase.group_channels - channel);
    f(tap, channel, length);
    count -= length;
  }
}

// Some terms of one group's patches.
class PatchColumns {
 public:
  PatchColumns(const Phase& phase, Index group, Index first, Index count)
      : windows_(phase.windows), stride_(round_up(count, widest_vector) + widest_vector) {
    const WindowAxis& pixels = windows_.axes[2];
    for_each_tap(phase, first, count, [&](Index tap, Index channel, Index length) {
      const Index line = tap / pixels.taps;
      const Segment next{line / windows_.axes[1].taps, line % windows_.axes[1].taps,
                         pixels.input(0, tap % pixels.taps) * windows_.channels +
                             group * phase.group_channels + channel,
                         length};
      Segment* last = segments_.empty() ? nullptr : &segments_.back();
      if (last != nullptr && last->z == next.z && last->y == next.y &&
          last->start + last->length == next.start) {
        last->length += length;
      } else {
        segments_.push_back(next);
      }
    });
  }

  Index stride() const { return stride_; }

  template <class T>
  void gather(T* out, const T* input, Index pixel, Index count) const {
    const auto kernel = patch_kernels<T>().gather;
    for_each_stretch(windows_, pixel, count, [&](const Stretch& stretch, Index done) {
      kernel(out + done * stride_, stride_, input, windows_, stretch, segments_.data(),
             std::ssize(segments_));
    });
  }

 private:
  const Windows& windows_;
  Index stride_;
  SmallVector<Segment, 16> segments_;
};

// Some pixels and some outputs of one group.
struct ResultBlock {
  Index group;
  Index pixel;
  Index pixels;
  Index output;
  Index outputs;
};

// A single panel, with a row for each of its columns.
template <class T>
T* transposed(const T* packed, const WeightPanels<T>& panel, Scratch& scratch) {
  T* rows = scratch.take<T>(panel.columns * panel.rows);
  kernels::active().copy->transposed(rows, panel.rows, packed, panel.width, panel.columns,
                                     panel.rows, sizeof(T));
  return rows;
}

// Outputs that would leave most of a vector empty are computed as dot products instead.
template <class T>
bool has_few_outputs(const Phase& phase) {
  return phase.group_outputs <= std::min<Index>(8, patch_kernels<T>().panel_columns / 4) &&
         phase.depth() >= 16 * phase.group_outputs;
}

// Whether each patch is one pixel of the input, in order.
bool is_pointwise(const Phase& phase) {
  return std::ranges::all_of(phase.windows.axes, [](const WindowAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.start == 0 && axis.inputs == axis.outputs;
  });
}

// `kept` has the block's columns of the weight, unless its data is null.
template <class T>
void convolve_block(const Phase& phase, const ResultBlock& block, T* result, const T* input,
                    const T* weight, const PanelColumns<T>& kept) {
  constexpr Index gathered_bytes = 16384;
  const kernels::PatchKernels<T>& loops = patch_kernels<T>();
  Scratch shared;
  const bool in_place = phase.fills_result();
  const Index stride = in_place ? phase.outputs() : block.outputs;
  T* sums = in_place ? result + block.pixel * stride + block.output
                     : shared.take<T>(block.pixels * stride);
  const auto finish = [&](Index row, Index rows) {
    if (in_place)
      return phase.finish((block.pixel + row) * stride + block.output, rows, block.outputs, stride);
    for_each_stretch(phase.windows, block.pixel + row, rows, [&](const Stretch& s, Index done) {
      const Index start = phase.result_offset(s.image, s.z, s.y, s.x) + block.output;
      loops.copy_rows(result + start, phase.pixel_strides[2], sums + (row + done) * stride, stride,
                      s.count, block.outputs);
      phase.finish(start, s.count, block.outputs, phase.pixel_strides[2]);
    });
  };

  const Index depth = phase.depth();
  const bool by_dots = has_few_outputs<T>(phase);
  const bool gathers = !is_pointwise(phase);
  const Index depth_step = even_share(depth, most_terms, widest_vector);
  for (Index term = 0; term < depth; term += depth_step) {
    Scratch scratch;
    const WeightPanels<T> panels(block.outputs, std::min(depth_step, depth - term));
    T* packed = nullptr;
    if (kept.data == nullptr) {
      packed = scratch.take<T>(panels.size());
      panels.pack(packed, phase, weight, block.output, term);
      if (by_dots) packed = transposed(packed, panels, scratch);
    }
    const PatchColumns columns(phase, block.group, term, panels.rows);
    const Index longest_row = std::max(columns.stride(), block.outputs);
    const Index height = round_up(gathered_bytes / Index{sizeof(T)} / longest_row, row_step);
    T* patches = gathers ? scratch.take<T>((height + few_rows) * columns.stride()) : nullptr;
    const Index a_stride = gathers ? columns.stride() : phase.windows.channels;
    for (Index row = 0, rows = 0; row < block.pixels; row += rows) {
      rows = next_rows(block.pixels - row, height);
      if (gathers) columns.gather(patches, input, block.pixel + row, rows);
      const T* a = gathers ? patches
                           : input + (block.pixel + row) * a_stride +
                                 block.group * phase.group_channels + term;
      T* c = sums + row * stride;
      if (packed == nullptr) {
        loops.multiply(
            kept.product(c, stride, a, a_stride, row, rows, block.pixels, term, panels.rows));
      } else {
        (by_dots ? loops.multiply_rows : loops.multiply)(
            {c, stride, a, a_stride, 1, packed, by_dots ? panels.rows : panels.width,
             panels.rows * panels.width, rows, block.outputs, panels.rows, term > 0});
      }
      if (term + panels.rows == depth) finish(row, rows);
    }
  }
}

// Each group's outputs as panels of the whole depth.
template <class T>
Buffer kept_panels(const Phase& phase, const WeightPanels<T>& whole, const T* weight) {
  if (has_few_outputs<T>(phase)) return {};
  const Index panels = ceil_div(whole.columns, whole.width);
  const auto pack = [&](T* out) {
    parallel_each(phase.groups * panels, 4 * whole.width * whole.rows, [&](Index i) {
      const Index column = i % panels * whole.width;
      WeightPanels<T> panel = whole;
      panel.columns = std::min(whole.width, whole.columns - column);
      panel.pack(out + i * whole.width * whole.rows, phase, weight,
                 i / panels * phase.group_outputs + column, 0);
    });
  };
  return kept_weight<T>(phase, PackingKind::convolution, 0, phase.groups * whole.size(), pack);
}

// Writes the sums over the block's pixels, for `terms`, to rows of the phase's depth.
template <class T>
void weight_gradient_block(const Phase& phase, const ResultBlock& block, Interval terms, T* sums,
                           const T* input, const T* cotangent) {
  constexpr Index most_pixels = 96;  // A panel of patches stays in the first-level cache.
  const kernels::PatchKernels<T>& loops = patch_kernels<T>();
  SmallVector<PatchColumns, most_columns / column_step> panels;
  for (Index term = terms.begin; term < terms.end; term += column_step)
    panels.push_back({phase, block.group, term, std::min(column_step, terms.end - term)});
  Scratch scratch;
  // An odd number of cache lines, so that the rows do not crowd into a few sets.
  const Index stride = round_up(block.outputs, widest_vector) | widest_vector;
  T* factors = scratch.take<T>(most_pixels * stride);
  T* patches = scratch.take<T>(most_pixels * panels[0].stride());
  const Index height = even_share(block.pixels, most_pixels, 1);
  for (Index row = 0; row < block.pixels; row += height) {
    const Index rows = std::min(height, block.pixels - row);
    for_each_stretch(phase.windows, block.pixel + row, rows, [&](const Stretch& s, Index done) {
      loops.copy_rows(factors + done * stride, stride,
                      cotangent + phase.result_offset(s.image, s.z, s.y, s.x) + block.output,
                      phase.pixel_strides[2], s.count, block.outputs);
    });
    Index term = terms.begin;
    for (const PatchColumns& columns : panels) {
      columns.gather(patches, input, block.pixel + row, rows);
      loops.multiply({sums + block.output * phase.depth() + term, phase.depth(), factors, 1, stride,
                      patches, columns.stride(), loops.panel_columns, block.outputs,
                      std::min(column_step, terms.end - term), rows, row > 0});
      term += column_step;
    }
  }
}

// Whether the phase's terms are adjacent and in order in a row-major weight.
bool fills_weight(const Phase& phase) {
  Index stride = phase.group_channels;
  for (int axis = 2; axis >= 0; --axis) {
    if (phase.windows.axes[axis].taps > 1 && phase.tap_strides[axis] != stride) return false;
    stride *= phase.windows.axes[axis].taps;
  }
  return stride == phase.output_stride;
}

}  // namespace

template <class T>
WeightPanels<T>::WeightPanels(Index column_count, Index row_count)
    : columns(column_count),
      rows(row_count),
      width(std::min(patch_kernels<T>().panel_columns, round_up(columns, widest_vector))) {}

template <class T>
void WeightPanels<T>::pack(T* out, const Phase& phase, const T* weight, Index output,
                           Index term) const {
  if (columns % widest_vector != 0) std::fill_n(out + size() - rows * width, rows * width, 0);
  const auto pack_run = [&](Index offset, Index length) {
    for (Index column = 0; column < columns; column += width) {
      const T* from = weight + offset + (output + column) * phase.output_stride;
      const Index count = std::min(width, columns - column);
      T* to = out + column * rows;
      phase.output_stride == 1
          ? patch_kernels<T>().copy_rows(to, width, from, phase.channel_stride, length, count)
          : kernels::active().copy->transposed(to, width, from, phase.output_stride, length, count,
                                               sizeof(T));
    }
    out += length * width;
  };
  // Taps that follow each other in memory are packed as one run.
  Index start = 0;
  Index pending = 0;
  for_each_tap(phase, term, rows, [&](Index tap, Index channel, Index length) {
    const Index offset = phase.weight_offset(tap) + channel * phase.channel_stride;
    if (pending > 0 && offset != start + pending * phase.channel_stride)
      pack_run(start, std::exchange(pending, 0));
    if (pending == 0) start = offset;
    pending += length;
  });
  pack_run(start, pending);
}

template <class T>
GradientParts<T>::GradientParts(const Phase& phase, T* gradient, Index count, Scratch& scratch)
    : phase_(phase),
      gradient_(gradient),
      count_(count),
      parts_(count == 1 && fills_weight(phase)
                 ? gradient
                 : scratch.take<T>(count * phase.outputs() * phase.depth())) {}

template <class T>
void GradientParts<T>::finish() const {
  if (parts_ == gradient_) return;
  const kernels::Loop add = kernels::active().elementwise->function(Fn::add, dtype_of<T>());
  const Index depth = phase_.depth();
  const Index channels = phase_.group_channels;
  parallel_ranges(phase_.outputs(), (count_ + 1) * depth, [&](Index begin, Index end) {
    T* sums = parts_ + begin * depth;
    for (Index i = 1; i < count_; ++i)
      add(sums, sums, part(i) + begin * depth, nullptr, (end - begin) * depth);
    for (Index tap = 0; tap < tap_count(phase_.windows); ++tap) {
      patch_kernels<T>().copy_rows(
          gradient_ + phase_.weight_offset(tap) + begin * phase_.output_stride,
          phase_.output_stride, sums + tap * channels, depth, end - begin, channels);
    }
  });
}

template <class T>
void convolve_patches(const Phase& phase, T* result, const T* input, const T* weight) {
  const Index pixels = output_pixels(phase.windows);
  const Index outputs = phase.group_outputs;
  const WeightPanels<T> whole(outputs, phase.depth());
  const Buffer kept = kept_panels(phase, whole, weight);
  const Index pixel_cost = phase.depth() * (outputs + 16) / 8 + 4 * outputs;
  const Index threads = thread_count();
  const Index wanted = std::min(task_count(pixels * phase.outputs(), ceil_div(pixel_cost, outputs)),
                                threads > 2 || kept ? 4 * threads : 2 * threads);
  Cut down{pixels, row_step / 2};
  Cut across{outputs, column_step};
  across.limit_to(kept ? cached_columns() : most_columns);
  const Index most_sums = kept ? thread_cache_bytes() / 16 : 128 * 1024;
  down.limit_to(most_sums / std::max(column_step, across.usual_size()));
  // A narrow block gathers the patches more often, and a short one reads the weight more often.
  cut_for_threads(down, across, ceil_div(wanted, phase.groups), kept ? 0.25 : 2);
  // A thread's share of the blocks then holds its own part of the larger operand.
  const bool by_rows = pixels > outputs;
  const Index count = phase.groups * across.pieces * down.pieces;
  const auto block_at = [&](Index i) {
    const Index column = by_rows ? i % (phase.groups * across.pieces) : i / down.pieces;
    const Index row = by_rows ? i / (phase.groups * across.pieces) : i % down.pieces;
    const Index group = column / across.pieces;
    return ResultBlock{group, down.start(row), down.size(row),
                       group * outputs + across.start(column % across.pieces),
                       across.size(column % across.pieces)};
  };
  parallel_each(count, pixels * phase.groups * pixel_cost / count + 1024, [&](Index i) {
    const ResultBlock block = block_at(i);
    const Index column = block.output - block.group * outputs;
    const T* panels = kept ? reinterpret_cast<const T*>(kept.data()) + block.group * whole.size() +
                                 column * whole.rows
                           : nullptr;
    const Index next = i + 1 < count && phase.groups == 1 ? block_at(i + 1).output - column : 0;
    convolve_block<T>(phase, block, result, input, weight,
                      {panels, block.outputs, whole.width, whole.rows, next});
  });
}

template <class T>
void weight_gradient_by_patches(const Phase& phase, T* gradient, const T* input,
                                const T* cotangent) {
  const Index pixels = output_pixels(phase.windows);
  const Index outputs = phase.group_outputs;
  const Index depth = phase.depth();
  const Index height = even_share(outputs, most_columns, row_step);
  const Index width = even_share(depth, most_columns, column_step);
  const Index down = ceil_div(outputs, height);
  const Index across = ceil_div(depth, width);
  const Index blocks = phase.groups * down * across;
  const Index share = ceil_div(pixels, part_count(pixels, 512, blocks));
  const Index count = ceil_div(pixels, share);
  Scratch scratch;
  const GradientParts<T> parts(phase, gradient, count, scratch);
  parallel_each(count * blocks, share * (height + 16) * width / 8 + 1024, [&](Index i) {
    const Index term = i % across * width;
    const Index output = i / across % down * height;
    const Index group = i / across / down % phase.groups;
    const Index pixel = i / blocks * share;
    const ResultBlock block{group, pixel, std::min(share, pixels - pixel), group * outputs + output,
                            std::min(height, outputs - output)};
    weight_gradient_block(phase, block, {term, std::min(depth, term + width)},
                          parts.part(i / blocks), input, cotangent);
  });
  parts.finish();
}

template struct WeightPanels<float>;
template struct WeightPanels<double>;
template class GradientParts<float>;
template class GradientParts<double>;
template void convolve_patches(const Phase&, float*, const float*, const float*);
template void convolve_patches(const Phase&, double*, const double*, const double*);
template void weight_gradient_by_patches(const Phase&, float*, const float*, const float*);
template void weight_gradient_by_patches(const Phase&, double*, const double*, const double*);

}  // namespace treadle::cpu
