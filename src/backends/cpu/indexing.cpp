#include "ops/shape/indexing.h"

#include "backends/cpu/backend.h"
#include "backends/cpu/crowding.h"
#include "base/summation.h"

namespace treadle::cpu {
namespace {

constexpr Index tile = 512;

// Where the picked entries lie: each is at `outer + offsets[i] + inner`.
struct Places {
  Shape rest_shape;
  Strides rest_strides;
  Layout outer;
  Layout inner;
  Index outer_count;
  Index inner_count;
  Index count;
  Index* offsets;

  Places(const Selection& selection, const Node& array, std::span<const Array> indices,
         Scratch& scratch)
      : rest_shape(permuted(array.shape,
                            other_axes(selection.axes, static_cast<int>(array.shape.size())))),
        rest_strides(permuted(array.strides,
                              other_axes(selection.axes, static_cast<int>(array.shape.size())))),
        outer(part(rest_shape, 0, selection.position), part(rest_strides, 0, selection.position)),
        inner(part(rest_shape, selection.position), part(rest_strides, selection.position)),
        outer_count(element_count(outer.shape)),
        inner_count(element_count(inner.shape)),
        count(element_count(selection.index_shape(indices))),
        offsets(scratch.take<Index>(count)) {
    const Shape shape = selection.index_shape(indices);
    parallel_ranges(count, 8 * std::ssize(indices), [&](Index begin, Index end) {
      std::fill(offsets + begin, offsets + end, 0);
      for (std::size_t i = 0; i < indices.size(); ++i) {
        const int axis = selection.axes[i];
        add_offsets(offsets + begin, selection.op, reader(node(indices[i]), shape), begin,
                    end - begin, axis, array.shape[axis], array.strides[axis]);
      }
    });
  }
};

void gather(const Gather& op, const Call& call) {
  const Node& in = call.in();
  Scratch scratch;
  const Places places(op.selection, in, call.inputs.subspan(1), scratch);
  allocate(call.out());
  const Index size = item_size(in);
  const kernels::CopyKernels& copy = *kernels::active().copy;
  parallel_ranges(
      places.outer_count * places.count, places.inner_count + 8, [&](Index begin, Index end) {
        for (Index entry = begin; entry < end;) {
          const Index first = entry % places.count;
          const Index run = std::min(places.count - first, end - entry);
          const char* source = in.data + places.outer.offset(entry / places.count) * size;
          char* out = call.out().data + entry * places.inner_count * size;
          entry += run;
          if (places.inner_count == 1) {
            copy.gather(out, source, places.offsets + first, run, size);
            continue;
          }
          for (Index i = first; i < first + run; ++i, out += places.inner_count * size) {
            places.inner.for_each_run(
                0, places.inner_count, [&](Index offset, Index done, Index length) {
                  copy.strided(out + done * size, 1, source + (places.offsets[i] + offset) * size,
                               places.inner.strides.back(), length, size);
                });
          }
        }
      });
}

template <class T>
void add_to(T& total, T term) {
  if constexpr (std::is_same_v<T, Complex64>) {
    total = {total.re + term.re, total.im + term.im};
  } else {
    total += term;
  }
}

// A scatter-add in which the crowded places are summed in more precision.
template <class T>
void add_with_wide_sums(T* out, const Places& places, const Crowding& crowding,
                        const Reader& updates) {
  const Index crowded = std::ssize(crowding.places());
  const Index width = std::min(tile, places.inner_count);
  const Index tiles = ceil_div(places.inner_count, tile);
  const Index height = tile / width;  // More than one row only if they are whole, and so adjacent.
  parallel_ranges(
      places.outer_count * tiles, places.count * (width + 8), [&](Index begin, Index end) {
        Scratch scratch;
        auto* sums = scratch.take<WideSum<T>>(crowded * width);
        T buffer[tile];
        Index within[tile];
        for (Index task = begin; task < end; ++task) {
          T* target = out + places.outer.offset(task / tiles);
          const Index start = task % tiles * tile;
          const Index columns = std::min(tile, places.inner_count - start);
          for (Index j = 0; j < columns; ++j) within[j] = places.inner.offset(start + j);
          const auto for_each_sum = [&](auto f) {
            for (Index i = 0; i < crowded; ++i) {
              for (Index j = 0; j < columns; ++j)
                f(sums[i * width + j], target[crowding.places()[i] + within[j]]);
            }
          };
          for_each_sum([](WideSum<T>& sum, T value) { sum.start(value); });
          for (Index first = 0; first < places.count; first += height) {
            const Index rows = std::min(height, places.count - first);
            const Index entry = task / tiles * places.count + first;
            const T* values =
                updates.lanes(entry * places.inner_count + start, rows * columns, buffer);
            for (Index i = first; i < first + rows; ++i, values += columns) {
              if (const Index place = crowding.place_of(i); place != Crowding::none) {
                for (Index j = 0; j < columns; ++j) sums[place * width + j].add(values[j]);
              } else {
                for (Index j = 0; j < columns; ++j)
                  add_to(target[places.offsets[i] + within[j]], values[j]);
              }
            }
          }
          for_each_sum([](const WideSum<T>& sum, T& value) { value = sum.value(); });
        }
      });
}

// Threads share out the places, never the indices, so updates to one place stay in order.
void scatter(const Scatter& op, const Call& call) {
  Node& out = call.out();
  take_over(out, call.inputs[0]);
  Scratch scratch;
  const std::span<const Array> indices = call.inputs.subspan(2);
  const Overwriting before = overwriting();
  const Places places(op.selection, out, indices, scratch);
  overwriting() = before;  // Those loops have written only the offsets.
  const Reader updates = reader(call.in(1), op.selection.picked_shape(out.shape, indices));
  if (op.mode == Update::add && is_inexact(out.dtype)) {
    const Crowding crowding(places.offsets, places.count, scratch);
    if (!crowding.places().empty()) {
      return visit_lane(out.dtype, [&]<class T>(T) {
        if constexpr (!std::is_integral_v<T>)
          add_with_wide_sums(reinterpret_cast<T*>(out.data), places, crowding, updates);
      });
    }
  }
  const Index size = item_size(out);
  const kernels::KernelSet& kernels = kernels::active();
  const Fn fn = function_of(op.mode);
  const kernels::Loop combine = kernels.elementwise->function(fn, out.dtype);
  const Index stride = places.inner.strides.back();

  const auto update_elements = [&](char* target, Index first_update, void* buffer) {
    for (Index i = 0; i < places.count; i += tile) {
      const Index count = std::min(tile, places.count - i);
      const void* values = updates.elements(first_update + i, count, buffer);
      if (op.mode == Update::assign) {
        kernels.copy->scatter(target, values, places.offsets + i, count, size);
      } else {
        kernels.fold->scatter(fn, out.dtype, target, values, places.offsets + i, count);
      }
    }
  };
  const auto update_run = [&](char* target, const void* values, Index count, void* buffer) {
    if (op.mode != Update::assign) {
      if (stride == 1) return combine(target, target, values, nullptr, count);
      kernels.copy->strided(buffer, 1, target, stride, count, size);
      combine(buffer, buffer, values, nullptr, count);
      values = buffer;
    }
    kernels.copy->strided(target, stride, values, 1, count, size);
  };

  const Index tiles = ceil_div(places.inner_count, tile);
  const Index cost = places.count * (std::min(tile, places.inner_count) + 8);
  parallel_ranges(places.outer_count * tiles, cost, [&](Index begin, Index end) {
    std::uint64_t buffers[2][tile];
    for (Index task = begin; task < end; ++task) {
      char* target = out.data + places.outer.offset(task / tiles) * size;
      const Index first_entry = task / tiles * places.count;
      if (places.inner_count == 1) {
        update_elements(target, first_entry, buffers[0]);
        continue;
      }
      const Index start = task % tiles * tile;
      for (Index i = 0; i < places.count; ++i) {
        places.inner.for_each_run(
            start, std::min(tile, places.inner_count - start),
            [&](Index offset, Index done, Index length) {
              const Index first_update = (first_entry + i) * places.inner_count + start + done;
              update_run(target + (places.offsets[i] + offset) * size,
                         updates.elements(first_update, length, buffers[0]), length, buffers[1]);
            });
      }
    }
  });
}

}  // namespace

void add_offsets(Index* offsets, const char* op, const Reader& indices, Index start, Index count,
                 int axis, Index length, Index stride) {
  const kernels::Loop cast = kernels::active().elementwise->cast(Dtype::int64, indices.dtype());
  const Index lowest = is_unsigned(indices.dtype()) ? 0 : -length;
  Index lanes[tile];
  Index values[tile];
  for (Index done = 0; done < count; done += tile) {
    const Index run = std::min(tile, count - done);
    cast(values, indices.lanes(start + done, run, lanes), nullptr, nullptr, run);
    for (Index i = 0; i < run; ++i) {
      const Index index = values[i];
      if (index < lowest || index >= length) {
        fail_out_of_bounds(op, Scalar::load(lowest == 0 ? Dtype::uint64 : Dtype::int64, &index),
                           axis, length);
      }
      offsets[done + i] += (index < 0 ? index + length : index) * stride;
    }
  }
}

void add_indexing(Routines& routines) {
  routines.add<Gather, gather>();
  routines.add<Scatter, scatter>();
}

}  // namespace treadle::cpu
