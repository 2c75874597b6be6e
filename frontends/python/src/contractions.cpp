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
      "Multiplies the operands, with axes matched by letter, and sums over the letters that the "
      "output lacks, as in 'ij,jk->ik'.",
      "subscripts"_a, "operands"_a);
  m.def(
      "einsum_path", path_of, "subscripts"_a, "operands"_a,
      "The steps that `einsum` takes, and a summary of their cost. Each step removes the operands "
      "at its positions and appends their product.");
  def_op(
      m, "tensordot",
      [](const Array& a, const Array& b, int axes, Stream s) { return tensordot(a, b, axes, s); },
      "Sums products over the last `axes` axes of `a` and the first of `b`.", "a"_a, "b"_a,
      "axes"_a = 2);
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
      "Sums products over the axes `axes[0]` of `a`, paired with `axes[1]` of `b`.", "a"_a, "b"_a,
      "axes"_a);
  def_op(m, "vecdot", vecdot, "Sums conj(a) * b along `axis`. The other axes broadcast.", "a"_a,
         "b"_a, "axis"_a = -1);
  def_op(m, "kron", kron, "A copy of `b` for each element of `a`, times that element.", "a"_a,
         "b"_a);
  def_op(m, "block_masked_mm", block_masked_mm,
         "a @ b, with each square block of the result, of `a` and of `b` scaled by an entry of its "
         "mask. Blocks whose entry is false or zero are skipped. `block_size` is 32 or 64.",
         "a"_a, "b"_a, "block_size"_a = 64, "mask_out"_a = none, "mask_lhs"_a = none,
         "mask_rhs"_a = none);
  def_op(m, "segmented_mm", segmented_mm,
         "a[:, start:stop] @ b[start:stop] for each pair along the last axis of `segments`.", "a"_a,
         "b"_a, "segments"_a);
  def_op(
      m, "hadamard_transform", hadamard_transform,
      "Multiplies the last axis by `scale` times a Hadamard matrix. Its length is a power of two "
      "times 1, 12, 20 or 28. The default scale keeps the norm.",
      "a"_a, "scale"_a = none);
}

}  // namespace treadle::python
