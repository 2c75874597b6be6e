#include "backends/cpu/large_matrices.h"

#include <atomic>

namespace treadle::cpu {
namespace {

using lapack::Routine;

template <class T>
constexpr char adjoint = is_complex_type<T> ? 'C' : 'T';

// The columns from `first` on, and their number.
struct Columns {
  Index first;
  Index count;

  Index end() const { return first + count; }
};

// Panels of columns that end at the diagonal's end, and then further ones up to the last column.
class Blocks {
 public:
  Blocks(Index rows, Index columns)
      : diagonal_(std::min(rows, columns)),
        columns_(columns),
        width_(diagonal_ < 2048 ? 64 : 128) {}

  Index width() const { return width_; }
  Index panels() const { return ceil_div(diagonal_, width_); }
  Index count() const { return panels() + ceil_div(columns_ - diagonal_, width_); }
  Columns operator[](Index i) const {
    const bool is_panel = i < panels();
    const Index first = is_panel ? i * width_ : diagonal_ + (i - panels()) * width_;
    return {first, std::min(width_, (is_panel ? diagonal_ : columns_) - first)};
  }

 private:
  Index diagonal_;
  Index columns_;
  Index width_;
};

// Calls `f(i)` for each `i` from `begin` up to `end`, and starts them in that order.
template <class F>
void in_turn(Index begin, Index end, const F& f) {
  std::atomic<Index> next = begin;
  if (begin >= end) return;
  parallel_for(std::min(end - begin, lapack::most_callers), [&](Index /*task*/) {
    for (Index i = next++; i < end; i = next++) f(i);
  });
}

// Calls `factor(panel)` for each panel, and `update(panel, block)` for each block after it. The
// next panel is factored while the other blocks are still being updated.
template <class Factor, class Update>
void factor_by_panels(const Blocks& blocks, const Factor& factor, const Update& update) {
  factor(blocks[0]);
  for (Index panel = 0; panel < blocks.panels(); ++panel) {
    stop_flags().throw_if_raised();
    in_turn(panel + 1, blocks.count(), [&](Index i) {
      update(blocks[panel], blocks[i]);
      if (i == panel + 1 && i < blocks.panels()) factor(blocks[i]);
    });
  }
}

// `c -= a * b`, where `form` says whether `a` is transposed.
template <class T>
void subtract_product(T* c, char form, const T* a, const T* b, Index rows, Index columns,
                      Index depth, Index stride) {
  static const Routine gemm(dtype_of<T>(), "gemm");
  const T one = 1;
  const T minus_one = -1;
  gemm.without_info(form, 'N', rows, columns, depth, &minus_one, a, stride, b, stride, &one, c,
                    stride);
}

// Solves for the panel's rows of `block`, with a triangle of the panel's diagonal block.
template <class T>
void solve_rows(const Matrix<T>& a, Columns panel, Columns block, char triangle, char form,
                char diagonal) {
  static const Routine trsm(dtype_of<T>(), "trsm");
  const T one = 1;
  trsm.without_info('L', triangle, form, diagonal, panel.count, block.count, &one,
                    &a(panel.first, panel.first), a.column_step, &a(panel.first, block.first),
                    a.column_step);
}

}  // namespace

template <class T>
void LargeMatrices<T>::getrf(const Matrix<T>& a, int* pivots) {
  static const Routine factor_panel(dtype_of<T>(), "getrf");
  const Blocks blocks(a.rows, a.columns);
  const auto swap_rows = [&](Columns block, Index begin, Index end) {
    for (Index j = block.first; j < block.end(); ++j) {
      T* column = &a(0, j);
      for (Index i = begin; i < end; ++i) std::swap(column[i], column[pivots[i] - 1]);
    }
  };
  const auto factor = [&](Columns panel) {
    factor_panel(a.rows - panel.first, panel.count, &a(panel.first, panel.first), a.column_step,
                 pivots + panel.first);
    for (Index i = panel.first; i < panel.end(); ++i) pivots[i] += static_cast<int>(panel.first);
  };
  factor_by_panels(blocks, factor, [&](Columns panel, Columns block) {
    swap_rows(block, panel.first, panel.end());
    solve_rows(a, panel, block, 'L', 'N', 'U');
    subtract_product(&a(panel.end(), block.first), 'N', &a(panel.end(), panel.first),
                     &a(panel.first, block.first), a.rows - panel.end(), block.count, panel.count,
                     a.column_step);
  });
  in_turn(0, blocks.panels(),
          [&](Index i) { swap_rows(blocks[i], blocks[i].end(), std::min(a.rows, a.columns)); });
}

// Each step finishes a panel's rows, from all the rows above them. Block by block, it subtracts
// their product and solves.
template <class T>
bool LargeMatrices<T>::potrf(const Matrix<T>& a) {
  static const Routine factor_block(dtype_of<T>(), "potrf");
  const Blocks blocks(a.rows, a.columns);
  const auto subtract_above = [&](Columns panel, Columns block) {
    subtract_product(&a(panel.first, block.first), adjoint<T>, &a(0, panel.first),
                     &a(0, block.first), panel.count, block.count, panel.first, a.column_step);
  };
  bool is_definite = true;
  const auto factor = [&](Columns panel) {
    if (!is_definite) return;
    subtract_above(panel, panel);
    is_definite = factor_block('U', panel.count, &a(panel.first, panel.first), a.column_step) == 0;
    for (Index j = panel.first; j < panel.end(); ++j)
      std::fill(&a(j, j) + 1, &a(0, j) + panel.end(), T{});
  };
  factor_by_panels(blocks, factor, [&](Columns panel, Columns block) {
    subtract_above(panel, block);
    solve_rows(a, panel, block, 'U', adjoint<T>, 'N');
  });
  return is_definite;
}

// A panel's reflections are applied together, through the triangle that `geqrt` makes of them.
template <class T>
void LargeMatrices<T>::geqrf(const Matrix<T>& a, T* scales, const Matrix<T>& q) {
  static const Routine geqrt(dtype_of<T>(), "geqrt");
  static const Routine gemqrt(dtype_of<T>(), "gemqrt");
  const Blocks blocks(a.rows, a.columns);
  const Index width = blocks.width();
  Scratch shared;
  const Matrix<T> triangles = Matrix<T>::in(shared, width, std::min(a.rows, a.columns));
  const auto factor = [&](Columns panel) {
    Scratch scratch;
    geqrt(a.rows - panel.first, panel.count, panel.count, &a(panel.first, panel.first),
          a.column_step, &triangles(0, panel.first), width, scratch.take<T>(width * width));
    for (Index i = panel.first; i < panel.end(); ++i) scales[i] = triangles(i - panel.first, i);
  };
  const auto reflect = [&](char form, Columns panel, const Matrix<T>& c, Columns block) {
    Scratch scratch;
    gemqrt('L', form, a.rows - panel.first, block.count, panel.count, panel.count,
           &a(panel.first, panel.first), a.column_step, &triangles(0, panel.first), width,
           &c(panel.first, block.first), c.column_step, scratch.take<T>(width * width));
  };
  factor_by_panels(blocks, factor,
                   [&](Columns panel, Columns block) { reflect(adjoint<T>, panel, a, block); });
  if (q.columns == 0) return;
  in_turn(0, blocks.panels(), [&](Index turn) {
    const Index last = blocks.panels() - 1 - turn;  // The later blocks take more reflections.
    const Columns block = blocks[last];
    std::fill_n(&q(0, block.first), block.count * q.column_step, T{});
    for (Index j = block.first; j < block.end(); ++j) q(j, j) = 1;
    for (Index panel = last; panel >= 0; --panel) reflect('N', blocks[panel], q, block);
  });
}

template struct LargeMatrices<float>;
template struct LargeMatrices<double>;
template struct LargeMatrices<Complex>;

}  // namespace treadle::cpu
