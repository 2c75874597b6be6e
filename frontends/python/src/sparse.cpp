#include "treadle/ops/sparse.h"

#include "bindings.h"

namespace treadle::python {

void bind_sparse(nb::module_& core) {
  const auto none = nb::none();
  def_op(
      core, "segment_reduce", segment_reduce,
      "For each of `num_segments` segments, the 'sum', 'mean' or 'max' of the entries of `data`, "
      "along its first axis, whose `segment_ids` name it. An empty segment gives zeros.",
      "data"_a, "segment_ids"_a, "num_segments"_a, "mode"_a = "sum");
  def_op(core, "segment_argmax", segment_argmax,
         "The int64 position in `data` of the first maximum of each segment, as in "
         "`segment_reduce`. An empty segment gives len(data).",
         "data"_a, "segment_ids"_a, "num_segments"_a);
  def_op(
      core, "segment_ids",
      [](const Array& bounds, Index length, Stream s) {
        return segment_ids(evaluated(bounds), length, s);
      },
      "The int64 segment of each of `length` entries, where segment i goes from indptr[i] up to "
      "indptr[i + 1], as the rows of a CSR matrix do. It evaluates `indptr`.",
      "indptr"_a, "length"_a);
  def_op(
      core, "embedding_bag",
      [](const Array& indices, const Array& weight, const OptionalArray& offsets,
         std::string_view mode, const OptionalArray& sample_weights, Stream s) {
        return embedding_bag(indices, weight, offsets ? evaluated(*offsets) : offsets, mode,
                             sample_weights, s);
      },
      "For each bag, the 'sum', 'mean' or 'max' of the rows of `weight` that `indices` name, "
      "each times its entry of `per_sample_weights`. A bag is a row of a matrix of indices, or "
      "begins at one of `offsets`, which are evaluated, in a vector of them.",
      "indices"_a, "weight"_a, "offsets"_a = none, "mode"_a = "mean",
      "per_sample_weights"_a = none);
  def_op(
      core, "sparse_matmul", sparse_matmul,
      "The product with `dense` of the matrix of `num_rows` rows that has `values` at `rows` and "
      "`columns`. Values at one place add up.",
      "values"_a, "rows"_a, "columns"_a, "num_rows"_a, "dense"_a);
}

}  // namespace treadle::python
