#include "ops/signal/hadamard.h"

#include <bit>
#include <cmath>
#include <complex>

#include "treadle/ops/matmul.h"

namespace treadle {
namespace {

// Paley's second construction, for the prime five. Each entry of the conference matrix of the
// quadratic residues becomes a block of two by two.
int paley_sign(int row, int column) {
  const int i = row / 2;
  const int j = column / 2;
  if (i == j) return row % 2 + column % 2 == 0 ? 1 : -1;
  const int gap = (5 + j - i) % 5;
  const bool is_residue = gap * gap % 5 == 1;  // Euler's criterion.
  return (i == 0 || j == 0 || is_residue ? 1 : -1) * (row % 2 + column % 2 == 2 ? -1 : 1);
}

// Williamson's construction: four symmetric circulants of `side` 5 or 7, laid out as a quaternion
// multiplies. Each is positive on its diagonal and at one distance from it.
int williamson_sign(int side, int row, int column) {
  constexpr int quaternion[4][4] = {{1, 1, 1, 1}, {-1, 1, -1, 1}, {-1, 1, 1, -1}, {-1, -1, 1, 1}};
  const int circulant = (row / side) ^ (column / side);
  const int positive_at = std::max(0, circulant + side / 2 - 3);
  const int gap = std::abs(row % side - column % side);
  const bool positive = gap == 0 || std::min(gap, side - gap) == positive_at;
  return quaternion[row / side][column / side] * (positive ? 1 : -1);
}

int order_of(const Shape& shape) {
  for (const int order : {1, 12, 20, 28}) {
    if (shape.back() % order == 0 && std::has_single_bit<std::uint64_t>(shape.back() / order)) {
      return order;
    }
  }
  fail("hadamard_transform",
       "the last axis must be a power of two times 1, 12, 20 or 28, got shape {}", shape);
}

Array multiply_rows(const Array& a, double scale, bool transposed) {
  if (is_complex(a.dtype())) {
    return multiply_rows(real(a), scale, transposed) +
           multiply_rows(imag(a), scale, transposed) * std::complex<float>(0, 1);
  }
  const Array x = astype(a, to_inexact(a.dtype()));
  if (x.ndim() == 0) return x * scale;
  return make_array(x.shape(), x.dtype(),
                    primitive<Hadamard>(order_of(x.shape()), scale, transposed), {x}, {});
}

const Builder hadamard_builder("hadamard", [](const Ingredients& in) -> Arrays {
  return {multiply_rows(in.input(0), in.real(0), in.flag(1))};
});

}  // namespace

int Hadamard::sign(int row, int column) const {
  if (transposed) std::swap(row, column);
  return order == 12 ? paley_sign(row, column) : williamson_sign(order / 4, row, column);
}

OptionalArray Hadamard::pull_back(const Site& /*site*/, const Array& cotangent,
                                  std::size_t /*input*/) const {
  return multiply_rows(cotangent, scale, !transposed);
}

Array hadamard_transform(const Array& a, std::optional<double> scale, Stream s) {
  const StreamScope scope(s);
  const auto length = static_cast<double>(a.ndim() > 0 ? a.shape(-1) : 1);
  return multiply_rows(a, scale.value_or(1 / std::sqrt(length)), false);
}

}  // namespace treadle
