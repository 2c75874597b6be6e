// Distances between the rows of matrices.

#include "ops/linalg/linalg.h"
#include "ops/math/magnitude.h"
#include "ops/shape/slicing.h"
#include "treadle/extension/gradients.h"
#include "treadle/linalg.h"
#include "treadle/ops/matmul.h"
#include "treadle/ops/reduce.h"
#include "treadle/ops/sort.h"

namespace treadle::linalg {
namespace {

// `function` of the differences (..., rows of a, rows of b, columns), a few rows of `a` at a time,
// so that they never all lie in memory.
template <class F>
Array over_differences(const Array& a, const Array& b, const F& function) {
  constexpr Index block_elements = Index{1} << 20;
  const Index count = a.shape(-2);
  const Array others = expand_dims(b, -3);
  const Index total =
      checked_count("cdist", broadcast_shapes("cdist", as_row(a).shape(), others.shape()));
  const Index step = std::max<Index>(total == 0 ? count : block_elements / (total / count), 1);
  Arrays blocks;
  for (Index first = 0; first == 0 || first < count; first += step) {
    const auto rows_of = [&](const Array& x) { return slice_axis(x, -2, {first, first + step}); };
    blocks.push_back(function(as_row(rows_of(a)) - others, rows_of));
  }
  return concatenate(blocks, -2);
}

// Inputs: `a`, `b` and their distances. Its rules too take the differences block by block.
struct Distances final : Composed {
  explicit Distances(double order) : p(order) {}
  const char* name() const override { return "Distances"; }
  Recipe recipe(const Site& /*site*/) const override { return {"cdist", {p}}; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override {
    const Inputs& in = site.inputs;
    if (input == 0) return cdist_gradient(cotangent, in[0], in[1], site.output, p);
    if (input > 1) return std::nullopt;
    return cdist_gradient(transposed(cotangent), in[1], in[0], transposed(site.output), p);
  }
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override {
    if (input > 1) return std::nullopt;
    const auto change = [&](const Array& differences, const auto& rows_of) {
      const Array moves = input == 0 ? as_row(rows_of(tangent)) : -expand_dims(tangent, -3);
      return sum(moves * norm_slope(differences, as_column(rows_of(site.output)), p), -1);
    };
    return over_differences(site.inputs[0], site.inputs[1], change);
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    const int ndim = site.output.ndim();
    return Arrays{cdist(align_batch(inputs[0], batched[0], ndim),
                        align_batch(inputs[1], batched[1], ndim), p)};
  }

  double p;
};

const Builder cdist_builder("cdist", [](const Ingredients& in) -> Arrays {
  return {cdist(in.input(0), in.input(1), in.real(0))};
});

Array by_differences(const Array& a, const Array& b, double p) {
  return compose(primitive<Distances>(p), {a, b}, [&](const Inputs& in) {
    return over_differences(in[0], in[1], [&](const Array& differences, const auto& /*rows_of*/) {
      return vector_norm(differences, p, -1);
    });
  });
}

Array by_products(const Array& a, const Array& b) {
  const Array columns = transposed(b);
  const Array squares =
      sum(square(a), -1, true) + sum(square(columns), -2, true) - 2 * matmul(a, columns);
  return root(maximum(squares, 0), 2);
}

}  // namespace

Array cdist_gradient(const Array& gradient, const Array& a, const Array& b, const Array& distances,
                     double p) {
  return over_differences(a, b, [&](const Array& differences, const auto& rows_of) {
    const Array slopes = norm_slope(differences, as_column(rows_of(distances)), p);
    return sum(as_column(rows_of(gradient)) * slopes, -2);
  });
}

Array cdist(const Array& a, const Array& b, double p, bool by_matmul, Stream s) {
  const char* op = "cdist";
  require(a.ndim() >= 2 && b.ndim() >= 2 && a.shape(-1) == b.shape(-1), op,
          "both inputs must be matrices with as many columns, got shapes {} and {}", a.shape(),
          b.shape());
  require(p >= 0, op, "p must not be negative, got {}", p);
  require(p == 2 || !by_matmul, op, "only p = 2 can be computed by a matmul, got {}", p);
  const Dtype dtype = to_inexact(promote_types(a.dtype(), b.dtype()));
  require(!is_complex(dtype), op, "the inputs must be real, got {} and {}", a.dtype(), b.dtype());
  const StreamScope scope(s);
  const Array x = astype(a, lane_dtype(dtype));
  const Array y = astype(b, lane_dtype(dtype));
  return astype(by_matmul ? by_products(x, y) : by_differences(x, y, p), dtype);
}

Array pdist(const Array& a, double p, Stream s) {
  const StreamScope scope(s);
  const Array all = cdist(a, a, p);
  const Index count = a.shape(-2);
  // Row `i` has `count - 1 - i` pairs, and leaves out its first `i + 1` distances.
  const Array rows = positions(count, 0, 1);
  const Array pairs = positions(count * (count - 1) / 2, 0, 1);
  const Array row_of_pair = searchsorted(cumsum(count - 1 - rows), pairs, "right");
  return take(flatten(all, -2), pairs + take(cumsum(rows + 1), row_of_pair), -1);
}

}  // namespace treadle::linalg
