// Convolution as a matmul.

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
  if (p.ahead_length == 0) return multiply(product, p.rows, p.columns, p.panel_stride);
  const Index terms = padded(p.rows, tile_rows) / tile_rows * p.depth;
  const Index step = padded(p.ahead_length * static_cast<Index>(sizeof(T)), terms) / terms;
  multiply(product, p.rows, p.columns, p.panel_stride, [&](Index row) {
    return Prefetch{p.ahead * Index{sizeof(T)} + row * p.depth * step / tile_rows, step};
  });
}

template <int Vectors, class T>
void multiply_scattered_tiles(const ScatteredProduct<T>& product) {
  constexpr int height = 2 * Vectors <= tile_vectors ? 8 : tile_rows;
  const ScatteredProduct<T> p = product;
  const Index last = p.columns - (Vectors - 1) * lanes<T>;
  for (Index row = 0; row < p.rows; row += height) {
    const T* a[height];
    unroll<height>([&](auto r)
                       TREADLE_INLINED { a[r] = p.a + p.row_offsets[min(row + r, p.rows - 1)]; });
    T* c = p.c + row * p.c_stride;
    unroll<height * Vectors>([&](auto i) TREADLE_INLINED {
      __builtin_prefetch(c + i / Vectors * p.c_stride + i % Vectors * lanes<T>, 1);
    });
    Vec<T> sums[height][Vectors] = {};
    const T* b = p.b;
    for (const Run* run = p.runs; run < p.runs + p.run_count; ++run) {
      const Index end = run->offset + run->length * p.a_depth_stride;
      Index k = run->offset;
      do {
        Vec<T> line[Vectors];
        unroll<Vectors>([&](auto v) TREADLE_INLINED { line[v] = load(b + v * lanes<T>); });
        unroll<height>([&](auto r) TREADLE_INLINED {
          const Vec<T> factor = splat(a[r][k]);
          unroll<Vectors>([&](auto v)
                              TREADLE_INLINED { sums[r][v] = fma(factor, line[v], sums[r][v]); });
        });
        b += p.b_stride;
      } while ((k += p.a_depth_stride) != end);
    }
    unroll<height>([&](auto r) TREADLE_INLINED {
      if (row + r >= p.rows) return;
      unroll<Vectors>([&](auto v) TREADLE_INLINED {
        T* to = c + v * lanes<T>;
        if (v < Vectors - 1 || last == lanes<T>) {
          store(to, p.accumulate ? sums[r][v] + load(to) : sums[r][v]);
        } else {
          store(to, p.accumulate ? sums[r][v] + load(to, last) : sums[r][v], last);
        }
      });
      c += p.c_stride;
    });
  }
}

template <class T>
void multiply_scattered(const ScatteredProduct<T>& p) {
  with_constant<tile_vectors>(padded(p.columns, lanes<T>) / lanes<T>,
                              [&]<class Vectors>(Vectors)
                                  TREADLE_INLINED { multiply_scattered_tiles<Vectors::value>(p); });
}

constexpr int dot_rows = 4;
constexpr int dot_columns = vector_registers == 32 ? 4 : 2;

template <int Columns, class T>
void multiply_rows_by(const PanelProduct<T>& product, Index column) {
  const PanelProduct<T> p = product;
  const T* b = p.b + column * p.b_stride;
  for (Index row = 0; row < p.rows; row += dot_rows) {
    const T* a[dot_rows];
    unroll<dot_rows>(
        [&](auto r) TREADLE_INLINED { a[r] = p.a + min(row + r, p.rows - 1) * p.a_row_stride; });
    Vec<T> sums[Columns][dot_rows] = {};
    for_each_vector<T>(p.depth, [&](Index k, auto step) TREADLE_INLINED {
      Vec<T> values[dot_rows];
      unroll<dot_rows>([&](auto r)
                           TREADLE_INLINED { values[r] = in_register(step.load(a[r] + k)); });
      unroll<Columns>([&](auto j) TREADLE_INLINED {
        const Vec<T> factor = step.load(b + j * p.b_stride + k);
        unroll<dot_rows>([&](auto r)
                             TREADLE_INLINED { sums[j][r] = fma(values[r], factor, sums[j][r]); });
      });
    });
    T totals[Columns][dot_rows];
    unroll<Columns>([&](auto j) TREADLE_INLINED { sum_each<dot_rows>(sums[j], totals[j]); });
    for (Index r = 0; r < min<Index>(dot_rows, p.rows - row); ++r) {
      T* to = p.c + (row + r) * p.c_stride + column;
      for (int j = 0; j < Columns; ++j) to[j] = p.accumulate ? to[j] + totals[j][r] : totals[j][r];
    }
  }
}

template <class T>
void multiply_rows(const PanelProduct<T>& p) {
  for (Index column = 0; column < p.columns; column += dot_columns) {
    with_constant<dot_columns>(min<Index>(dot_columns, p.columns - column),
                               [&]<class Columns>(Columns) TREADLE_INLINED {
                                 multiply_rows_by<Columns::value>(p, column);
                               });
  }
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
constexpr PatchKernels<T> table = {tile_columns<T>,  multiply_panels<T>, multiply_scattered<T>,
                                   multiply_rows<T>, gather<T>,          copy_rows<T>};

}  // namespace

const Precisions<PatchKernels> patches = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
