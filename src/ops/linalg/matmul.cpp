#include "ops/linalg/matmul.h"

#include <complex>

#include "graph/trace.h"
#include "ops/shape/clamping.h"
#include "ops/shape/indexing.h"
#include "ops/shape/known_indices.h"
#include "treadle/ops/matmul.h"
#include "treadle/ops/reduce.h"
#include "treadle/ops/sort.h"

namespace treadle {
namespace {

Array transposed(const Array& x) { return swapaxes(x, -1, -2); }
Array scaled(const Array& x, double scale) { return scale == 1 ? x : x * scale; }
Array as_matrices(const Array& x) { return x.ndim() == 2 ? expand_dims(x, 0) : flatten(x, 0, -3); }

void require_inexact(const char* op, Dtype dtype, const Array& a, const Array& b) {
  require(is_inexact(dtype), op, "the inputs must be floating or complex, got {} and {}", a.dtype(),
          b.dtype());
}

// The operands as matrices of one dtype, with the shapes of their matmul.
struct Operands {
  Array a;
  Array b;
  Shape matrix_shape;
  Shape result_shape;  // Without the axes that were added to vectors.
  Axes added_axes;

  Operands(const char* op, const Array& left, const Array& right, Dtype dtype, Stream s)
      : a(astype(left, dtype, s)), b(astype(right, dtype, s)) {
    require(a.ndim() > 0 && b.ndim() > 0, op,
            "the inputs must have at least one axis, got shapes {} and {}", a.shape(), b.shape());
    if (left.ndim() == 1) a = expand_dims(a, 0, s);
    if (right.ndim() == 1) b = expand_dims(b, 1, s);
    require(a.shape(-1) == b.shape(-2), op,
            "the last axis of the first input must match the second-to-last of the second, got "
            "shapes {} and {}",
            left.shape(), right.shape());
    matrix_shape = {a.shape(-2), b.shape(-1)};
    left.ndim() > 1 ? result_shape.push_back(a.shape(-2)) : added_axes.push_back(-2);
    right.ndim() > 1 ? result_shape.push_back(b.shape(-1)) : added_axes.push_back(-1);
  }

  void lead_with(const char* op, const Shape& a_batch, const Shape& b_batch) {
    const Shape batch = broadcast_shapes(op, a_batch, b_batch);
    matrix_shape = join(batch, matrix_shape);
    result_shape = join(batch, result_shape);
    checked_count(op, matrix_shape);
  }
  void lead_with_own_axes(const char* op) {
    for (int axis = -3; -axis <= std::min(a.ndim(), b.ndim()); --axis) {
      require(a.shape(axis) == b.shape(axis) || a.shape(axis) == 1 || b.shape(axis) == 1, op,
              "the leading axes must broadcast, got shapes {} and {}", a.shape(), b.shape());
    }
    lead_with(op, part(a.shape(), 0, -2), part(b.shape(), 0, -2));
  }

  Array without_added_axes(const Array& product, Stream s) const {
    return added_axes.empty() ? product : squeeze(product, added_axes, s);
  }
};

template <class Product>
Array complex_product(const Array& a, const Array& b, Stream s, Product product) {
  const StreamScope scope(s);
  const Array re = product(real(a), real(b)) - product(imag(a), imag(b));
  const Array im = product(real(a), imag(b)) + product(imag(a), real(b));
  return re + im * std::complex<float>(0, 1);
}

// `a @ b`, where `b` has one column. It is formed transposed, since kernels stream the right
// operand. All vectors that meet one matrix are the rows of one matmul.
Array matrices_times_vectors(const Array& a, const Array& b, const Shape& batch) {
  const int rank = static_cast<int>(batch.size());
  const auto own_batch = [&](const Array& x) {
    return join(Shape(rank + 2 - x.ndim(), 1), part(x.shape(), 0, -2));
  };
  const Shape a_batch = own_batch(a);
  Shape b_batch = own_batch(b);
  Axes shared;
  for (int axis = 0; axis < rank; ++axis) {
    if (a_batch[axis] == 1) shared.push_back(axis);
  }
  Axes order = other_axes(shared, rank);
  order.append(shared.begin(), shared.end());
  order.push_back(rank);
  const Array vectors = transpose(reshape(b, join(b_batch, {a.shape(-1)})), order);
  const Index rows = element_count(permuted(batch, shared));
  Shape product_batch = batch;
  for (const int axis : shared) b_batch[axis] = product_batch[axis] = 1;
  const Array product =
      make_array(join(product_batch, {rows, a.shape(-2)}), a.dtype(), shared_primitive<Matmul>(),
                 {reshape(vectors, join(b_batch, {rows, a.shape(-1)})), transposed(a)}, {});
  const Shape shape = join(batch, {a.shape(-2)});
  return expand_dims(
      transpose(reshape(product, permuted(shape, order)), inverse_permutation(order)), -1);
}

// Whether `x @ y` is larger than the two, matrix for matrix. A sum of many such
// matmuls is then better formed as one deep matmul.
bool outgrows_operands(const Array& x, const Array& y) {
  return x.shape(-2) * y.shape(-1) > x.shape(-1) * (x.shape(-2) + y.shape(-1));
}

// `x @ y`, to be summed over the leading axes along which `target` broadcasts to it.
Array matmul_for(const Shape& target, const Array& x, const Array& y) {
  const Shape batch = broadcast_shapes(part(x.shape(), 0, -2), part(y.shape(), 0, -2));
  const int rank = static_cast<int>(batch.size());
  const int missing = rank + 2 - static_cast<int>(target.size());
  Axes summed;
  Shape kept_shape = batch;
  for (int axis = 0; axis < rank; ++axis) {
    if (batch[axis] == 1 || (axis >= missing && target[axis - missing] != 1)) continue;
    summed.push_back(axis);
    kept_shape[axis] = 1;
  }
  if (summed.empty() || !outgrows_operands(x, y)) return matmul(x, y);
  Axes order = other_axes(summed, rank);
  order.append(summed.begin(), summed.end());
  order.push_back(rank);
  order.push_back(rank + 1);
  const Index depth = element_count(permuted(batch, summed)) * y.shape(-2);
  const auto stacked = [&](const Array& m) {
    const Array all = broadcast_to(m, join(batch, part(m.shape(), m.ndim() - 2)));
    return reshape(transpose(all, order), join(kept_shape, {depth, m.shape(-1)}));
  };
  return matmul(transposed(stacked(transposed(x))), stacked(y));
}

// Matrices, and which of them each matmul takes.
struct Picked {
  Array matrices;
  Array indices;
};

// For each matrix of `target`, the sum of the matmuls of `x` and `y` for which it is picked.
Array sum_of_products(const Picked& target, const Picked& x, const Picked& y, const Shape& batch) {
  const Index count = element_count(part(target.matrices.shape(), 0, -2));
  if (!outgrows_operands(x.matrices, y.matrices) || element_count(batch) <= count) {
    return sum_picked_matrices(target.matrices, target.indices,
                               gather_mm(x.matrices, y.matrices, x.indices, y.indices));
  }
  const auto listed = [&](const Array& indices) { return flatten(broadcast_to(indices, batch)); };
  const Array numbers = positions(count, 0, 1);
  const Array owners = take(numbers, listed(target.indices), 0);  // None is negative.
  const Array order = argsort(owners);
  const auto stacked = [&](const Array& matrices, const Array& indices) {
    return flatten(take(as_matrices(matrices), take(listed(indices), order, 0), 0), 0, 1);
  };
  const Array bounds = searchsorted(take(owners, order, 0), stack({numbers, numbers + 1}, 1));
  const Array sums = segmented_mm(transposed(stacked(transposed(x.matrices), x.indices)),
                                  stacked(y.matrices, y.indices),
                                  astype(bounds, Dtype::int64) * y.matrices.shape(-2));
  return reshape(sums, target.matrices.shape());
}

const Builder integer_builder("integer_matmul", [](const Ingredients& in) -> Arrays {
  return {any_matmul(in.input(0), in.input(1))};
});
const Builder matmul_builder("matmul", [](const Ingredients& in) -> Arrays {
  return {matmul(in.input(0), in.input(1))};
});
const Builder addmm_builder("addmm", [](const Ingredients& in) -> Arrays {
  return {addmm(in.input(2), in.input(0), in.input(1), in.real(0), in.real(1))};
});
const Builder gather_mm_builder("gather_mm", [](const Ingredients& in) -> Arrays {
  return {gather_mm(in.input(0), in.input(1), in.input(2), in.input(3))};
});

}  // namespace

Recipe Matmul::recipe(const Site& site) const {
  if (!is_inexact(site.output.dtype())) return {"integer_matmul", {}};
  return has_addend ? Recipe{"addmm", {alpha, beta}} : Recipe{"matmul", {}};
}

OptionalArray Matmul::pull_back(const Site& site, const Array& cotangent, std::size_t input) const {
  const Array& a = site.inputs[0];
  const Array& b = site.inputs[1];
  if (input == 2) return scaled(cotangent, beta);
  if (input == 0) return scaled(matmul_for(a.shape(), cotangent, transposed(b)), alpha);
  if (b.ndim() > 2) return scaled(matmul_for(b.shape(), transposed(a), cotangent), alpha);
  // One matmul over all rows. It is formed transposed, since `b` is usually a transposed weight,
  // whose gradient then comes out row-major.
  return transposed(
      scaled(matmul(transposed(flatten(cotangent, 0, -2)), flatten(a, 0, -2)), alpha));
}

OptionalArray Matmul::push_forward(const Site& site, const Array& tangent,
                                   std::size_t input) const {
  if (input == 2) return scaled(tangent, beta);
  return scaled(input == 0 ? matmul(tangent, site.inputs[1]) : matmul(site.inputs[0], tangent),
                alpha);
}

std::optional<Arrays> Matmul::vmap(const Site& site, const Inputs& inputs,
                                   const Flags& batched) const {
  const Index size = batch_size(inputs, batched);
  Inputs aligned;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    aligned.push_back(align_batch(inputs[i], batched[i], site.output.ndim()));
  if (!batched[0] && !batched[1])
    aligned[0] = align_batch(with_batch(inputs[0], false, size), true, site.output.ndim());
  return reapply_batched(site, std::move(aligned), size);
}

OptionalArray GatherMatmul::pull_back(const Site& site, const Array& cotangent,
                                      std::size_t input) const {
  const Inputs& in = site.inputs;
  require(input < 2, "gather_mm", "indices have no gradient; wrap them in stop_gradient");
  const Picked each{cotangent, matrix_indices("gather_mm", cotangent, {})};
  const Shape& batch = each.indices.shape();
  return input == 0 ? sum_of_products({in[0], in[2]}, each, {transposed(in[1]), in[3]}, batch)
                    : sum_of_products({in[1], in[3]}, {transposed(in[0]), in[2]}, each, batch);
}

void check_picked_matrices(const char* op, const Inputs& inputs) {
  const Array& lhs = inputs[inputs.size() - 2];
  const Array& rhs = inputs.back();
  if (lhs.size() == 0 || rhs.size() == 0) return;
  check_known_indices(op, lhs, 0, element_count(part(inputs[0].shape(), 0, -2)));
  check_known_indices(op, rhs, 0, element_count(part(inputs[1].shape(), 0, -2)));
}

OptionalArray GatherMatmul::push_forward(const Site& site, const Array& tangent,
                                         std::size_t input) const {
  return input > 1 ? std::nullopt : OptionalArray(site.with(input, tangent));
}

Work matmul_work(const Primitive& op, const Call& call, bool gathered) {
  Work work{2.0 * call.out().size * call.in().shape.back(), op.Primitive::work(call).bytes};
  if (!gathered) return work;
  const double picked = std::min(1.0, static_cast<double>(call.inputs.back().size()) /
                                          element_count(part(call.in(1).shape, 0, -2)));
  for (const Array& right : call.inputs.subspan(1, call.inputs.size() - 3))
    work.bytes -= (1 - picked) * right.nbytes();
  return work;
}

Array matrix_indices(const char* op, const Array& operand, const OptionalArray& given) {
  const Shape batch = part(operand.shape(), 0, -2);
  if (given) {
    require_indices(op, *given);
    return indices_to_read(*given, element_count(batch));
  }
  return reshape(positions(element_count(batch), 0, 1), batch);
}

Array sum_picked_matrices(const Array& operand, const Array& indices, const Array& gradients) {
  const Array picked = broadcast_to(indices, part(gradients.shape(), 0, -2));
  return reshape(
      scatter({"vjp", {0}}, zeros_like(as_matrices(operand)), {picked}, gradients, Update::add),
      operand.shape());
}

Array matmul(const Array& a, const Array& b, Stream s) {
  require_inexact("matmul", promote_types(a.dtype(), b.dtype()), a, b);
  return any_matmul(a, b, s);
}

Array any_matmul(const Array& a, const Array& b, Stream s) {
  const Dtype common = promote_types(a.dtype(), b.dtype());
  const Dtype dtype = is_inexact(common) ? common : lane_dtype(common);
  Operands f("matmul", a, b, dtype, s);
  f.lead_with_own_axes("matmul");
  if (is_complex(dtype)) {
    return complex_product(astype(a, dtype, s), astype(b, dtype, s), s,
                           [](const Array& x, const Array& y) { return matmul(x, y); });
  }
  const StreamScope scope(s);
  const bool may_use_lengths = is_floating(dtype) && !Trace::is_shapeless();
  // An outer product is elementwise, and so fuses with what reads it. Sums start from +0.
  if (may_use_lengths && f.a.shape(-1) == 1)
    return f.without_added_axes(astype(widened(f.a) * widened(f.b) + 0.0, dtype), s);
  if (may_use_lengths && f.b.shape(-1) == 1 && f.a.shape(-2) > 1)
    return f.without_added_axes(matrices_times_vectors(f.a, f.b, part(f.matrix_shape, 0, -2)), s);
  return f.without_added_axes(
      make_array(f.matrix_shape, dtype, shared_primitive<Matmul>(), {f.a, f.b}, s), s);
}

Array addmm(const Array& c, const Array& a, const Array& b, double alpha, double beta, Stream s) {
  const Dtype dtype = promote_types(promote_types(a.dtype(), b.dtype()), c.dtype());
  require_inexact("addmm", dtype, a, b);
  Operands f("addmm", a, b, dtype, s);
  f.lead_with_own_axes("addmm");
  require(broadcasts_to(c.shape(), f.result_shape), "addmm",
          "c of shape {} cannot be broadcast to the matmul's shape {}", c.shape(), f.result_shape);
  if (is_complex(dtype))
    return add(multiply(matmul(astype(a, dtype, s), b, s), alpha, s), multiply(c, beta, s), s);
  Array addend = astype(c, dtype, s);
  if (!(f.result_shape == f.matrix_shape))
    addend = reshape(broadcast_to(addend, f.result_shape, s), f.matrix_shape, s);
  return f.without_added_axes(
      make_array(f.matrix_shape, dtype, primitive<Matmul>(alpha, beta), {f.a, f.b, addend}, s), s);
}

Array gather_mm(const Array& a, const Array& b, const OptionalArray& lhs_indices,
                const OptionalArray& rhs_indices, Stream s) {
  const char* op = "gather_mm";
  const StreamScope scope(s);
  const Dtype dtype = promote_types(a.dtype(), b.dtype());
  require_inexact(op, dtype, a, b);
  Operands f(op, a, b, dtype, s);
  const Array lhs = matrix_indices(op, f.a, lhs_indices);
  const Array rhs = matrix_indices(op, f.b, rhs_indices);
  f.lead_with(op, lhs.shape(), rhs.shape());
  const auto product = [&](const Array& x, const Array& y) {
    return make_array(f.matrix_shape, x.dtype(), shared_primitive<GatherMatmul>(), {x, y, lhs, rhs},
                      {});
  };
  return f.without_added_axes(
      is_complex(dtype) ? complex_product(f.a, f.b, s, product) : product(f.a, f.b), s);
}

Array outer(const Array& a, const Array& b, Stream s) {
  return multiply(reshape(a, {a.size(), 1}, s), flatten(b, 0, -1, s), s);
}

Array inner(const Array& a, const Array& b, Stream s) {
  const StreamScope scope(s);
  if (a.ndim() == 0 || b.ndim() == 0) return a * b;
  require(a.shape(-1) == b.shape(-1), "inner", "the last axes must match, got shapes {} and {}",
          a.shape(), b.shape());
  const auto rows = [](const Array& x) {
    return reshape(x, {element_count(part(x.shape(), 0, -1)), x.shape(-1)});
  };
  const Dtype dtype = promote_types(a.dtype(), b.dtype());
  const Array products = astype(any_matmul(rows(a), transposed(rows(b))), dtype);
  return reshape(products, join(part(a.shape(), 0, -1), part(b.shape(), 0, -1)));
}

}  // namespace treadle
