#include "treadle/ops/sparse.h"

#include "bindings.h"

namespace treadle::python {

void bind_sparse(nb::module_& core) {
  const auto none = nb::none();
  def_op(core, "segment_reduce", segment_reduce,
         Docstring("Reduces the entries of each segment. An empty one gives zeros.")
             .arg("data", "The entries, along the first axis.")
             .arg("segment_ids", "The segment of each.")
             .arg("num_segments", "How many segments there are.")
             .arg("mode", "'sum', 'mean' or 'max'.")
             .returns("An entry for each segment.")
             .example("mx.segment_reduce(mx.array([1.0, 2.0, 4.0]), mx.array([0, 2, 0]), 3)",
                      "array([5, 0, 2], dtype=float32)"),
         "data"_a, "segment_ids"_a, "num_segments"_a, "mode"_a = "sum");
  def_op(core, "segment_argmax", segment_argmax,
         Docstring("Finds the first maximum of each segment.")
             .arg("data", "The entries, along the first axis.")
             .arg("segment_ids", "The segment of each.")
             .arg("num_segments", "How many segments there are.")
             .returns("Its int64 position in `data`, or `len(data)` for an empty segment."),
         "data"_a, "segment_ids"_a, "num_segments"_a);
  def_op(
      core, "segment_ids",
      [](const Array& bounds, Index length, Stream s) {
        return segment_ids(evaluated(bounds), length, s);
      },
      Docstring("Turns the bounds of segments, such as a CSR matrix's rows, into their numbers.")
          .arg("indptr",
               "Segment `i` goes from `indptr[i]` up to `indptr[i + 1]`. It is evaluated.")
          .arg("length", "The number of entries.")
          .returns("The int64 segment of each entry.")
          .example("mx.segment_ids(mx.array([0, 2, 3]), 3)", "array([0, 0, 1], dtype=int64)"),
      "indptr"_a, "length"_a);
  def_op(
      core, "embedding_bag",
      [](const Array& indices, const Array& weight, const OptionalArray& offsets,
         std::string_view mode, const OptionalArray& sample_weights, Stream s) {
        return embedding_bag(indices, weight, offsets ? evaluated(*offsets) : offsets, mode,
                             sample_weights, s);
      },
      Docstring("Reduces bags of rows of a table, without gathering them first.")
          .arg("indices",
               "The rows: a matrix with a bag in each row, or a vector that `offsets` cut up.")
          .arg("weight", "The table.")
          .arg("offsets", "Where each bag begins. They are evaluated.")
          .arg("mode", "'sum', 'mean' or 'max'.")
          .arg("per_sample_weights", "A weight for each index.")
          .returns("A row for each bag."),
      "indices"_a, "weight"_a, "offsets"_a = none, "mode"_a = "mean",
      "per_sample_weights"_a = none);
  def_op(core, "sparse_matmul", sparse_matmul,
         Docstring("Multiplies a sparse matrix by a dense one.")
             .arg("values", "The sparse one's elements. Those at one place add up.")
             .arg("rows", "The row of each.")
             .arg("columns", "The column of each.")
             .arg("num_rows", "The number of its rows.")
             .arg("dense", "The right operand.")
             .returns("The dense result."),
         "values"_a, "rows"_a, "columns"_a, "num_rows"_a, "dense"_a);
}

}  // namespace treadle::python
