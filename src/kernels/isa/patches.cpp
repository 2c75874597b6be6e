// Convolution as a matrix product.

#include "kernels/isa/tile.h"
#include "kernels/windows.h"

namespace treadle::kernels {
TREADLE_DECLARE_WINDOW_KERNELS(TREADLE_ISA)
}

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <class T>
void multiply_panels(const PanelProduct<T>& p) {
  const Product<T> product{p.c, p.c_stride, p.a,     p.a_row_stride, p.a_depth_stride,
                           p.b, p.b_stride, p.depth, p.accumulate};
  multiply(product, p.rows, p.columns, p.panel_stride);
}

// A segment that starts `at` elements into a line, and reaches beyond one of its ends.
template <class T>
void copy_clipped(T* out, const T* line, Index line_length, Index at, Index length) {
  for (Index i = 0; i < length; i += lanes<T>) store(out + i, Vec<T>{});
  const Index begin = max<Index>(0, -at);
  const Index end = min(length, line_length - at);
  if (begin < end) copy_values(out + begin, line + (at + begin), end - begin);
}

template <class T>
void gather(T* out, Index stride, const T* input, const Windows& windows, const Stretch& stretch,
            const Segment* segments, Index segment_count) {
  const auto& [planes, lines, pixels] = windows.axes;
  const Index line_length = pixels.inputs * windows.channels;
  const Index step = pixels.stride * windows.channels;
  const Index count = stretch.count;
  for (const Segment* segment = segments; segment < segments + segment_count; ++segment) {
    const Index z = planes.input(stretch.z, segment->z);
    const Index y = lines.input(stretch.y, segment->y);
    const bool exists = z >= 0 && z < planes.inputs && y >= 0 && y < lines.inputs;
    const T* line =
        exists ? input + ((stretch.image * planes.inputs + z) * lines.inputs + y) * line_length
               : input;
    const Index readable = exists ? line_length : 0;
    const Index length = segment->length;
    const Index last = (length - 1) / lanes<T> * lanes<T>;
    Index at = stretch.x * step + segment->start;
    T* to = out;
    for (Index i = 0; i < count; ++i, at += step, to += stride) {
      if (at < 0 || at + length > readable) [[unlikely]] {
        copy_clipped(to, line, readable, at, length);
        continue;
      }
      for (Index j = 0; j < last; j += lanes<T>) store(to + j, load(line + at + j));
      const T* tail = line + at + last;
      store(to + last, at + last + lanes<T> <= readable ? load(tail) : load(tail, length - last));
    }
    out += length;
  }
}

template <class T>
void copy_rows(T* out, Index out_stride, const T* in, Index in_stride, Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row)
    copy_values(out + row * out_stride, in + row * in_stride, columns);
}

template <class T>
constexpr PatchKernels<T> table = {tile_columns<T>, multiply_panels<T>, gather<T>, copy_rows<T>};

}  // namespace

const Precisions<PatchKernels> patches = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
