#include "ops/shape/indexing.h"

#include "backends/cuda/backend.h"

namespace treadle::cuda {
namespace {

// The row-major int64 `offsets` become, or grow by, `indices` times `stride`.
void add_offsets(const View& offsets, const View& indices, const char* op, int axis, Index length,
                 Index stride, bool accumulates) {
  if (offsets.size() == 0) return;
  if (length == 0) throw Unsupported();
  const Kernel& finder = kernel("indexing", "find_offsets", {indices.dtype});
  const Walk walk = walk_of(indices.broadcast(offsets.shape));
  Launch launch;
  launch.run(
      finder, threads(offsets.size()),
      OffsetsParameters{launch.reads(indices), launch.writes<Index>(offsets),
                        Gpu::instance().add_check({op, axis, length, is_unsigned(indices.dtype)}),
                        walk, offsets.size(), length, stride, accumulates});
}

View offsets_for(const Selection& selection, const View& array, std::span<const Array> indices) {
  View offsets = temporary(selection.index_shape(indices), Dtype::int64);
  if (indices.empty()) fill_with_zeros(offsets);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const int axis = selection.axes[i];
    add_offsets(offsets, on_device(node(indices[i])), selection.op, axis, array.shape[axis],
                array.strides[axis], i > 0);
  }
  return offsets;
}

// `rest` has the axes that are not indexed, and the indices' stand before its axis `position`.
PickParameters places(Launch& launch, const View& rest, int position, const View& offsets) {
  const Index inner = element_count(part(rest.shape, position));
  return {nullptr,
          nullptr,
          launch.reads<Index>(offsets),
          nullptr,
          walk_of(rest, 0, position),
          walk_of(rest, position),
          {},
          divisor(offsets.size()),
          divisor(inner),
          rest.size() * offsets.size()};
}

// The offsets are sums of multiples of the strides of `array`.
void copy_picked(const View& out, const View& array, const Axes& indexed, int position,
                 const View& offsets) {
  const View rest = array.permuted(other_axes(indexed, array.rank()));
  const bool has_packs = position < rest.rank() && !contains(indexed, array.rank() - 1);
  const int width = has_packs ? pack_width({&array}) : 1;
  Launch launch;
  PickParameters parameters = places(launch, rest, position, offsets);
  parameters.array = launch.reads(array);
  parameters.picked = launch.writes(out);
  launch.run(kernel("indexing", "gather", {unit_name(array.item_size()), width}),
             threads(out.size() / width), parameters);
}

void gather(const Gather& op, const Call& call) {
  if (call.in().size == 0) throw Unsupported();
  const View array = on_device(call.in());
  copy_picked(allocate_on_device(call.out()), array, op.selection.axes, op.selection.position,
              offsets_for(op.selection, array, call.inputs.subspan(1)));
}

void scatter(const Scatter& op, const Call& call) {
  if (op.mode != Update::assign && is_complex(call.out().dtype)) throw Unsupported();
  const std::span<const Array> indices = call.inputs.subspan(2);
  const View out = take_over(call.out(), call.inputs[0]);
  const View offsets = offsets_for(op.selection, out, indices);
  if (offsets.size() == 0) return;
  View order;
  if (offsets.size() > 1) {
    order = temporary({offsets.size()}, Dtype::uint32);
    sort_rows(order, offsets.reshaped(order.shape), true);
  }
  const View updates =
      on_device(call.in(1)).broadcast(op.selection.picked_shape(out.shape, indices));
  Launch launch;
  PickParameters parameters =
      places(launch, out.permuted(other_axes(op.selection.axes, out.rank())), op.selection.position,
             offsets);
  parameters.array = launch.writes(out);
  parameters.picked = launch.reads(updates);
  parameters.order = launch.reads<unsigned>(order);
  parameters.updates = walk_of(updates);
  const Kernel& scatterer =
      op.mode == Update::assign
          ? kernel("indexing", "scatter", {unit_name(out.item_size()), "void"})
          : kernel("indexing", "scatter",
                   {out.dtype, fold_type(info(function_of(op.mode)).op, out.dtype)});
  launch.run(scatterer, threads(parameters.total), parameters);
}

}  // namespace

View checked_numbers(const char* op, const Node& indices, const Shape& shape, int axis, Index count,
                     Index stride) {
  const View numbers = temporary(shape, Dtype::int64);
  add_offsets(numbers, on_device(indices), op, axis, count, stride, false);
  return numbers.reshaped({numbers.size()});
}

void gather_entries(const View& out, const View& array, const View& offsets) {
  copy_picked(out, array, {0}, 0, offsets);
}

void add_indexing(Routines& routines) {
  routines.add<Gather, gather>(true);
  routines.add<Scatter, scatter>(true);
}

}  // namespace treadle::cuda
