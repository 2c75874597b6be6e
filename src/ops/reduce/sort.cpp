#include "ops/reduce/sort.h"

#include "ops/reduce/reduce.h"
#include "ops/shape/slicing.h"
#include "treadle/ops/sort.h"

namespace treadle {
namespace {

Array sort_rows(const Array& rows, Index kth, bool gives_positions) {
  return make_array(rows.shape(), gives_positions ? Dtype::uint32 : rows.dtype(),
                    primitive<Sort>(kth, gives_positions), {rows}, {});
}

Array order(const char* op, const Array& a, std::optional<Index> kth, std::optional<int> given_axis,
            bool gives_positions, Stream s) {
  const StreamScope scope(s);
  const Array x = given_axis ? a : flatten(a);
  const int axis = normalize_axis(op, given_axis.value_or(0), x.ndim());
  const Index length = x.shape(axis);
  require_numberable(op, length);
  Index pivot = -1;
  if (kth) {
    require(*kth >= -length && *kth < length, op, "kth {} is out of bounds for axis {} of shape {}",
            *kth, axis, x.shape());
    pivot = *kth < 0 ? *kth + length : *kth;
  }
  return swapaxes(sort_rows(swapaxes(x, axis, -1), pivot, gives_positions), axis, -1);
}

const Builder sort_builder("sort", [](const Ingredients& in) -> Arrays {
  return {order("sort", in.input(0), in.index(0) < 0 ? std::nullopt : std::optional(in.index(0)),
                -1, in.flag(1), {})};
});

const Builder searchsorted_builder("searchsorted", [](const Ingredients& in) -> Arrays {
  return {searchsorted(in.input(1), in.input(0), in.flag(0) ? "right" : "left")};
});

}  // namespace

const char* Sort::name() const {
  if (kth < 0) return gives_positions ? "ArgSort" : "Sort";
  return gives_positions ? "ArgPartition" : "Partition";
}

OptionalArray Sort::pull_back(const Site& site, const Array& cotangent,
                              std::size_t /*input*/) const {
  return put_along_axis(zeros_like(cotangent), sort_rows(site.inputs[0], kth, true), cotangent, -1);
}

OptionalArray Sort::push_forward(const Site& site, const Array& tangent,
                                 std::size_t /*input*/) const {
  return take_along_axis(tangent, sort_rows(site.inputs[0], kth, true), -1);
}

Array sort(const Array& a, std::optional<int> axis, Stream s) {
  return order("sort", a, {}, axis, false, s);
}
Array argsort(const Array& a, std::optional<int> axis, Stream s) {
  return order("argsort", a, {}, axis, true, s);
}
Array partition(const Array& a, Index kth, std::optional<int> axis, Stream s) {
  return order("partition", a, kth, axis, false, s);
}
Array argpartition(const Array& a, Index kth, std::optional<int> axis, Stream s) {
  return order("argpartition", a, kth, axis, true, s);
}

Array topk(const Array& a, Index k, std::optional<int> axis, Stream s) {
  const StreamScope scope(s);
  const Array x = axis ? a : flatten(a);
  const int along = normalize_axis("topk", axis.value_or(0), x.ndim());
  const Index length = x.shape(along);
  require(k >= 0 && k <= length, "topk", "k is {}, but axis {} of shape {} has {} elements", k,
          along, x.shape(), length);
  return slice_axis(k == 0 || k == length ? x : partition(x, -k, along), along,
                    {.start = length - k});
}

Array searchsorted(const Array& sorted, const Array& values, std::string_view side, Stream s) {
  require(sorted.ndim() == 1, "searchsorted", "the sorted array must have one axis, got shape {}",
          sorted.shape());
  require(side == "left" || side == "right", "searchsorted",
          "the side must be 'left' or 'right', got '{}'", side);
  require_numberable("searchsorted", sorted.size());
  const Dtype dtype = promote_types(sorted.dtype(), values.dtype());
  return make_array(values.shape(), Dtype::uint32, primitive<SearchSorted>(side == "right"),
                    {astype(values, dtype, s), astype(sorted, dtype, s)}, s);
}

Array median(const Array& a, const AxisSet& axis_set, bool keepdims, Stream s) {
  const StreamScope scope(s);
  const Axes axes = normalize_axes("median", axis_set, a.ndim());
  const Array sorted = sort(AsRows(a, axes).rows());
  const Index length = sorted.shape(-1);
  require(length > 0, "median", "cannot reduce the empty axes {} of shape {}", axes, a.shape());
  const Array middle = mean(slice_axis(sorted, -1, {(length - 1) / 2, length / 2 + 1}), -1, true);
  const Array last = slice_axis(sorted, -1, {.start = -1});
  return reshape(where(isnan(last), last, middle), reduced_shape(a.shape(), axes, keepdims));
}

}  // namespace treadle
