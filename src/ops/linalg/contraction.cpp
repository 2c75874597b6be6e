#include "treadle/ops/matmul.h"

#include <algorithm>

#include "graph/trace.h"
#include "ops/linalg/einsum_plan.h"
#include "ops/linalg/matmul.h"
#include "ops/rules.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

// An array with a label for each axis.
struct Term {
  Array array;
  Labels labels;

  int axis_of(int label) const {
    return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
  }
  // Those of its labels that are in `set`, in its own order.
  Labels among(const LabelSet& set) const {
    Labels found;
    for (const int label : labels) {
      if (set[label]) found.push_back(label);
    }
    return found;
  }
  Axes axes_of(const Labels& wanted) const {
    Axes axes;
    for (const int label : wanted) axes.push_back(axis_of(label));
    return axes;
  }
  Shape shape_of(const Labels& wanted) const {
    Shape shape;
    for (const int axis : axes_of(wanted)) shape.push_back(array.shape(axis));
    return shape;
  }

  // With its axes in the order of `wanted`, and one of length one for each label that it lacks.
  Array arranged(const Labels& wanted) const {
    Axes order;
    Axes added;
    for (int i = 0; i < std::ssize(wanted); ++i) {
      contains(labels, wanted[i]) ? order.push_back(axis_of(wanted[i])) : added.push_back(i);
    }
    const Array moved = std::ranges::is_sorted(order) ? array : transpose(array, order);
    return added.empty() ? moved : expand_dims(moved, added);
  }
};

Labels joined(Labels front, const Labels& back) {
  front.append(back.begin(), back.end());
  return front;
}

// The dtype of a sum of products of elements of `dtype`.
Dtype sum_dtype(Dtype dtype) { return is_inexact(dtype) ? dtype : sum(zeros({1}, dtype)).dtype(); }

// Each label once, and none for an axis that only broadcasts.
Term simplified(Term term, const Equation& equation) {
  for (int axis = 0; axis < std::ssize(term.labels);) {
    const int label = term.labels[axis];
    const int first = term.axis_of(label);
    if (first < axis) {
      term.array = diagonal(term.array, 0, first, axis);
      term.labels.erase_at(axis);
      term.labels.erase_at(first);
      term.labels.push_back(label);
    } else if (term.array.shape(axis) != equation.lengths[label]) {
      term.array = squeeze(term.array, axis);
      term.labels.erase_at(axis);
    } else {
      ++axis;
      continue;
    }
    Trace::fix_shapes();
    axis = 0;
  }
  return term;
}

Term summed(const Term& term, const LabelSet& kept) {
  const Labels dropped = term.among(~kept);
  if (dropped.empty()) return term;
  return {sum(widened(term.array), term.axes_of(dropped)), term.among(kept)};
}

// `term` as matrices, of which the rows and the columns each run over several labels.
Array as_matrices(const Term& term, const Labels& batch, const Labels& rows,
                  const Labels& columns) {
  Array x = term.arranged(joined(joined(batch, rows), columns));
  if (rows.size() == 1 && columns.size() == 1) return x;
  return reshape(x, join(term.shape_of(batch), {element_count(term.shape_of(rows)),
                                                element_count(term.shape_of(columns))}));
}

// The product, summed over all labels but the `kept` ones.
Term contract(const Term& left, const Term& right, const LabelSet& kept) {
  const Term a = summed(left, kept | set_of(right.labels));
  const Term b = summed(right, kept | set_of(left.labels));
  const LabelSet shared = set_of(a.labels) & set_of(b.labels);
  // In the order of the larger one, which may then need no copy.
  const Term& larger = a.array.size() >= b.array.size() ? a : b;
  const Labels batch = larger.among(shared & kept);
  const Labels depth = larger.among(shared & ~kept);
  const Labels rows = a.among(~shared);
  const Labels columns = b.among(~shared);
  const Labels labels = joined(joined(batch, rows), columns);

  if (depth.empty()) return {a.arranged(labels) * b.arranged(labels), labels};
  // Where one side has no axes of its own, there are no more terms than the other has elements.
  const bool sums_terms = is_inexact(a.array.dtype())
                              ? !batch.empty() && rows.empty() && columns.empty()
                              : rows.empty() || columns.empty();
  if (sums_terms) {
    const Labels all = joined(labels, depth);
    return summed({widened(a.arranged(all)) * widened(b.arranged(all)), all}, kept);
  }
  const Array product =
      any_matmul(as_matrices(a, batch, rows, depth), as_matrices(b, batch, depth, columns));
  if (rows.size() == 1 && columns.size() == 1) return {product, labels};
  return {reshape(product, join(a.shape_of(joined(batch, rows)), b.shape_of(columns))), labels};
}

}  // namespace

Array einsum(std::string_view subscripts, const Arrays& operands, Stream s) {
  const Equation equation("einsum", subscripts, operands);
  const StreamScope scope(s);
  const LabelSet output = set_of(equation.output);
  Dtype dtype = operands[0].dtype();
  LabelSet all;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    dtype = promote_types(dtype, operands[i].dtype());
    all |= set_of(equation.inputs[i]);
  }
  if (all != output) dtype = sum_dtype(dtype);

  std::vector<Term> terms;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Array x = astype(operands[i], dtype);
    const bool widens = is_half(dtype) && operands.size() > 2;
    terms.push_back(simplified({widens ? widened(x) : x, equation.inputs[i]}, equation));
  }
  for (const ContractionStep& step : plan_contractions(equation)) {
    terms.push_back(contract(terms[step.left], terms[step.right], step.kept));
  }
  return astype(summed(terms.back(), output).arranged(equation.output), dtype);
}

Array tensordot(const Array& a, const Array& b, int axes, Stream s) {
  require(
      axes >= 0 && axes <= std::min(a.ndim(), b.ndim()), "tensordot",
      "the number of axes must be from zero to that of either input, got {} for shapes {} and {}",
      axes, a.shape(), b.shape());
  const Axes b_axes = other_axes({}, axes);
  Axes a_axes = b_axes;
  for (int& axis : a_axes) axis -= axes;
  return tensordot(a, b, a_axes, b_axes, s);
}

Array tensordot(const Array& a, const Array& b, const Axes& a_axes, const Axes& b_axes, Stream s) {
  const char* op = "tensordot";
  require(a_axes.size() == b_axes.size(), op, "the axes must come in pairs, got {} and {}", a_axes,
          b_axes);
  const Axes from_a = normalize_axes(op, a_axes, a.ndim());
  const Axes from_b = normalize_axes(op, b_axes, b.ndim());
  const StreamScope scope(s);
  const Dtype promoted = promote_types(a.dtype(), b.dtype());
  const Dtype dtype = from_a.empty() ? promoted : sum_dtype(promoted);
  const Term left{astype(a, dtype), other_axes({}, a.ndim())};
  Term right{astype(b, dtype), other_axes({}, b.ndim())};
  for (int& label : right.labels) label += max_rank;
  for (std::size_t i = 0; i < from_a.size(); ++i) {
    require(a.shape(from_a[i]) == b.shape(from_b[i]), op,
            "paired axes must be equally long, got axes {} of shape {} and axes {} of shape {}",
            a_axes, a.shape(), b_axes, b.shape());
    right.labels[from_b[i]] = from_a[i];
  }
  return astype(contract(left, right, ~set_of(from_a)).array, dtype);
}

Array vecdot(const Array& a, const Array& b, int axis, Stream s) {
  const char* op = "vecdot";
  const StreamScope scope(s);
  const Array left = moveaxis(a, normalize_axis(op, axis, a.ndim()), -1);
  const Array right = moveaxis(b, normalize_axis(op, axis, b.ndim()), -1);
  require(left.shape(-1) == right.shape(-1), op,
          "axis {} must be equally long in both inputs, got shapes {} and {}", axis, a.shape(),
          b.shape());
  broadcast_shapes(op, left.shape(), right.shape());
  const Dtype dtype = sum_dtype(promote_types(a.dtype(), b.dtype()));
  return astype(sum(conjugate(widened(astype(left, dtype))) * widened(astype(right, dtype)), -1),
                dtype);
}

Array kron(const Array& a, const Array& b, Stream s) {
  require(a.size() > 0 && b.size() > 0, "kron",
          "the inputs must not be empty, got shapes {} and {}", a.shape(), b.shape());
  checked_count("kron", {a.size(), b.size()});
  const StreamScope scope(s);
  Shape outer;
  Shape inner;
  Shape result;
  for (int axis = -std::max(a.ndim(), b.ndim()); axis < 0; ++axis) {
    const Index blocks = -axis <= a.ndim() ? a.shape(axis) : 1;
    const Index block = -axis <= b.ndim() ? b.shape(axis) : 1;
    if (blocks > 1) {
      outer.push_back(blocks);
      inner.push_back(1);
    }
    if (block > 1) {
      outer.push_back(1);
      inner.push_back(block);
    }
    result.push_back(blocks * block);
  }
  return reshape(reshape(a, outer) * reshape(b, inner), result);
}

}  // namespace treadle
