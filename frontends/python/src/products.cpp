// Matrix products, dense and quantized.

#include "bindings.h"
#include "treadle/ops/matmul.h"
#include "treadle/ops/quantized.h"

namespace treadle::python {
namespace {

using OptionalInt = std::optional<int>;

Quantization format_of(OptionalInt group_size, OptionalInt bits, std::string_view mode) {
  const Quantization defaults;
  return {group_size.value_or(defaults.group_size), bits.value_or(defaults.bits),
          std::string(mode)};
}

void bind_dense(nb::module_& m) {
  const auto none = nb::none();
  def_op(m, "matmul", matmul, "The matrix product. Leading axes broadcast.", "a"_a, "b"_a);
  def_op(m, "addmm", addmm, "alpha * (a @ b) + beta * c.", "c"_a, "a"_a, "b"_a, "alpha"_a = 1.0,
         "beta"_a = 1.0);
  def_op(
      m, "gather_mm",
      [](const Array& a, const Array& b, const OptionalArray& lhs, const OptionalArray& rhs,
         bool /*sorted*/, Stream s) { return gather_mm(a, b, lhs, rhs, s); },
      "Multiplies the matrices that the indices pick. Sorted indices are faster, and need not be "
      "declared.",
      "a"_a, "b"_a, "lhs_indices"_a = none, "rhs_indices"_a = none, "sorted_indices"_a = false);
  def_op(m, "outer", outer, "Every product of an element of `a` and one of `b`, as a matrix.",
         "a"_a, "b"_a);
  def_op(m, "inner", inner, "Sums products over the last axes.", "a"_a, "b"_a);
}

void bind_quantized(nb::module_& m) {
  const auto none = nb::none();
  def_op(
      m, "quantize",
      [](const Array& w, OptionalInt group_size, OptionalInt bits, std::string_view mode,
         Stream s) {
        const QuantizedArray q = quantize(w, format_of(group_size, bits, mode), s);
        return q.biases ? Arrays{q.codes, q.scales, *q.biases} : Arrays{q.codes, q.scales};
      },
      "Packs each group of the last axis into codes, a scale and a bias. By default, 64 values of "
      "4 bits.",
      "w"_a, "group_size"_a = none, "bits"_a = none, "mode"_a = "affine");
  def_op(
      m, "dequantize",
      [](const Array& w, const Array& scales, const OptionalArray& biases, OptionalInt group_size,
         OptionalInt bits, std::string_view mode, std::optional<Dtype> dtype, Stream s) {
        return dequantize({w, scales, biases}, format_of(group_size, bits, mode), dtype, s);
      },
      "The values that a quantized array stands for.", "w"_a, "scales"_a, "biases"_a = none,
      "group_size"_a = none, "bits"_a = none, "mode"_a = "affine", "dtype"_a = none);
  def_op(
      m, "quantized_matmul",
      [](const Array& x, const Array& w, const Array& scales, const OptionalArray& biases,
         bool transpose, OptionalInt group_size, OptionalInt bits, std::string_view mode,
         Stream s) {
        return quantized_matmul(x, {w, scales, biases}, transpose,
                                format_of(group_size, bits, mode), s);
      },
      "x @ w.T for a quantized `w`, or x @ w without `transpose`.", "x"_a, "w"_a, "scales"_a,
      "biases"_a = none, "transpose"_a = true, "group_size"_a = none, "bits"_a = none,
      "mode"_a = "affine");
  def_op(
      m, "gather_qmm",
      [](const Array& x, const Array& w, const Array& scales, const OptionalArray& biases,
         const OptionalArray& lhs, const OptionalArray& rhs, bool transpose, OptionalInt group_size,
         OptionalInt bits, std::string_view mode, bool /*sorted*/, Stream s) {
        return gather_qmm(x, {w, scales, biases}, lhs, rhs, transpose,
                          format_of(group_size, bits, mode), s);
      },
      "`quantized_matmul` on the matrices that the indices pick.", "x"_a, "w"_a, "scales"_a,
      "biases"_a = none, "lhs_indices"_a = none, "rhs_indices"_a = none, "transpose"_a = true,
      "group_size"_a = none, "bits"_a = none, "mode"_a = "affine", "sorted_indices"_a = false);
}

}  // namespace

void bind_products(nb::module_& core) {
  bind_dense(core);
  bind_quantized(core);
}

}  // namespace treadle::python
