#include "backends/cpu/backend.h"
#include "ops/shape/joining.h"
#include "ops/shape/slicing.h"
#include "ops/shape/views.h"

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

  /// The axis that makes the best matrix with `columns`, the last one: that along which the source
  /// is adjacent, or else the next that is long enough to be worth a call.
  Axis take_rows(const Axis& columns) {
    constexpr Index least_copied = 64;
    if (shape.empty()) return {};
    const auto is_long = [&](std::size_t axis) {
      return shape[axis] * columns.length >= least_copied;
    };
    const std::size_t adjacent = std::ranges::find(from, 1) - from.begin();
    if (adjacent < shape.size() && is_long(adjacent)) return take(adjacent);
    std::size_t axis = shape.size() - 1;
    while (axis > 0 && !is_long(axis)) --axis;
    return take(axis);
  }
};

constexpr Index tile_size = 16384;

void copy_strided(char* out, const Strides& out_strides, const char* in, const Strides& in_strides,
                  const Shape& shape, Index size) {
  if (element_count(shape) == 0) return;
  Transfer outer(shape, out_strides, in_strides);
  const Transfer::Axis columns =
      outer.shape.empty() ? Transfer::Axis{} : outer.take(outer.shape.size() - 1);
  const Transfer::Axis rows = outer.take_rows(columns);
  // A transposing tile uses whole cache lines on both sides.
  const Index least_height = rows.from == 1 && std::abs(columns.from) > 1 ? 64 : 1;
  const Index height = std::min(rows.length, std::max(least_height, tile_size / columns.length));
  const Index width = std::min(columns.length, round_up(tile_size / height, 64));
  const Index bands = ceil_div(rows.length, height);
  const Index pieces = ceil_div(columns.length, width);

  const Layout to(outer.shape, outer.to);
  const Layout from(outer.shape, outer.from);
  const kernels::CopyKernels& copy = *kernels::active().copy;
  const Index tiles = element_count(outer.shape) * bands * pieces;
  parallel_ranges(tiles, height * width + 64, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Index matrix = i / pieces / bands;
      const Index row = i / pieces % bands * height;
      const Index column = i % pieces * width;
      copy.matrix(out + (to.offset(matrix) + row * rows.to + column * columns.to) * size,
                  {rows.to, columns.to},
                  in + (from.offset(matrix) + row * rows.from + column * columns.from) * size,
                  {rows.from, columns.from}, std::min(height, rows.length - row),
                  std::min(width, columns.length - column), size);
    }
  });
}

template <class P>
void copy_row_major(const P& /*view*/, const Call& call) {
  allocate(call.out());
  copy_into(call.out().data, row_major_strides(call.in().shape), call.in().shape, call.in());
}

void concatenate(const Concatenate& op, const Call& call) {
  Node& out = call.out();
  allocate(out);
  const auto copy_parts = [&](int cut, Index first, Index count) {
    char* next = out.data + first * out.strides[cut] * item_size(out);
    for (const Array& input : call.inputs) {
      const Node& in = node(input);
      Shape shape = in.shape;
      if (cut != op.axis) shape[cut] = count;
      copy_strided(next, out.strides, in.data + first * in.strides[cut] * item_size(in), in.strides,
                   shape, item_size(in));
      next += in.shape[op.axis] * out.strides[op.axis] * item_size(out);
    }
  };
  // Narrow parts share cache lines, so all of them fill one band of the result before the next.
  constexpr Index widest_narrow = 256;
  const int cut = static_cast<int>(
      std::ranges::max_element(out.shape.begin(), out.shape.begin() + op.axis) - out.shape.begin());
  const Index width = out.shape[op.axis] * out.strides[op.axis] / std::ssize(call.inputs);
  if (op.axis == 0 || width > widest_narrow) return copy_parts(op.axis, 0, 0);
  const Index entry = out.size / out.shape[cut];
  const Index band = ceil_div(std::max(tile_size, 1024 * std::ssize(call.inputs)), entry);
  parallel_each(ceil_div(out.shape[cut], band), band * entry, [&](Index i) {
    copy_parts(cut, i * band, std::min(band, out.shape[cut] - i * band));
  });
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
  copy_strided(out, strides, in.data, broadcast_strides(in.shape, in.strides, shape), shape,
               item_size(in));
}

bool is_transposed(const Node& in) {
  constexpr Index line_bytes = 64;
  constexpr Index shortest_row = 64;
  if (in.size < tile_size || in.strides.back() == 1) return false;
  const Layout layout(in.shape, in.strides);
  return std::abs(layout.strides.back()) * item_size(in) >= line_bytes &&
         layout.shape.back() >= shortest_row && std::ranges::count(layout.strides, 1) > 0 &&
         std::ranges::count(layout.strides, 0) == 0;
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
