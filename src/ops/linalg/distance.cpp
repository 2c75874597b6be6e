// Distances between the rows of matrices.

#include "ops/linalg/distance.h"

#include <cmath>

#include "graph/trace.h"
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

// Inputs: `a`, `b` and their distances.
struct ComposedDistances final : Composed {
  explicit ComposedDistances(double p) : rules(p) {}
  const char* name() const override { return rules.name(); }
  Recipe recipe(const Site& site) const override { return rules.recipe(site); }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override {
    return input > 1 ? std::nullopt : rules.pull_back(site, cotangent, input);
  }
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override {
    return input > 1 ? std::nullopt : rules.push_forward(site, tangent, input);
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return rules.vmap(site, inputs, batched);
  }

  Distances rules;
};

const Builder cdist_builder("cdist", [](const Ingredients& in) -> Arrays {
  return {cdist(in.input(0), in.input(1), in.real(0))};
});

Array by_differences(const Array& a, const Array& b, double p) {
  // The kernel has the points of `b` in its lanes.
  constexpr Index fewest_points = 4;
  const bool has_kernel = (p == 1 || p == 2 || std::isinf(p)) && a.size() > 0 && b.size() > 0 &&
                          std::max(a.shape(-2), b.shape(-2)) >= fewest_points &&
                          Stream().resolved().device().type == DeviceType::cpu;
  if (has_kernel && b.shape(-2) < fewest_points) return transposed(by_differences(b, a, p));
  if (has_kernel) {
    const Shape batch = broadcast_shapes("cdist", part(a.shape(), 0, -2), part(b.shape(), 0, -2));
    const Shape shape = join(batch, {a.shape(-2), b.shape(-2)});
    checked_count("cdist", shape);
    return make_array(shape, a.dtype(), primitive<Distances>(p), {a, b}, {});
  }
  return compose(primitive<ComposedDistances>(p), {a, b}, [&](const Inputs& in) {
    return over_differences(in[0], in[1], [&](const Array& differences, const auto& /*rows_of*/) {
      return vector_norm(differences, p, -1);
    });
  });
}

Array by_products(const Array& a, const Array& b) {
  const Array columns = transposed(b);
  const Array squares = maximum(
      matmul(-2 * a, columns) + sum(square(columns), -2, true) + sum(square(a), -1, true), 0);
  return Trace::rules_will_apply() ? root(squares, 2) : sqrt(squares);
}

}  // namespace

OptionalArray Distances::pull_back(const Site& site, const Array& cotangent,
                                   std::size_t input) const {
  const Inputs& in = site.inputs;
  if (input == 0) return cdist_gradient(cotangent, in[0], in[1], site.output, p);
  return cdist_gradient(transposed(cotangent), in[1], in[0], transposed(site.output), p);
}

OptionalArray Distances::push_forward(const Site& site, const Array& tangent,
                                      std::size_t input) const {
  const auto change = [&](const Array& differences, const auto& rows_of) {
    const Array moves = input == 0 ? as_row(rows_of(tangent)) : -expand_dims(tangent, -3);
    return sum(moves * norm_slope(differences, as_column(rows_of(site.output)), p), -1);
  };
  return over_differences(site.inputs[0], site.inputs[1], change);
}

std::optional<Arrays> Distances::vmap(const Site& site, const Inputs& inputs,
                                      const Flags& batched) const {
  const int ndim = site.output.ndim();
  return Arrays{
      cdist(align_batch(inputs[0], batched[0], ndim), align_batch(inputs[1], batched[1], ndim), p)};
}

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
