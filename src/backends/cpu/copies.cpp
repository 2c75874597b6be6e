#include "backends/cpu/backend.h"
#include "ops/joining.h"
#include "ops/slicing.h"
#include "ops/views.h"

namespace treadle::cpu {
namespace {

// Two layouts of one shape, with axes merged only where both allow it.
struct Transfer {
  Shape shape;
  Strides to;
  Strides from;

  Transfer(const Shape& whole, const Strides& out, const Strides& in) {
    for (std::size_t axis = 0; axis < whole.size(); ++axis) {
      if (whole[axis] == 1) continue;
      Index length = whole[axis];
      if (!shape.empty() && to.back() == out[axis] * length && from.back() == in[axis] * length) {
        length *= take(shape.size() - 1).length;
      }
      shape.push_back(length);
      to.push_back(out[axis]);
      from.push_back(in[axis]);
    }
  }

  struct Axis {
    Index length = 1;
    Index to = 1;
    Index from = 1;
  };
  Axis take(std::size_t axis) {
    const Axis taken{shape[axis], to[axis], from[axis]};
    for (Shape* list : {&shape, &to, &from}) list->erase_at(axis);
    return taken;
  }
};

template <class P>
void copy_row_major(const P& /*view*/, const Call& call) {
  allocate(call.out());
  copy_into(call.out().data, row_major_strides(call.in().shape), call.in().shape, call.in());
}

void concatenate(const Concatenate& op, const Call& call) {
  Node& out = call.out();
  allocate(out);
  char* next = out.data;
  for (const Array& input : call.inputs) {
    copy_into(next, out.strides, input.shape(), node(input));
    next += input.shape()[op.axis] * out.strides[op.axis] * item_size(out);
  }
}

void slice(const Slice& op, const Call& call) {
  Node& out = call.out();
  Node view;
  view.dtype = out.dtype;
  view.shape = out.shape;
  op.view(view, call.in());
  allocate(out);
  copy_into(out.data, out.strides, out.shape, view);
}

void slice_update(const SliceUpdate& op, const Call& call) {
  Node& out = call.out();
  take_over(out, call.inputs[0]);
  copy_into(out.data + op.region.offset_in(out.strides) * item_size(out),
            op.region.strides_in(out.strides), op.region.shape, call.in(1));
}

}  // namespace

void copy_into(char* out, const Strides& strides, const Shape& shape, const Node& in) {
  if (element_count(shape) == 0) return;
  Transfer outer(shape, strides, broadcast_strides(in.shape, in.strides, shape));
  const Transfer::Axis last =
      outer.shape.empty() ? Transfer::Axis{} : outer.take(outer.shape.size() - 1);
  const auto* adjacent = std::ranges::find(outer.from, 1);
  const bool transposes = last.to == 1 && std::abs(last.from) > 1 && adjacent != outer.from.end();
  // The work is cut along this axis.
  const Transfer::Axis cut = transposes ? outer.take(adjacent - outer.from.begin()) : last;
  const Index piece = transposes ? 64 : 16384;
  const Index pieces = ceil_div(cut.length, piece);
  const Index cost = std::min(piece, cut.length) * (transposes ? last.length : 1) + 64;

  const Layout to(outer.shape, outer.to);
  const Layout from(outer.shape, outer.from);
  const Index size = item_size(in);
  const kernels::CopyKernels& copy = *kernels::active().copy;
  parallel_ranges(element_count(outer.shape) * pieces, cost, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Index start = i % pieces * piece;
      const Index count = std::min(piece, cut.length - start);
      char* target = out + (to.offset(i / pieces) + start * cut.to) * size;
      const char* source = in.data + (from.offset(i / pieces) + start * cut.from) * size;
      if (transposes) {
        copy.transposed(target, cut.to, source, last.from, count, last.length, size);
      } else {
        copy.strided(target, cut.to, source, cut.from, count, size);
      }
    }
  });
}

Array dense_copy(const Node& in, const Shape& shape) {
  Array copy = make_uninitialized(shape, in.dtype);
  copy_into(node(copy).data, node(copy).strides, shape, in);
  return copy;
}

Array with_adjacent_rows(const Array& in) {
  return in.shape().back() <= 1 || node(in).strides.back() == 1 ? in
                                                                : dense_copy(node(in), in.shape());
}

void take_over(Node& out, const Array& in) {
  if (is_donatable(in)) return share(out, node(in), node(in).strides);
  allocate(out);
  note_lost_donation(out, in);
  copy_into(out.data, out.strides, out.shape, node(in));
}

void add_copies(Routines& routines) {
  routines.add<Reshape, copy_row_major<Reshape>>();
  routines.add<Contiguous, copy_row_major<Contiguous>>();
  routines.add<Concatenate, concatenate>();
  routines.add<Slice, slice>();
  routines.add<SliceUpdate, slice_update>();
}

}  // namespace treadle::cpu
