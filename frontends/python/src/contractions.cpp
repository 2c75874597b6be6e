// Sums of products beyond `matmul`.

#include "bindings.h"
#include "treadle/ops/matmul.h"

namespace treadle::python {
namespace {

Arrays operands_of(const char* op, const nb::args& operands) {
  Arrays arrays;
  for (const nb::handle operand : operands) {
    const Array* array = as_array(operand);
    if (array == nullptr) {
      throw nb::type_error(("[" + std::string(op) + "] the operands must be arrays, got " +
                            nb::inst_name(operand).c_str())
                               .c_str());
    }
    arrays.push_back(*array);
  }
  return arrays;
}

auto path_of(std::string_view subscripts, const nb::args& operands) {
  const EinsumPath path = einsum_path(subscripts, operands_of("einsum_path", operands));
  std::vector<Shape> steps;
  for (const std::vector<int>& step : path.steps) steps.emplace_back(step.begin(), step.end());
  return std::pair(steps, path.summary);
}

}  // namespace

void bind_contractions(nb::module_& m) {
  const auto none = nb::none();
  def_op(
      m, "einsum",
      [](std::string_view subscripts, const nb::args& operands, Stream s) {
        return einsum(subscripts, operands_of("einsum", operands), s);
      },
      Docstring(
          "Multiplies arrays whose axes are matched by letter, and sums over some of the letters.")
          .arg("subscripts",
               "The letters of each operand and of the result, as in 'ij,jk->ik'. Without '->', "
               "the result has those that occur once. '...' stands for other axes.")
          .arg("*operands", "The arrays.")
          .returns("The sum over the letters that the result lacks.")
          .example("mx.einsum('bij,bj->bi', mx.ones((5, 2, 3)), mx.ones((5, 3))).shape", "(5, 2)"),
      "subscripts"_a, "operands"_a);
  m.def("einsum_path", path_of, "subscripts"_a, "operands"_a,
        Docstring("Plans an `einsum`, and computes nothing.")
            .arg("subscripts", "As for `einsum`.")
            .arg("*operands", "The arrays.")
            .returns("The steps, and a summary of their cost. Each step removes the operands at "
                     "its positions and appends their product.")
            .c_str());
  def_op(
      m, "tensordot",
      [](const Array& a, const Array& b, int axes, Stream s) { return tensordot(a, b, axes, s); },
      Docstring("Sums products over the last axes of `a` and the first of `b`.")
          .arg("a", "The first operand.")
          .arg("b", "The second.")
          .arg("axes", "The number of those axes.")
          .returns("An array with the other axes of `a`, and then those of `b`."),
      "a"_a, "b"_a, "axes"_a = 2);
  def_op(
      m, "tensordot",
      [](const Array& a, const Array& b, const std::vector<Axes>& axes, Stream s) {
        if (axes.size() != 2) {
          throw nb::value_error(("[tensordot] there must be one list of axes for each input, got " +
                                 std::to_string(axes.size()))
                                    .c_str());
        }
        return tensordot(a, b, axes[0], axes[1], s);
      },
      Docstring("Sums products over pairs of axes.")
          .arg("a", "The first operand.")
          .arg("b", "The second.")
          .arg("axes", "A list of axes of `a`, and a list of their partners in `b`.")
          .returns("An array with the other axes of `a`, and then those of `b`.")
          .example("mx.tensordot(mx.ones((3, 4)), mx.ones((5, 3)), [[0], [1]]).shape", "(4, 5)"),
      "a"_a, "b"_a, "axes"_a);
  def_op(m, "vecdot", vecdot,
         Docstring("The sum of `conj(a) * b` along an axis.")
             .arg("a", "The first vectors.")
             .arg("b", "The second. The other axes broadcast.")
             .arg("axis", "The axis of each that they lie along.")
             .returns("An array without that axis."),
         "a"_a, "b"_a, "axis"_a = -1);
  def_op(
      m, "kron", kron,
      Docstring("The Kronecker product: a copy of `b` for each element of `a`, times that element.")
          .arg("a", "The scales of the blocks.")
          .arg("b", "The block.")
          .returns("An array whose lengths are the products of theirs.")
          .example("mx.kron(mx.array([1, 10]), mx.array([1, 2]))",
                   "array([1, 2, 10, 20], dtype=int32)"),
      "a"_a, "b"_a);
  def_op(m, "block_masked_mm", block_masked_mm,
         Docstring("`a @ b`, with each square block scaled by an entry of a mask.\n\nA block whose "
                   "entry is false or zero is skipped, whatever it holds.")
             .arg("a", "The left matrices.")
             .arg("b", "The right ones.")
             .arg("block_size", "32 or 64.")
             .arg("mask_out", "An entry for each block of the result.")
             .arg("mask_lhs", "One for each block of `a`.")
             .arg("mask_rhs", "One for each block of `b`.")
             .returns("An array of the shape of `a @ b`."),
         "a"_a, "b"_a, "block_size"_a = 64, "mask_out"_a = none, "mask_lhs"_a = none,
         "mask_rhs"_a = none);
  def_op(m, "segmented_mm", segmented_mm,
         Docstring("`a[:, start:stop] @ b[start:stop]` for many ranges.")
             .arg("a", "An (m, k) matrix.")
             .arg("b", "A (k, n) matrix.")
             .arg("segments", "The pairs (start, stop), of shape (..., 2).")
             .returns("An array of shape (..., m, n)."),
         "a"_a, "b"_a, "segments"_a);
  def_op(m, "hadamard_transform", hadamard_transform,
         Docstring("Multiplies the last axis by a Hadamard matrix.")
             .arg("a", "Its last length is a power of two times 1, 12, 20 or 28.")
             .arg("scale", "The scale of the matrix; by default that which keeps the norm.")
             .returns("A floating array of the same shape.")
             .example("mx.hadamard_transform(mx.array([3.0, 1.0]), scale=1)",
                      "array([4, 2], dtype=float32)"),
         "a"_a, "scale"_a = none);
}

}  // namespace treadle::python
