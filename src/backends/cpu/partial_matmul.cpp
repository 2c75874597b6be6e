// Matmuls that leave out blocks or segments, built from tiles of the packed kernel.

#include "ops/linalg/partial_matmul.h"

#include "backends/cpu/matmul_operands.h"
#include "backends/cpu/rows.h"

namespace treadle::cpu {
namespace {

using kernels::Lines;

constexpr Index tile_side = 256;
static_assert(tile_side <= kernels::packed_columns);

// Positions from `start` up to `stop`.
struct Span {
  Index start;
  Index stop;

  Index length() const { return stop - start; }
  // The positions that these blocks cover.
  Span scaled(Index block_size, Index limit) const {
    return {start * block_size, std::min(stop * block_size, limit)};
  }
};

Span tile_span(Index number, Index limit) {
  return Span{number, number + 1}.scaled(tile_side, limit);
}

// Calls `f(run)` for each longest run within `span` of positions that are `alike(first, other)`.
template <class Alike, class F>
void for_each_run(Span span, const Alike& alike, const F& f) {
  for (Index start = span.start, stop = start; start < span.stop; start = stop) {
    do {
      ++stop;
    } while (stop < span.stop && alike(start, stop));
    f(Span{start, stop});
  }
}

// The operand from position `free` of its own axis and `depth` of the shared one.
Lines skipping(Lines lines, Index free, Index depth) {
  const Index offset =
      lines.along_depth ? free * lines.stride + depth : depth * lines.stride + free;
  lines.data =
      static_cast<const char*>(lines.data) + offset * static_cast<Index>(size_of(lines.dtype));
  return lines;
}

// A part of the result, at most `tile_side` wide, that is a sum of matmuls.
template <class T>
class Tile {
 public:
  Tile(Span rows, Span columns)
      : rows_(rows),
        columns_(columns),
        stride_(round_up(columns.length(), kernels::column_step)),
        sums_(scratch_.take<T>(rows.length() * stride_)),
        term_(scratch_.take<T>(rows.length() * stride_)),
        alphas_(scratch_.take<T>(stride_)),
        space_(scratch_.take<T>(kernels::product_scratch)) {}

  // Adds `alpha * a[rows, depth] @ b[depth, columns]`.
  void add(const Lines& a, const Lines& b, Span depth, T alpha) {
    if (depth.length() <= 0) return;
    T* product = is_empty_ ? sums_ : term_;
    kernels::active().matmul->of<T>().packed(
        product, stride_, skipping(a, rows_.start, depth.start),
        skipping(b, columns_.start, depth.start),
        {0, rows_.length(), 0, columns_.length(), depth.length()}, space_);
    scale(product, alpha);
    if (!std::exchange(is_empty_, false)) combine(Fn::add, sums_, term_, stride_);
  }

  // Writes the sum, times `alpha`, into the matrix of `out` that starts at `start`.
  void write(const Writer& out, Index start, Index stride, T alpha = 1) {
    if (is_empty_) std::fill_n(sums_, stride_, 0);
    if (!is_empty_) scale(sums_, alpha);
    for (Index row = 0; row < rows_.length(); ++row) {
      out.write(start + (rows_.start + row) * stride + columns_.start, columns_.length(),
                is_empty_ ? sums_ : sums_ + row * stride_);
    }
  }

 private:
  void combine(Fn fn, T* x, const T* other, Index other_stride) const {
    const kernels::Loop loop = kernels::active().elementwise->function(fn, dtype_of<T>());
    for (Index row = 0; row < rows_.length(); ++row, x += stride_, other += other_stride) {
      loop(x, x, other, nullptr, columns_.length());
    }
  }
  void scale(T* x, T alpha) const {
    if (alpha == 1) return;
    std::fill_n(alphas_, columns_.length(), alpha);
    combine(Fn::multiply, x, alphas_, 0);
  }

  Scratch scratch_;
  Span rows_;
  Span columns_;
  Index stride_;
  T* sums_;
  T* term_;
  T* alphas_;
  T* space_;
  bool is_empty_ = true;
};

// Calls `f(matrix, rows, columns)` for each tile of `out`.
template <class F>
void for_each_tile(const Node& out, Index depth, const F& f) {
  const Index rows = out.shape[out.shape.size() - 2];
  const Index columns = out.shape.back();
  const Index down = ceil_div(rows, tile_side);
  const Index across = ceil_div(columns, tile_side);
  const Index cost =
      std::min(rows, tile_side) * std::min(columns, tile_side) * (1 + depth / 8) + 512;
  parallel_each(out.size / (rows * columns) * down * across, cost, [&](Index i) {
    f(i / (down * across), tile_span(i / across % down, rows), tile_span(i % across, columns));
  });
}

// Where each matrix of the result finds that of an input, whose leading axes have `strides`.
Layout batch_layout(const Node& out, const Shape& batch, const Strides& strides) {
  const Shape whole = part(out.shape, 0, -2);
  return {whole, broadcast_strides(batch, strides, whole)};
}

template <class T>
class Mask {
 public:
  Mask(const Node& mask, const Node& out)
      : data_(reinterpret_cast<const T*>(mask.data)),
        matrices_(batch_layout(out, part(mask.shape, 0, -2), part(mask.strides, 0, -2))),
        row_stride_(mask.strides[mask.shape.size() - 2]),
        column_stride_(mask.strides.back()) {}

  auto matrix(Index number) const {
    return [this, first = data_ + matrices_.offset(number)](Index row, Index column) {
      return first[row * row_stride_ + column * column_stride_];
    };
  }

 private:
  const T* data_;
  Layout matrices_;
  Index row_stride_;
  Index column_stride_;
};

// Neighbouring blocks that the masks treat alike are multiplied as one.
template <class T>
void block_masked_as(Index side, const Call& call) {
  Node& result = call.out();
  const Writer out = writer(result);
  const MatmulOperand a(call.inputs[0], false);
  const MatmulOperand b(call.inputs[1], true);
  const Layout a_numbers = batch_layout(result, a.batch(), row_major_strides(a.batch()));
  const Layout b_numbers = batch_layout(result, b.batch(), row_major_strides(b.batch()));
  const Mask<T> masks[] = {{call.in(2), result}, {call.in(3), result}, {call.in(4), result}};
  const Index height = call.inputs[0].shape(-2);
  const Index depth = call.inputs[0].shape(-1);
  const Index width = result.shape.back();
  const Span inner{0, ceil_div(depth, side)};
  const auto everywhere = [](Span span, const auto& holds) {
    while (span.length() > 0 && holds(span.start)) ++span.start;
    return span.length() == 0;
  };

  for_each_tile(result, depth, [&](Index matrix, Span tile_rows, Span tile_columns) {
    const Lines left = a.matrix(a_numbers.offset(matrix));
    const Lines right = b.matrix(b_numbers.offset(matrix));
    const auto out_mask = masks[0].matrix(matrix);
    const auto lhs = masks[1].matrix(matrix);
    const auto rhs = masks[2].matrix(matrix);
    const Span down{tile_rows.start / side, ceil_div(tile_rows.stop, side)};
    const Span across{tile_columns.start / side, ceil_div(tile_columns.stop, side)};

    const auto compute = [&](Span rows, Span columns) {
      Tile<T> tile(rows.scaled(side, height), columns.scaled(side, width));
      const auto alpha = [&](Index k) {
        const T first = lhs(rows.start, k);
        const T second = rhs(k, columns.start);
        return first == 0 || second == 0 ? 0 : first * second;
      };
      const T out_alpha = out_mask(rows.start, columns.start);
      for_each_run(
          out_alpha == 0 ? Span{} : inner, [&](Index k, Index l) { return alpha(k) == alpha(l); },
          [&](Span run) {
            if (alpha(run.start) != 0)
              tile.add(left, right, run.scaled(side, depth), alpha(run.start));
          });
      tile.write(out, matrix * height * width, width, out_alpha);
    };
    const auto rows_alike = [&](Index i, Index other) {
      return everywhere(across, [&](Index j) { return out_mask(i, j) == out_mask(other, j); }) &&
             everywhere(inner, [&](Index k) { return lhs(i, k) == lhs(other, k); });
    };
    for_each_run(down, rows_alike, [&](Span rows) {
      const auto columns_alike = [&](Index j, Index other) {
        return out_mask(rows.start, j) == out_mask(rows.start, other) &&
               everywhere(inner, [&](Index k) { return rhs(k, j) == rhs(k, other); });
      };
      for_each_run(across, columns_alike, [&](Span columns) { compute(rows, columns); });
    });
  });
}

void block_masked(const BlockMaskedMatmul& op, const Call& call) {
  visit_precision(call.in().dtype, [&]<class T>(T) { block_masked_as<T>(op.block_size, call); });
}

std::vector<Span> read_segments(const Node& segments, Index limit) {
  std::vector<Span> spans(segments.size / 2);
  visit_lane(segments.dtype, [&]<class Lane>(Lane) {
    if constexpr (std::is_integral_v<Lane>) {
      Scratch scratch;
      const Lane* bounds = spans.empty() ? nullptr : read_all<Lane>(segments, scratch);
      for (Index i = 0; i < segments.size; ++i) {
        require<std::out_of_range>(
            std::cmp_greater_equal(bounds[i], 0) && std::cmp_less_equal(bounds[i], limit),
            "segmented_mm", "a segment's bounds must be from 0 to {}, got {}", limit, bounds[i]);
        (i % 2 == 0 ? spans[i / 2].start : spans[i / 2].stop) = static_cast<Index>(bounds[i]);
      }
    }
  });
  return spans;
}

void segmented(const SegmentedMatmul& /*op*/, const Call& call) {
  Node& result = call.out();
  const Writer out = writer(result);
  const MatmulOperand a(call.inputs[0], false);
  const MatmulOperand b(call.inputs[1], true);
  const Index width = result.shape.back();
  const std::vector<Span> segments = read_segments(call.in(2), call.in().shape[1]);
  Index total = 0;
  for (const Span& segment : segments) total += std::max<Index>(segment.length(), 0);
  visit_precision(result.dtype, [&]<class T>(T) {
    for_each_tile(result, total / std::ssize(segments), [&](Index i, Span rows, Span columns) {
      Tile<T> tile(rows, columns);
      tile.add(a.matrix(0), b.matrix(0), segments[i], 1);
      tile.write(out, i * call.in().shape[0] * width, width);
    });
  });
}

// A tile is cut at the bounds of the segments, so that each covers a piece wholly or not at all.
void segmented_gradient(const SegmentedMatmulGradient& /*op*/, const Call& call) {
  Node& result = call.out();
  const Writer out = writer(result);
  const MatmulOperand a(call.inputs[0], false);
  const MatmulOperand b(call.inputs[1], true);
  const Index depth = call.in().shape.back();
  const Index width = result.shape.back();
  const std::vector<Span> segments = read_segments(call.in(2), width);
  visit_precision(result.dtype, [&]<class T>(T) {
    for_each_tile(result, depth, [&](Index /*matrix*/, Span rows, Span columns) {
      for (Index start = columns.start, stop = 0; start < columns.stop; start = stop) {
        stop = columns.stop;
        for (const Span& segment : segments) {
          if (segment.stop > start)
            stop = std::min(stop, segment.start > start ? segment.start : segment.stop);
        }
        Tile<T> tile(rows, {start, stop});
        for (Index i = 0; i < std::ssize(segments); ++i) {
          if (segments[i].start <= start && start < segments[i].stop) {
            tile.add(a.matrix(i), b.matrix(0), {0, depth}, 1);
          }
        }
        tile.write(out, 0, width);
      }
    });
  });
}

}  // namespace

void add_partial_matmul(Routines& routines) {
  routines.add<BlockMaskedMatmul, block_masked>();
  routines.add<SegmentedMatmul, segmented>();
  routines.add<SegmentedMatmulGradient, segmented_gradient>();
}

}  // namespace treadle::cpu
