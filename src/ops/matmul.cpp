#include "ops/matmul.h"

#include <complex>

#include "ops/indexing.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

Array transposed(const Array& x) { return swapaxes(x, -1, -2); }
Array scaled(const Array& x, double gain) { return gain == 1 ? x : x * gain; }
Array as_matrices(const Array& x) { return x.ndim() == 2 ? expand_dims(x, 0) : flatten(x, 0, -3); }

// The factors as matrices of one dtype, with the shapes of their product.
struct Factors {
  Array a;
  Array b;
  Shape matrix_shape;
  Shape result_shape;  // Without the axes that vectors gained.
  Axes gained;

  Factors(const char* op, const Array& left, const Array& right, Dtype dtype, Stream s)
      : a(astype(left, dtype, s)), b(astype(right, dtype, s)) {
    require(a.ndim() > 0 && b.ndim() > 0, op,
            "the inputs must have at least one axis, got shapes {} and {}", a.shape(), b.shape());
    require(is_inexact(dtype), op, "the inputs must be floating or complex, got {} and {}",
            left.dtype(), right.dtype());
    if (left.ndim() == 1) a = expand_dims(a, 0, s);
    if (right.ndim() == 1) b = expand_dims(b, 1, s);
    require(a.shape(-1) == b.shape(-2), op,
            "the last axis of the first input must match the second-to-last of the second, got "
            "shapes {} and {}",
            left.shape(), right.shape());
    matrix_shape = {a.shape(-2), b.shape(-1)};
    left.ndim() > 1 ? result_shape.push_back(a.shape(-2)) : gained.push_back(-2);
    right.ndim() > 1 ? result_shape.push_back(b.shape(-1)) : gained.push_back(-1);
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

  Array without_gained_axes(const Array& product, Stream s) const {
    return gained.empty() ? product : squeeze(product, gained, s);
  }
};

template <class Product>
Array complex_product(const Array& a, const Array& b, Stream s, Product product) {
  const StreamScope scope(s);
  const Array re = product(real(a), real(b)) - product(imag(a), imag(b));
  const Array im = product(real(a), imag(b)) + product(imag(a), real(b));
  return re + im * std::complex<float>(0, 1);
}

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

Recipe Matmul::recipe(const Site& /*site*/) const {
  return has_addend ? Recipe{"addmm", {alpha, beta}} : Recipe{"matmul", {}};
}

OptionalArray Matmul::pull_back(const Site& site, const Array& cotangent, std::size_t input) const {
  const Array& a = site.inputs[0];
  const Array& b = site.inputs[1];
  if (input == 2) return scaled(cotangent, beta);
  if (input == 0) return scaled(matmul(cotangent, transposed(b)), alpha);
  if (b.ndim() > 2) return scaled(matmul(transposed(a), cotangent), alpha);
  // One product over all rows. It is formed transposed, since `b` is usually a transposed weight,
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
  const Array each = input == 0 ? gather_mm(cotangent, transposed(in[1]), {}, in[3])
                                : gather_mm(transposed(in[0]), cotangent, in[2], {});
  return sum_picked_matrices(in[input], in[2 + input], each);
}

OptionalArray GatherMatmul::push_forward(const Site& site, const Array& tangent,
                                         std::size_t input) const {
  return input > 1 ? std::nullopt : OptionalArray(site.with(input, tangent));
}

Work product_work(const Primitive& product, const Call& call, bool gathered) {
  Work work{2.0 * call.out().size * call.in().shape.back(), product.Primitive::work(call).bytes};
  if (!gathered) return work;
  const double picked = std::min(1.0, static_cast<double>(call.inputs.back().size()) /
                                          element_count(part(call.in(1).shape, 0, -2)));
  for (const Array& right : call.inputs.subspan(1, call.inputs.size() - 3))
    work.bytes -= (1 - picked) * right.nbytes();
  return work;
}

Array matrix_indices(const char* op, const Array& operand, const OptionalArray& given) {
  if (given) {
    require_indices(op, *given);
    return *given;
  }
  const Shape batch = part(operand.shape(), 0, -2);
  return reshape(positions(element_count(batch), 0, 1), batch);
}

Array sum_picked_matrices(const Array& operand, const Array& indices, const Array& gradients) {
  const Array picked = broadcast_to(indices, part(gradients.shape(), 0, -2));
  return reshape(
      scatter({"vjp", {0}}, zeros_like(as_matrices(operand)), {picked}, gradients, Update::add),
      operand.shape());
}

Array matmul(const Array& a, const Array& b, Stream s) {
  const Dtype dtype = promote_types(a.dtype(), b.dtype());
  Factors f("matmul", a, b, dtype, s);
  f.lead_with_own_axes("matmul");
  if (is_complex(dtype)) {
    return complex_product(astype(a, dtype, s), astype(b, dtype, s), s,
                           [](const Array& x, const Array& y) { return matmul(x, y); });
  }
  return f.without_gained_axes(
      make_array(f.matrix_shape, dtype, shared_primitive<Matmul>(), {f.a, f.b}, s), s);
}

Array addmm(const Array& c, const Array& a, const Array& b, double alpha, double beta, Stream s) {
  const Dtype dtype = promote_types(promote_types(a.dtype(), b.dtype()), c.dtype());
  Factors f("addmm", a, b, dtype, s);
  f.lead_with_own_axes("addmm");
  require(broadcasts_to(c.shape(), f.result_shape), "addmm",
          "c of shape {} cannot be broadcast to the product's shape {}", c.shape(), f.result_shape);
  if (is_complex(dtype))
    return add(multiply(matmul(astype(a, dtype, s), b, s), alpha, s), multiply(c, beta, s), s);
  Array addend = astype(c, dtype, s);
  if (!(f.result_shape == f.matrix_shape))
    addend = reshape(broadcast_to(addend, f.result_shape, s), f.matrix_shape, s);
  return f.without_gained_axes(
      make_array(f.matrix_shape, dtype, primitive<Matmul>(alpha, beta), {f.a, f.b, addend}, s), s);
}

Array gather_mm(const Array& a, const Array& b, const OptionalArray& lhs_indices,
                const OptionalArray& rhs_indices, Stream s) {
  const char* op = "gather_mm";
  const StreamScope scope(s);
  const Dtype dtype = promote_types(a.dtype(), b.dtype());
  Factors f(op, a, b, dtype, s);
  const Array lhs = matrix_indices(op, f.a, lhs_indices);
  const Array rhs = matrix_indices(op, f.b, rhs_indices);
  f.lead_with(op, lhs.shape(), rhs.shape());
  const auto product = [&](const Array& x, const Array& y) {
    return make_array(f.matrix_shape, x.dtype(), shared_primitive<GatherMatmul>(), {x, y, lhs, rhs},
                      {});
  };
  return f.without_gained_axes(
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
  const Array products = is_inexact(dtype)
                             ? matmul(rows(a), transposed(rows(b)))
                             : astype(sum(expand_dims(rows(a), 1) * rows(b), -1), dtype);
  return reshape(products, join(part(a.shape(), 0, -1), part(b.shape(), 0, -1)));
}

}  // namespace treadle
