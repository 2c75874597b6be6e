#include "backends/cpu/scatter.h"

#include <bit>
#include <limits>

#include "backends/cpu/crowding.h"
#include "backends/cpu/places.h"
#include "base/summation.h"
#include "treadle/runtime.h"

namespace treadle::cpu {
namespace {

using kernels::selection_kernels;

constexpr Index tile = Places::tile;
// Shorter entries are updated element by element.
constexpr Index shortest_row = 16;
static_assert(shortest_row <= Places::most_pieces);

// Whether a sum is better kept wide in every place, than only in those that are found crowded. That
// search is cheap where each offset serves many elements.
bool is_dense(const Places& places, Index size) {
  const Index sharing = places.outer_count * places.inner_count;
  const Index updates = sharing * places.count;
  return places.inner_count < shortest_row &&
         (sharing < 8 ? updates >= size / 2 : updates / 16 >= size);
}

// Asks for the places of a tile all at once, if they lie among more `bytes` than a cache holds.
// It must be inlined, or GCC takes it for a function with no effect.
__attribute__((always_inline)) inline void prefetch_places(const char* data, Index size,
                                                           Index origin, const Index* offsets,
                                                           Index count, Index bytes) {
  if (bytes <= 2 << 20) return;
  for (Index i = 0; i < count; ++i) __builtin_prefetch(data + (origin + offsets[i]) * size, 1, 2);
}

// Adds the entries from `begin` to `end` to the wide sums of `size` places from `start` on.
void add_entries(char* sums, Index start, Index size, const Places& places, const Reader& updates,
                 Index begin, Index end) {
  const Index sum_size = 2 * static_cast<Index>(size_of(updates.dtype()));
  std::uint64_t buffer[tile];
  const auto add_tile = [&](Index origin, const Index* offsets, Index first, Index count) {
    prefetch_places(sums, sum_size, origin - start, offsets, count, size * sum_size);
    selection_kernels().add_to_sums(updates.dtype(), sums, origin - start, offsets,
                                    updates.elements(first, count, buffer), count);
  };
  places.for_each_tile(begin, end, places.pieces(1), add_tile);
}

// Adding it changes no value, not even a zero's sign.
template <class T>
constexpr T negative_zero = -0.0F;
template <>
constexpr Complex64 negative_zero<Complex64> = {-0.0F, -0.0F};

// For a small target that takes many entries. Each of the `parts`, which the shapes alone fix, has
// its own sums, and those are merged in order.
template <class T>
void add_in_parts(WideSum<T>* sums, Index size, const Places& places, const Reader& updates,
                  Index parts) {
  const Index entries = places.outer_count * places.count;
  const Index stride = round_up(size, 16);
  Scratch scratch;
  auto* partials = scratch.take<WideSum<T>>(parts * stride);
  parallel_for(parts, [&](Index part) {
    WideSum<T>* own = partials + part * stride;
    for (Index i = 0; i < size; ++i) own[i].start(negative_zero<T>);
    add_entries(reinterpret_cast<char*>(own), 0, size, places, updates, entries * part / parts,
                entries * (part + 1) / parts);
  });
  for (Index part = 0; part < parts; ++part) {
    for (Index i = 0; i < size; ++i) sums[i].merge(partials[part * stride + i]);
  }
}

// `places` and `out` are row-major.
void add_densely(Node& out, const Reader& old, const Places& places, const Reader& updates) {
  constexpr Index most_parts = 64;
  constexpr Index least_part = 16384;
  const kernels::SelectionKernels& kernel = selection_kernels();
  const Index size = item_size(out);
  const Index slab_size = out.size / places.slabs;
  const Index entries = places.outer_count * places.count / places.slabs;
  const Index terms = entries * places.inner_count;
  const Index parts =
      places.slabs > 1 ? 1 : std::min(most_parts, terms / std::max(least_part, 16 * out.size));
  parallel_ranges(places.slabs, 4 * (slab_size + terms), [&](Index begin, Index end) {
    Scratch scratch;
    char* sums = scratch.take(slab_size * 2 * size);
    std::uint64_t buffer[tile];
    for (Index slab = begin; slab < end; ++slab) {
      const Index start = slab * slab_size;
      for (Index i = 0; i < slab_size; i += tile) {
        const Index count = std::min(tile, slab_size - i);
        kernel.start_sums(out.dtype, sums + i * 2 * size, old.elements(start + i, count, buffer),
                          count);
      }
      if (parts > 1) {
        visit_lane(out.dtype, [&]<class T>(T) {
          if constexpr (!std::is_integral_v<T>)
            add_in_parts(reinterpret_cast<WideSum<T>*>(sums), out.size, places, updates, parts);
        });
      } else {
        add_entries(sums, start, slab_size, places, updates, slab * entries, (slab + 1) * entries);
      }
      kernel.finish_sums(out.dtype, out.data + start * size, sums, slab_size);
    }
  });
}

// Applies the short entries from `begin` to `end` to `data`, which is laid out as `out` is.
void update_entries(char* data, const Node& out, Update mode, const Places& places,
                    const Reader& updates, Index begin, Index end) {
  const bool is_whole = mode == Update::assign && places.inner.is_contiguous();
  const Places::Pieces pieces = places.pieces(is_whole ? places.inner_count : 1);
  const Index size = item_size(out);
  const Index reach = out.size * size / std::max(places.outer_count, places.slabs);
  const auto update_tile = [&](Index origin, const Index* offsets, Index first, Index count) {
    prefetch_places(data, size, origin, offsets, count, reach);
    std::uint64_t buffer[tile];
    char* target = data + origin * size;
    const Index step = tile / pieces.width;
    for (Index i = 0; i < count; i += step) {
      const Index run = std::min(step, count - i);
      const void* values = updates.elements((first + i) * pieces.width, run * pieces.width, buffer);
      if (mode == Update::assign) {
        selection_kernels().scatter(target, values, offsets + i, run, size, pieces.width);
      } else {
        selection_kernels().combine(function_of(mode), out.dtype, target, values, offsets + i, run);
      }
    }
  };
  places.for_each_tile(begin, end, pieces, update_tile);
}

// Whether a result stays the same, bit for bit, however its updates are bracketed.
bool is_associative(Update mode, Dtype dtype) {
  if (mode == Update::assign || is_complex(dtype)) return false;
  return is_integer(dtype) || mode == Update::maximum || mode == Update::minimum;
}

template <class T>
T identity_of(Update mode) {
  using Limits = std::numeric_limits<T>;
  if (mode == Update::maximum) return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  if (mode == Update::minimum) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return mode == Update::add ? 0 : 1;
}

// Each part of the entries goes to its own copy of a small row-major target. The copies are then
// combined in order.
void update_copies(Node& out, Update mode, const Places& places, const Reader& updates,
                   Index parts) {
  Scratch scratch;
  const Index bytes = round_up(out.size * item_size(out), 128);
  char* copies = scratch.take(parts * bytes);
  parallel_for(parts, [&](Index part) {
    char* copy = copies + part * bytes;
    visit_lane(out.dtype, [&]<class T>(T) {
      if constexpr (std::is_arithmetic_v<T>)
        std::fill_n(reinterpret_cast<T*>(copy), out.size, identity_of<T>(mode));
    });
    update_entries(copy, out, mode, places, updates, places.count * part / parts,
                   places.count * (part + 1) / parts);
  });
  const kernels::Loop combine =
      kernels::active().elementwise->function(function_of(mode), out.dtype);
  for (Index part = 0; part < parts; ++part)
    combine(out.data, out.data, copies + part * bytes, nullptr, out.size);
}

// For short entries, of which none is crowded.
void update_elements(Node& out, Update mode, const Places& places, const Reader& updates) {
  const Index groups = std::max(places.outer_count, places.slabs);
  const Index entries = places.outer_count * places.count / groups;
  const Index cost = 4 * (places.inner_count + 1);
  if (groups == 1 && is_associative(mode, out.dtype) && is_row_major(out.shape, out.strides)) {
    const Index parts = std::min(task_count(entries, cost), entries / (8 * out.size));
    if (parts > 1) return update_copies(out, mode, places, updates, parts);
  }
  parallel_ranges(groups, entries * cost, [&](Index begin, Index end) {
    update_entries(out.data, out, mode, places, updates, begin * entries, end * entries);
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

// For short entries, of which some are crowded.
template <class T>
void add_crowded_elements(T* out, const Places& places, const Index* offsets,
                          const Crowding& crowding, const Reader& updates) {
  const Index crowded = std::ssize(crowding.places());
  const Places::Pieces within = places.pieces(1);
  const Index width = within.count;
  parallel_ranges(places.outer_count, places.count * (width + 8), [&](Index begin, Index end) {
    Scratch scratch;
    auto* sums = scratch.take<WideSum<T>>(crowded * width);
    T buffer[tile];
    for (Index row = begin; row < end; ++row) {
      T* target = out + places.outer.offset(row);
      const auto for_each_sum = [&](auto f) {
        for (Index i = 0; i < crowded; ++i) {
          for (Index j = 0; j < width; ++j)
            f(sums[i * width + j], target[crowding.places()[i] + within.offsets[j]]);
        }
      };
      for_each_sum([](WideSum<T>& sum, T value) { sum.start(value); });
      for (Index first = 0; first < places.count; first += tile / width) {
        const Index count = std::min(tile / width, places.count - first);
        const T* values =
            updates.lanes((row * places.count + first) * width, count * width, buffer);
        for (Index i = first; i < first + count; ++i, values += width) {
          if (const Index place = crowding.place_of(i); place != Crowding::none) {
            for (Index j = 0; j < width; ++j) sums[place * width + j].add(values[j]);
          } else {
            for (Index j = 0; j < width; ++j)
              add_to(target[offsets[i] + within.offsets[j]], values[j]);
          }
        }
      }
      for_each_sum([](const WideSum<T>& sum, T& value) { value = sum.value(); });
    }
  });
}

// Updates long entries. A task has one outer position, a tile of columns, and the places that a
// hash gives to one of some owners.
class RowUpdater {
 public:
  RowUpdater(Node& out, Update mode, const Places& places, const Index* offsets,
             const Crowding& crowding, const Reader& updates)
      : out_(out),
        places_(places),
        offsets_(offsets),
        crowding_(crowding),
        updates_(updates),
        combine_(mode == Update::assign
                     ? nullptr
                     : kernels::active().elementwise->function(function_of(mode), out.dtype)),
        size_(item_size(out)),
        tiles_(ceil_div(places.inner_count, tile)) {}

  void run() {
    const Index width = std::min(tile, places_.inner_count);
    const Index tasks = places_.outer_count * tiles_;
    const Index threads = thread_count();
    // Each owner looks at every offset, which must cost little beside its share of the rows.
    if (tasks < 4 * threads && task_count(places_.count, width + 32) > 1)
      owners_ = std::clamp<Index>(width * size_ / 32, 1, threads);
    // Neighbours have one owner, or a core's prefetching would take lines that another is writing.
    const Index granule = std::min(16384 / size_, out_.size / places_.outer_count / (64 * owners_));
    granule_bits_ = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(granule / 2)));
    const Index cost = places_.count * (width + 32) / owners_;
    parallel_ranges(tasks * owners_, cost, [&](Index begin, Index end) {
      Scratch scratch;
      char* sums = scratch.take(std::ssize(crowding_.places()) * width * 2 * size_);
      for (Index task = begin; task < end; ++task) run_task(task % tasks, task / tasks, sums);
    });
  }

 private:
  struct Columns {
    char* target;  // The outer position.
    Index start;
    Index count;
  };

  Index owner_of(Index offset) const {
    const std::uint64_t hash =
        static_cast<std::uint64_t>(offset >> granule_bits_) * 0x9e3779b97f4a7c15 >> 32;
    return static_cast<Index>(hash * owners_ >> 32);
  }

  void read(void* row, const Columns& columns, Index place) const {
    places_.inner.for_each_run(columns.start, columns.count, [&](Index at, Index done, Index run) {
      copy_.strided(static_cast<char*>(row) + done * size_, 1,
                    columns.target + (place + at) * size_, places_.inner.strides.back(), run,
                    size_);
    });
  }
  void write(const Columns& columns, Index place, const void* row) const {
    places_.inner.for_each_run(columns.start, columns.count, [&](Index at, Index done, Index run) {
      copy_.strided(columns.target + (place + at) * size_, places_.inner.strides.back(),
                    static_cast<const char*>(row) + done * size_, 1, run, size_);
    });
  }

  void update(const Columns& columns, Index place, const void* values, void* buffer) const {
    if (combine_ == nullptr) return write(columns, place, values);
    if (places_.inner.is_contiguous()) {
      char* row = columns.target + (place + columns.start) * size_;
      return combine_(row, row, values, nullptr, columns.count);
    }
    read(buffer, columns, place);
    combine_(buffer, buffer, values, nullptr, columns.count);
    write(columns, place, buffer);
  }

  void run_task(Index task, Index owner, char* sums) const {
    const kernels::SelectionKernels& kernel = selection_kernels();
    const Index start = task % tiles_ * tile;
    const Columns columns{out_.data + places_.outer.offset(task / tiles_) * size_, start,
                          std::min(tile, places_.inner_count - start)};
    const std::vector<Index>& crowded = crowding_.places();
    const Index sums_size = columns.count * 2 * size_;
    std::uint64_t buffers[2][tile];
    const auto update_of = [&](Index entry) {
      const Index number = task / tiles_ * places_.count + entry;
      return updates_.elements(number * places_.inner_count + start, columns.count, buffers[0]);
    };

    for (Index i = 0; i < std::ssize(crowded); ++i) {
      if (owner_of(crowded[i]) != owner) continue;
      read(buffers[1], columns, crowded[i]);
      kernel.start_sums(out_.dtype, sums + i * sums_size, buffers[1], columns.count);
    }
    const Index asked_for = std::min<Index>(columns.count * size_, 1024);
    const Index ahead = asked_for > 256 ? 3 : 8;
    const bool is_plain = places_.inner.is_contiguous() && updates_.layout().is_contiguous();
    for (Index first = 0; first < places_.count; first += tile) {
      Index owned[tile];
      Index count = 0;
      for (Index i = first; i < std::min(first + tile, places_.count); ++i) {
        owned[count] = i;
        count += owner_of(offsets_[i]) == owner ? 1 : 0;
      }
      for (Index i = 0; i < count; ++i) {
        if (is_plain && i + ahead < count) {
          prefetch_bytes(columns.target + (offsets_[owned[i + ahead]] + start) * size_, asked_for);
          prefetch_bytes(update_of(owned[i + ahead]), asked_for);
        }
        const Index sum = crowded.empty() ? Crowding::none : crowding_.place_of(owned[i]);
        if (sum == Crowding::none) {
          update(columns, offsets_[owned[i]], update_of(owned[i]), buffers[1]);
        } else {
          kernel.add_to_sums(out_.dtype, sums + sum * sums_size, 0, nullptr, update_of(owned[i]),
                             columns.count);
        }
      }
    }
    for (Index i = 0; i < std::ssize(crowded); ++i) {
      if (owner_of(crowded[i]) != owner) continue;
      kernel.finish_sums(out_.dtype, buffers[1], sums + i * sums_size, columns.count);
      write(columns, crowded[i], buffers[1]);
    }
  }

  Node& out_;
  const Places& places_;
  const Index* offsets_;
  const Crowding& crowding_;
  const Reader& updates_;
  kernels::Loop combine_;  // Null to assign.
  const kernels::CopyKernels& copy_ = *kernels::active().copy;
  Index size_;
  Index tiles_;
  Index owners_ = 1;
  int granule_bits_ = 0;
};

}  // namespace

void scatter(const Scatter& op, const Call& call) {
  Node& out = call.out();
  const std::span<const Array> indices = call.inputs.subspan(2);
  const Strides row_major = row_major_strides(out.shape);
  Places places(op.selection, out.shape, row_major, indices);
  if (places.count == 0) return take_over(out, call.inputs[0]);
  const Reader updates = reader(call.in(1), op.selection.picked_shape(out.shape, indices));
  const bool may_drift =
      op.mode == Update::add && is_inexact(out.dtype) && places.depth > Crowding::most_plain_terms;
  Scratch scratch;
  if (may_drift && is_dense(places, out.size)) {
    if (places.outer_count > 1) places.store(scratch);
    allocate(out);
    return add_densely(out, reader(call.in()), places, updates);
  }

  take_over(out, call.inputs[0]);
  const Overwriting before = overwriting();
  if (out.strides != row_major) places = Places(op.selection, out.shape, out.strides, indices);
  const bool has_rows = places.inner_count >= shortest_row;
  const bool stores_offsets = has_rows || may_drift || places.outer_count > 1;
  const Index* offsets = stores_offsets ? places.store(scratch) : nullptr;
  overwriting() = before;  // Those loops have written only the offsets.

  const Crowding crowding = may_drift ? Crowding(offsets, places.count, scratch) : Crowding();
  if (has_rows) return RowUpdater(out, op.mode, places, offsets, crowding, updates).run();
  if (crowding.places().empty()) return update_elements(out, op.mode, places, updates);
  visit_lane(out.dtype, [&]<class T>(T) {
    if constexpr (!std::is_integral_v<T>)
      add_crowded_elements(reinterpret_cast<T*>(out.data), places, offsets, crowding, updates);
  });
}

}  // namespace treadle::cpu
