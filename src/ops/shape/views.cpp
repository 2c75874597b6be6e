#include "ops/shape/views.h"

#include "graph/transfer.h"

#include <algorithm>

#include "graph/trace.h"
#include "ops/shape/indexing.h"

namespace treadle {
namespace {

// Its input is row-major and 1-d.
struct AsStrided final : Differentiable {
  AsStrided(Strides steps, Index start) : strides(std::move(steps)), offset(start) {}
  const char* name() const override { return "AsStrided"; }
  Recipe recipe(const Site& site) const override {
    return {"as_strided", {site.output.shape(), strides, offset}};
  }
  bool evaluate_directly(const Call& call) const override {
    share(call.out(), call.in(), strides, offset);
    return true;
  }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t /*input*/) const override {
    const Array sources =
        as_strided(positions(site.inputs[0].size(), 0, 1), site.output.shape(), strides, offset);
    return scatter({"as_strided", {0}}, zeros_like(site.inputs[0]), {sources}, cotangent,
                   Update::add);
  }
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t /*input*/) const override {
    return site.with(0, contiguous(tangent));
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& /*batched*/) const override {
    const Array& x = inputs[0];
    return Arrays{as_strided(x, join({x.shape(0)}, site.output.shape()),
                             join({x.shape(1)}, strides), offset)};
  }

  Strides strides;
  Index offset;
};

// If the element size changes, its input is row-major.
struct View final : Constant {
  const char* name() const override { return "View"; }
  Recipe recipe(const Site& site) const override {
    return {"view", {attribute(site.output.dtype())}};
  }
  bool adapts_to_shapes() const override { return true; }
  bool evaluate_directly(const Call& call) const override {
    const Node& in = call.in();
    Node& out = call.out();
    if (size_of(in.dtype) == size_of(out.dtype)) {
      share(out, in, in.strides);
    } else if (reinterpret_cast<std::uintptr_t>(in.data) % size_of(out.dtype) == 0) {
      share(out, in, row_major_strides(out.shape));
    } else {
      allocate(out);
      std::copy_n(host_address(in), call.outputs[0].nbytes(), out.data);
    }
    return true;
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& /*batched*/) const override {
    return Arrays{view(inputs[0], site.output.dtype())};
  }
};

template <class P>
Array view_as(const Array& a, Shape shape, Stream s) {
  Trace::fix_shapes();
  return shape == a.shape()
             ? a
             : make_array(std::move(shape), a.dtype(), shared_primitive<P>(), {a}, s);
}

// A reshape that `recipe()` would make for any shape of `a`.
template <class F>
Array general_reshape(const Array& a, Shape shape, Stream s, F recipe) {
  if (!Trace::is_shapeless()) return view_as<Reshape>(a, std::move(shape), s);
  auto general = std::make_shared<Reshape>();
  general->general = recipe();
  return make_array(std::move(shape), a.dtype(), std::move(general), {a}, s);
}

// `shape` with its -1, if any, chosen to make `size` elements.
Shape infer_length(const char* op, const Shape& shape, Index size, const Shape& source) {
  Shape result = shape;
  Index* unknown = std::ranges::find(result, -1);
  if (unknown != result.end()) *unknown = 1;
  require(std::ranges::count(result, -1) == 0, op, "only one length may be -1, got {}", shape);
  const Index known = checked_count(op, result);
  const bool fits = unknown == result.end() ? known == size : known > 0 && size % known == 0;
  require(fits, op, "cannot reshape {} elements of shape {} into shape {}", size, source, shape);
  if (unknown != result.end()) *unknown = size / known;
  return result;
}

}  // namespace

bool Alias::evaluate_directly(const Call& call) const {
  const Node& last = node(call.inputs.back());
  share(call.out(), last, last.strides);
  return true;
}

OptionalArray Alias::pull_back(const Site& site, const Array& cotangent, std::size_t input) const {
  return input + 1 == site.inputs.size() ? OptionalArray(cotangent) : std::nullopt;
}

std::optional<Arrays> Alias::vmap(const Site& site, const Inputs& inputs,
                                  const Flags& batched) const {
  const Index size = batch_size(inputs, batched);
  Inputs all = inputs;
  all.back() = with_batch(inputs.back(), batched.back(), size);
  return reapply_batched(site, std::move(all), size);
}

bool Broadcast::evaluate_directly(const Call& call) const {
  share(call.out(), call.in(),
        broadcast_strides(call.in().shape, call.in().strides, call.out().shape));
  return true;
}

std::optional<Arrays> Broadcast::vmap(const Site& site, const Inputs& inputs,
                                      const Flags& /*batched*/) const {
  return reapply_batched(site, {align_batch(inputs[0], true, site.output.ndim())},
                         inputs[0].shape(0));
}

bool Transpose::evaluate_directly(const Call& call) const {
  share(call.out(), call.in(), permuted(call.in().strides, order));
  return true;
}

OptionalArray Transpose::pull_back(const Site& /*site*/, const Array& cotangent,
                                   std::size_t /*input*/) const {
  return transpose(cotangent, inverse_permutation(order));
}

std::optional<Arrays> Transpose::vmap(const Site& /*site*/, const Inputs& inputs,
                                      const Flags& /*batched*/) const {
  Axes moved = past_batch(order);
  moved.insert_at(0, 0);
  return Arrays{transpose(inputs[0], moved)};
}

// The new axes must split the runs of the old layout without spanning two.
bool Reshape::evaluate_directly(const Call& call) const {
  Layout runs(call.in().shape, call.in().strides);
  const Shape& shape = call.out().shape;
  Strides strides = shape;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (runs.shape.back() == 1 && runs.shape.size() > 1) {
      runs.shape.pop_back();
      runs.strides.pop_back();
    }
    if (runs.shape.back() % shape[axis] != 0) return false;
    strides[axis] = runs.strides.back();
    runs.shape.back() /= shape[axis];
    runs.strides.back() *= shape[axis];
  }
  share(call.out(), call.in(), std::move(strides));
  return true;
}

OptionalArray Reshape::pull_back(const Site& site, const Array& cotangent,
                                 std::size_t /*input*/) const {
  return reshape(cotangent, site.inputs[0].shape());
}

std::optional<Arrays> Reshape::vmap(const Site& site, const Inputs& inputs,
                                    const Flags& /*batched*/) const {
  // Not this primitive again: its general recipe knows of no batch axis.
  return Arrays{reshape(inputs[0], join({inputs[0].shape(0)}, site.output.shape()))};
}

// A small view of a large buffer is copied, so that the buffer can be freed.
bool Contiguous::evaluate_directly(const Call& call) const {
  const Node& in = call.in();
  constexpr std::size_t slack = 16 << 10;
  if (in.buffer && in.buffer.bytes() > call.inputs[0].nbytes() + slack) return false;
  if (is_row_major(in.shape, in.strides)) {
    share(call.out(), in, row_major_strides(in.shape));
    return true;
  }
  Axes reversed = other_axes({}, static_cast<int>(in.shape.size()));
  std::ranges::reverse(reversed);
  if (!allow_col_major ||
      !is_row_major(permuted(in.shape, reversed), permuted(in.strides, reversed)))
    return false;
  share(call.out(), in, in.strides);
  return true;
}

OptionalArray Contiguous::pull_back(const Site& /*site*/, const Array& cotangent,
                                    std::size_t /*input*/) const {
  return cotangent;
}

std::optional<Arrays> Contiguous::vmap(const Site& site, const Inputs& inputs,
                                       const Flags& batched) const {
  return vmap_leading(site, inputs, batched);
}

Array reshape(const Array& a, Shape shape, Stream s) {
  if (std::ranges::count(shape, -1) == 0) Trace::fix_shapes();
  return general_reshape(a, infer_length("reshape", shape, a.size(), a.shape()), s,
                         [&] { return Recipe{"reshape", {shape}}; });
}

Array flatten(const Array& a, int start_axis, int end_axis, Stream s) {
  const int ndim = a.ndim();
  if (ndim == 0) return expand_dims(a, 0, s);
  const int first = std::max(start_axis < 0 ? start_axis + ndim : start_axis, 0);
  const int last = std::min(end_axis < 0 ? end_axis + ndim : end_axis, ndim - 1);
  require(first <= last, "flatten", "axes {} to {} are no range within shape {}", start_axis,
          end_axis, a.shape());
  Shape shape = part(a.shape(), 0, first);
  shape.push_back(element_count(part(a.shape(), first, last + 1)));
  return general_reshape(a, join(shape, part(a.shape(), last + 1)), s,
                         [&] { return Recipe{"flatten", {first, last}}; });
}

Array unflatten(const Array& a, int axis, const Shape& shape, Stream s) {
  axis = normalize_axis("unflatten", axis, a.ndim());
  require(!shape.empty(), "unflatten", "the new shape must have at least one axis");
  const Shape middle = infer_length("unflatten", shape, a.shape(axis), {a.shape(axis)});
  Shape result = join(join(part(a.shape(), 0, axis), middle), part(a.shape(), axis + 1));
  checked_count("unflatten", result);
  return general_reshape(a, std::move(result), s,
                         [&] { return Recipe{"unflatten", {axis, shape}}; });
}

Array squeeze(const Array& a, const AxisSet& axes, Stream s) {
  const Axes chosen = normalize_axes("squeeze", axes, a.ndim());
  Shape shape;
  for (int axis = 0; axis < a.ndim(); ++axis) {
    const Index length = a.shape()[axis];
    require(length == 1 || !axes.listed() || !contains(chosen, axis), "squeeze",
            "axis {} of shape {} does not have length one", axis, a.shape());
    if (length != 1 || !contains(chosen, axis)) shape.push_back(length);
  }
  if (!axes.listed()) Trace::fix_shapes();
  return general_reshape(a, std::move(shape), s,
                         [&] { return Recipe{"squeeze", {attribute(chosen)}}; });
}

Array expand_dims(const Array& a, const AxisSet& axes, Stream s) {
  const std::optional<Axes>& listed = axes.listed();
  if (!listed) fail("expand_dims", "the axes must be given");
  Axes added = normalize_axes("expand_dims", axes, a.ndim() + static_cast<int>(listed->size()));
  std::ranges::sort(added);
  Shape shape = a.shape();
  for (const int axis : added) shape.insert_at(axis, 1);
  checked_count("expand_dims", shape);
  return general_reshape(a, std::move(shape), s,
                         [&] { return Recipe{"expand_dims", {attribute(added)}}; });
}

Array transpose(const Array& a, const AxisSet& axes, Stream s) {
  Axes order = normalize_axes("transpose", axes, a.ndim());
  if (!axes.listed()) std::ranges::reverse(order);
  require(std::ssize(order) == a.ndim(), "transpose", "axes {} do not match shape {}", order,
          a.shape());
  if (std::ranges::is_sorted(order)) return a;
  Shape shape = permuted(a.shape(), order);
  return make_array(std::move(shape), a.dtype(), primitive<Transpose>(std::move(order)), {a}, s);
}

Array swapaxes(const Array& a, int axis1, int axis2, Stream s) {
  Axes order = other_axes({}, a.ndim());
  std::swap(order[normalize_axis("swapaxes", axis1, a.ndim())],
            order[normalize_axis("swapaxes", axis2, a.ndim())]);
  return transpose(a, order, s);
}

Array moveaxis(const Array& a, int source, int destination, Stream s) {
  source = normalize_axis("moveaxis", source, a.ndim());
  Axes order = other_axes({source}, a.ndim());
  order.insert_at(normalize_axis("moveaxis", destination, a.ndim()), source);
  return transpose(a, order, s);
}

Array broadcast_to(const Array& a, const Shape& shape, Stream s) {
  checked_count("broadcast_to", shape);
  require(broadcasts_to(a.shape(), shape), "broadcast_to", "shape {} cannot be broadcast to {}",
          a.shape(), shape);
  return view_as<Broadcast>(a, shape, s);
}

Arrays broadcast_arrays(const Arrays& arrays, Stream s) {
  Shape shape;
  for (const Array& a : arrays) shape = broadcast_shapes("broadcast_arrays", shape, a.shape());
  Arrays results;
  for (const Array& a : arrays) results.push_back(broadcast_to(a, shape, s));
  return results;
}

Array as_strided(const Array& a, const Shape& shape, const Strides& strides, Index offset,
                 Stream s) {
  require(shape.size() == strides.size(), "as_strided", "strides {} do not match shape {}", strides,
          shape);
  auto lowest = static_cast<double>(offset);
  double highest = lowest;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const double reach =
        static_cast<double>(strides[axis]) * (static_cast<double>(shape[axis]) - 1);
    (reach < 0 ? lowest : highest) += reach;
  }
  require(checked_count("as_strided", shape) == 0 ||
              (lowest >= 0 && highest < static_cast<double>(a.size())),
          "as_strided", "shape {} with strides {} from offset {} reaches outside the {} elements",
          shape, strides, offset, a.size());
  return make_array(shape, a.dtype(), primitive<AsStrided>(strides, offset),
                    {contiguous(flatten(a, 0, -1, s), false, s)}, s);
}

Array view(const Array& a, Dtype dtype, Stream s) {
  if (a.dtype() == dtype) return a;
  const auto from = static_cast<Index>(a.itemsize());
  const auto to = static_cast<Index>(size_of(dtype));
  if (from == to) return make_array(a.shape(), dtype, shared_primitive<View>(), {a}, s);
  require(a.ndim() > 0 && a.shape().back() * from % to == 0, "view",
          "the last axis of {} with shape {} is no whole number of {}", a.dtype(), a.shape(),
          dtype);
  Shape shape = a.shape();
  shape.back() = shape.back() * from / to;
  return make_array(std::move(shape), dtype, shared_primitive<View>(), {contiguous(a, false, s)},
                    s);
}

Array contiguous(const Array& a, bool allow_col_major, Stream s) {
  return make_array(a.shape(), a.dtype(), primitive<Contiguous>(allow_col_major), {a}, s);
}

Array alias_of(const Array& a) {
  return make_array(a.shape(), a.dtype(), shared_primitive<Alias>(), {a}, {});
}

Array stop_gradient(const Array& a, Stream s) {
  return make_array(a.shape(), a.dtype(), shared_primitive<StopGradient>(), {a}, s);
}

Arrays depends(const Arrays& inputs, const Arrays& dependencies) {
  Inputs awaited;  // No derivative reaches a result by way of these.
  for (const Array& dependency : dependencies) awaited.push_back(stop_gradient(dependency));
  Arrays results;
  for (const Array& input : inputs) {
    Inputs all = awaited;
    all.push_back(input);
    results.push_back(
        make_array(input.shape(), input.dtype(), shared_primitive<Alias>(), std::move(all), {}));
  }
  return results;
}

Array atleast_1d(const Array& a, Stream s) { return a.ndim() < 1 ? expand_dims(a, 0, s) : a; }
Array atleast_2d(const Array& a, Stream s) {
  return a.ndim() < 2 ? expand_dims(atleast_1d(a, s), 0, s) : a;
}
Array atleast_3d(const Array& a, Stream s) {
  return a.ndim() < 3 ? expand_dims(atleast_2d(a, s), 2, s) : a;
}

}  // namespace treadle
