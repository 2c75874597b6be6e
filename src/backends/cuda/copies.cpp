#include <algorithm>

#include "backends/cuda/backend.h"
#include "backends/cuda/programs.h"
#include "ops/shape/joining.h"
#include "ops/shape/slicing.h"
#include "ops/shape/views.h"

namespace treadle::cuda {
namespace {

Dtype unit_of(Dtype dtype) {
  const std::size_t size = size_of(dtype);
  return size == 1   ? Dtype::uint8
         : size == 2 ? Dtype::uint16
         : size == 4 ? Dtype::uint32
                     : Dtype::uint64;
}

void copy_source(View to, Source from) {
  if (to.dtype == from.view.dtype) to.dtype = from.view.dtype = unit_of(to.dtype);
  Program conversion;
  conversion.instructions.push_back({Fn::astype, to.dtype, from.view.dtype, {}});
  conversion.outputs.push_back(0);
  launch_program(conversion, {&from, 1}, {&to, 1});
}

// The axis along which a view is adjacent, and long enough for tiles; or its rank.
int adjacent_axis(const View& view) {
  int axis = 0;
  while (axis < view.rank() && (view.strides[axis] != 1 || view.shape[axis] < 16)) ++axis;
  return axis;
}

void copy_by_tiles(View to, View from) {
  const int last = to.rank() - 1;
  Axes order = other_axes({adjacent_axis(from)}, last);
  order.push_back(adjacent_axis(from));
  order.push_back(last);
  to = to.permuted(order);
  from = from.permuted(order);
  const Index rows = to.length(-2);
  const Index columns = to.length(-1);
  const Index tiles = ceil_div(rows, 32) * ceil_div(columns, 32);
  Launch launch;
  launch.run(kernel("copies", "transpose", {unit_name(to.item_size())}),
             {dimensions(to.size() / (rows * columns) * tiles), {32, 8}},
             TransposeParameters{launch.reads(from), launch.writes(to), walk_of(from, 0, -2),
                                 walk_of(to, 0, -2), rows, columns, from.stride(-1), to.stride(-2),
                                 divisor(ceil_div(rows, 32)), divisor(ceil_div(columns, 32))});
}

template <class P>
void copy_row_major(const P& /*view*/, const Call& call) {
  copy_into(allocate_on_device(call.out()).reshaped(call.in().shape), call.in());
}

void concatenate(const Concatenate& op, const Call& call) {
  const View out = allocate_on_device(call.out());
  Index done = 0;
  for (const Array& input : call.inputs) {
    copy_into(out.slice(op.axis, done, input.shape()[op.axis]), node(input));
    done += input.shape()[op.axis];
  }
}

void slice_update(const SliceUpdate& op, const Call& call) {
  const View out = take_over(call.out(), call.inputs[0]);
  copy_into(out.with(op.region.shape, op.region.strides_in(out.strides),
                     op.region.offset_in(out.strides)),
            call.in(1));
}

}  // namespace

bool is_transposed(const View& view) {
  return view.rank() > 1 && view.stride(-1) > 1 && view.length(-1) >= 16 && view.size() >= 16384 &&
         adjacent_axis(view) < view.rank();
}

void copy_into(const View& to, const View& from) {
  const View source = from.broadcast(to.shape);
  if (to.dtype == from.dtype && is_transposed(source) && to.stride(-1) == 1)
    return copy_by_tiles(to, source);
  copy_source(to, {source});
}

void copy_into(const View& to, const Node& from) {
  if (to.size() == 0) return;
  Source source = source_for(from, to.shape);
  source.view.block != nullptr ? copy_into(to, source.view) : copy_source(to, std::move(source));
}

void fill_with_zeros(const View& to) {
  copy_source(to, {{nullptr, nullptr, to.dtype, to.shape, Strides(to.shape.size(), 0)}});
}

View dense_copy(const View& view, Dtype dtype) {
  View copy = temporary(view.shape, dtype);
  copy_into(copy, view);
  return copy;
}

View dense(const View& view, std::optional<Dtype> dtype) {
  const bool is_usable = dtype.value_or(view.dtype) == view.dtype &&
                         is_row_major(view.shape, view.strides) &&
                         reinterpret_cast<std::uintptr_t>(view.data) % 16 == 0;
  return is_usable ? view.reshaped(view.shape) : dense_copy(view, dtype.value_or(view.dtype));
}

View with_adjacent_rows(const View& view) {
  return view.length(-1) <= 1 || view.stride(-1) == 1 ? view : dense_copy(view, view.dtype);
}

View merged(const View& view, int first, int last) {
  const Layout run(part(view.shape, first, last), part(view.strides, first, last));
  if (run.shape.size() > 1) return merged(dense_copy(view, view.dtype), first, last);
  return view.with(join(join(part(view.shape, 0, first), run.shape), part(view.shape, last)),
                   join(join(part(view.strides, 0, first), run.strides), part(view.strides, last)));
}

View take_over(Node& out, const Array& in) {
  if (is_donatable_on_device(in)) {
    share(out, node(in), node(in).strides);
    return on_device(out);
  }
  View copy = allocate_on_device(out);
  copy_into(copy, node(in));
  return copy;
}

View overwrite_or_allocate(Node& out, const Array& in) {
  if (in.itemsize() != size_of(out.dtype) || !is_donatable_on_device(in) ||
      !is_row_major(in.shape(), node(in).strides))
    return allocate_on_device(out);
  share(out, node(in), row_major_strides(out.shape));
  return on_device(out);
}

void add_copies(Routines& routines) {
  routines.add<Reshape, copy_row_major<Reshape>>(true);
  routines.add<Contiguous, copy_row_major<Contiguous>>(true);
  routines.add<Concatenate, concatenate>(true);
  routines.add<SliceUpdate, slice_update>(true);
}

}  // namespace treadle::cuda
