// The sparse forms of ops that dense tensors have too.

#include <map>

#include "families/convert.h"
#include "families/shape.h"
#include "families/sparse.h"
#include "mutation.h"
#include "ops/intercepted.h"
#include "ops/sparse/sparse.h"

namespace treadle::torch {
namespace {

// For an op that keeps zeros. Unless it is linear, entries at one place must be added up first.
Tensor mapped(const Intercepted& call, bool is_linear) {
  const Tensor& self = call.self();
  require(is_linear || call.op.form != Form::in_place || sparse_of(self).is_coalesced ||
              call.is({"floor_divide"}),
          "the tensor must be coalesced to be changed in place");
  const Entries entries = is_linear ? entries_of(self) : coalesced_entries(self);
  const Tensor values = call.on(entries.values);
  return values.is_same(entries.values) ? self : entries.with(values, self.sizes());
}

void require_same_sizes(const Tensor& a, const Tensor& b) {
  require(a.sizes() == b.sizes(), "sparse tensors do not broadcast, got sizes {} and {}", a.sizes(),
          b.sizes());
}

// The op on the places where `least` or more of two sparse tensors have an entry.
Tensor merged(const Intercepted& call, int least) {
  const Tensor a = ops::coalesce(call.tensor(0));
  const Tensor b = ops::coalesce(call.tensor(1));
  require_same_sizes(a, b);
  require(sparse_of(a).sparse_dim() == sparse_of(b).sparse_dim(),
          "the tensors must have as many sparse dimensions, got {} and {}",
          sparse_of(a).sparse_dim(), sparse_of(b).sparse_dim());
  const Array both = concatenate({sparse_of(a).indices.array(), sparse_of(b).indices.array()}, 1);
  const Unique places = unique(places_of(both, a.sizes()));
  const Array indices = take(both, masked_select(places.index, places.counts >= least), 1);
  return make_sparse(indices, call.on(values_at(a, indices), values_at(b, indices)), a.sizes(),
                     true);
}

Tensor added(const Intercepted& call) {
  require(is_sparse(call.tensor(1)), "a dense tensor cannot be added to a sparse one; swap them");
  if (is_sparse(call.self())) return merged(call, 1);
  require_same_sizes(call.self(), call.tensor(1));
  return call.on(call.self(), densified(call.tensor(1)));
}

bool is_number(const Tensor& tensor) { return tensor.dim() == 0 && !is_sparse(tensor); }

Tensor multiplied(const Intercepted& call) {
  if (is_number(call.tensor(1))) return mapped(call, true);
  if (!is_number(call.self())) return merged(call, 2);
  const Entries entries = entries_of(call.tensor(1));
  return entries.with(call.on(call.self(), entries.values), call.tensor(1).sizes());
}

Tensor by_number(const Intercepted& call) {
  require(is_number(call.tensor(1)), "beside a sparse tensor, the second must be a dense number");
  require(!call.is({"pow"}) || call.tensor(1).item().real() != 0,
          "a sparse tensor to the power of zero would be dense");
  return mapped(call, call.is({"div"}));
}

Tensor product(const Tensor& sparse, const Tensor& dense) {
  if (dense.dim() != 1) return sparse_product(sparse, dense);
  return ops::select(sparse_product(sparse, ops::unsqueeze(dense, 1)), 1, 0);
}

Tensor checked_product(const Intercepted& call) {
  const int rank = call.is({"mv"}) ? 1 : call.is({"mm"}) ? 2 : 3;
  require(call.is({"matmul"}) || call.tensor(1).dim() == rank,
          "the second tensor must have {} dimensions, got sizes {}", rank, call.tensor(1).sizes());
  return product(call.self(), call.tensor(1));
}

Tensor with_dims_swapped(const Tensor& self, Index dim0, Index dim1) {
  const Entries entries = entries_of(self);
  const int a = wrap_dim(dim0, self.dim());
  const int b = wrap_dim(dim1, self.dim());
  if (a == b) return entries.with(entries.values, self.sizes());
  require(std::max(a, b) < entries.sparse_dim(), "only the {} sparse dimensions can be transposed",
          entries.sparse_dim());
  Arrays rows = unstack(entries.indices);
  Shape sizes = self.sizes();
  std::swap(rows[a], rows[b]);
  std::swap(sizes[a], sizes[b]);
  return make_sparse(stack(rows), entries.values, sizes, false);
}

Tensor transposed(const Intercepted& call) {
  const Tensor& self = call.self();
  if (!call.is({"t", "t_"})) return with_dims_swapped(self, call.integer(1), call.integer(2));
  require(self.dim() <= 2, "the tensor must have at most 2 dimensions, got sizes {}", self.sizes());
  return with_dims_swapped(self, 0, -1);
}

// The axis of the values for a dense dimension.
int value_axis(const Entries& entries, int dim) { return dim - entries.sparse_dim() + 1; }

Tensor unsqueezed(const Tensor& self, Index given) {
  const Entries entries = entries_of(self);
  const int dim = wrap_dim(given, self.dim() + 1);
  Shape sizes = self.sizes();
  sizes.insert_at(dim, 1);
  if (dim > entries.sparse_dim())
    return entries.with(ops::unsqueeze(entries.values, value_axis(entries, dim)), sizes);
  Arrays rows = unstack(entries.indices);
  rows.insert(rows.begin() + dim, zeros({entries.count()}, Dtype::int64));
  return make_sparse(stack(rows), entries.values, sizes, entries.is_coalesced);
}

Tensor picked(const Tensor& self, Index given, const Array& index) {
  const Entries entries = entries_of(self);
  const Index length = self.size(given);
  const int dim = wrap_dim(given, self.dim());
  require(index.ndim() == 1 && index.dtype() == Dtype::int64,
          "the index must be a vector of int64");
  require(all((index >= -length) & (index < length)).item<bool>(),
          "an index lies outside a dimension of {} elements", length);
  Shape sizes = self.sizes();
  sizes[dim] = index.size();
  const auto taken = [&](const Array& positions, int axis) {
    return compute({entries.values}, [&](const Array& x) { return take(x, positions, axis); });
  };
  if (dim >= entries.sparse_dim())
    return entries.with(taken(index, value_axis(entries, dim)), sizes);
  std::multimap<Index, Index> uses;
  for (const Index at : index.to_vector<Index>())
    uses.emplace(at < 0 ? at + length : at, std::ssize(uses));
  const std::vector<Index> coordinates = entries.along(dim).to_vector<Index>();
  std::vector<Index> kept;
  std::vector<Index> moved;
  for (Index entry = 0; entry < entries.count(); ++entry) {
    for (auto [use, end] = uses.equal_range(coordinates[entry]); use != end; ++use) {
      kept.push_back(entry);
      moved.push_back(use->second);
    }
  }
  Arrays rows = unstack(take(entries.indices, Array::from(kept), 1));
  rows[dim] = Array::from(moved);
  return make_sparse(stack(rows), taken(Array::from(kept), 0), sizes, false);
}

Tensor selected(const Intercepted& call) {
  const Tensor one = picked(call.self(), call.integer(1), Array::from<Index>({call.integer(2)}));
  // The sum over one element only drops the dimension, but makes integers int64.
  const Tensor rest = ops::_sparse_sum(one, Shape{call.integer(1)});
  if (!is_sparse(rest)) return ops::to(rest, one.type());
  const Entries entries = entries_of(rest);
  return entries.with(ops::to(entries.values, one.type()), rest.sizes());
}

Tensor narrowed(const Intercepted& call) {
  const Index start = call.integer(2);
  const Index length = call.integer(3);
  const Index size = call.self().size(call.integer(1));
  require(start >= 0 && length >= 0 && start <= size - length,
          "{} elements from {} do not lie in a dimension of {}", length, start, size);
  return picked(call.self(), call.integer(1), arange(start, start + length, 1, Dtype::int64));
}

Tensor joined(const Tensors& tensors, Index given) {
  const int sparse_dim = sparse_of(tensors.at(0)).sparse_dim();
  const Shape& first = tensors[0].sizes();
  require(!first.empty(), "0-d tensors cannot be joined");
  const int dim = wrap_dim(given, tensors[0].dim());
  Shape sizes = first;
  sizes[dim] = 0;
  for (const Tensor& tensor : tensors) {
    Shape others = tensor.sizes();
    if (others.size() == first.size()) others[dim] = first[dim];
    require(others == first && sparse_of(tensor).sparse_dim() == sparse_dim,
            "the tensors must be alike but for dimension {}, got sizes {} and {}", dim, first,
            tensor.sizes());
    sizes[dim] += tensor.size(dim);
  }
  Arrays indices;
  Tensors values;
  Index start = 0;
  for (const Tensor& tensor : tensors) {
    const Entries entries = entries_of(tensor);
    std::vector<std::pair<Index, Index>> widths(entries.values.dim());
    std::vector<Index> shifts(sparse_dim);
    if (dim < sparse_dim) {
      shifts[dim] = start;
    } else {
      widths[value_axis(entries, dim)] = {start, sizes[dim] - start - tensor.size(dim)};
    }
    indices.push_back(entries.indices + expand_dims(Array::from(shifts), 1));
    values.push_back(compute({entries.values}, [&](const Array& x) { return pad(x, widths); }));
    start += tensor.size(dim);
  }
  return make_sparse(concatenate(indices, 1), ops::cat(values, 0), sizes, false);
}

Tensor concatenated(const Intercepted& call) {
  Tensors tensors = call.arguments[0].to_tensors();
  require(!tensors.empty(), "there must be at least one tensor");
  if (call.is({"stack"})) {
    for (Tensor& tensor : tensors) {
      require_same_sizes(tensor, call.arguments[0].items()[0].to_tensor());
      tensor = unsqueezed(tensor, call.integer(1));
    }
  }
  return joined(tensors, call.integer(1));
}

Tensor emptied(const Intercepted& call) {
  const Tensor& self = call.self();
  const Dtype dtype =
      call.is({"zero"}) ? self.dtype() : options_at(call.arguments + 1).dtype_or(self.dtype());
  return empty_sparse(self.sizes(), sparse_of(self).sparse_dim(), dtype);
}

// Undefined if the op has no sparse form.
Tensor sparse_form(const Intercepted& call) {
  if (call.is({"cat", "stack"})) return concatenated(call);
  if (call.is({"add", "sub"})) return added(call);
  if (call.is({"mul"})) return multiplied(call);
  if (call.is({"addmm"})) {
    return ops::_sparse_addmm(call.self(), call.tensor(1), call.tensor(2),
                              call.arguments[3].to_scalar(), call.arguments[4].to_scalar());
  }
  if (call.arguments[0].tag() != Value::Tag::tensor || !is_sparse(call.self())) return {};
  const Tensor& self = call.self();
  const bool is_cast = std::string_view(call.op.kernel_name).starts_with("_cast_");
  if (is_cast || call.is({"clone", "to", "type_as", "neg", "isnan"})) return mapped(call, true);
  if (call.is({"asin", "log1p"})) return mapped(call, false);
  if (call.is({"div", "floor_divide", "pow"})) return by_number(call);
  if (call.is({"mm", "bmm", "mv", "matmul"})) return checked_product(call);
  if (call.is({"zero", "zeros_like", "empty_like"})) return emptied(call);
  if (call.is({"t", "t_", "transpose", "transpose_"})) return transposed(call);
  if (call.is({"unsqueeze"})) return unsqueezed(self, call.integer(1));
  if (call.is({"select"})) return selected(call);
  if (call.is({"narrow_copy"})) return narrowed(call);
  if (call.is({"index_select"})) return picked(self, call.integer(1), call.tensor(2).array());
  // The overloads of these that reduce the whole tensor.
  const bool has_dim = std::ranges::any_of(call.op.parameters, [](const Parameter& parameter) {
    return parameter.name == std::string_view("dim");
  });
  if (call.is({"any", "norm"}) && !has_dim) return call.on(coalesced_entries(self).values);
  if (call.is({"resize_as_"})) {
    const Tensor& model = call.tensor(1);
    const int dims = sparse_of(model).sparse_dim();
    ops::sparse_resize_(self, model.sizes(), dims, model.dim() - dims);
    return self;
  }
  return {};
}

}  // namespace

bool Sparse::intercept(const Operator& op, const Value* arguments, Value& result) const {
  const Tensor found = sparse_form({op, arguments});
  if (!found.is_defined()) return false;
  if (op.form == Form::own) overwrite(arguments[0].to_tensor(), found);
  result = op.form == Form::own ? arguments[0] : Value(found);
  return true;
}

}  // namespace treadle::torch
