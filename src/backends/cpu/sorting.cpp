#include "backends/cpu/backend.h"
#include "ops/reduce/sort.h"
#include "treadle/runtime.h"

namespace treadle::cpu {
namespace {

const kernels::SortKernels& sort_kernels() { return *kernels::active().sort; }

// Sorts `keys` in place. With `shared`, all threads take part.
template <class Key>
void sort_keys(const kernels::KeySort<Key>& kernel, Key* keys, Key* spare, Index count, Index kth,
               bool shared) {
  if (!shared || kth >= 0) return kernel.sort(keys, keys, spare, count, kth);
  Key* from = keys;
  std::vector<Index> bounds{0, count};
  for (; std::ssize(bounds) <= 4 * thread_count(); std::swap(from, spare)) {
    std::vector<Index> finer(2 * bounds.size() - 1, count);
    parallel_for(std::ssize(bounds) - 1, [&](Index i) {
      finer[2 * i] = bounds[i];
      finer[2 * i + 1] =
          bounds[i] + kernel.split(spare + bounds[i], from + bounds[i], bounds[i + 1] - bounds[i]);
    });
    bounds = std::move(finer);
  }
  parallel_for(std::ssize(bounds) - 1, [&](Index i) {
    kernel.sort(keys + bounds[i], from + bounds[i], spare + bounds[i], bounds[i + 1] - bounds[i],
                -1);
  });
}

// Sorts one row at a time, with memory from `scratch`.
class RowSorter {
 public:
  RowSorter(const Sort& op, const Call& call, bool shared, Scratch& scratch)
      : op_(op),
        in_(reader(call.in())),
        out_(call.out()),
        length_(call.in().shape.back()),
        shared_(shared),
        scratch_(scratch),
        keys_(scratch.take(length_ * in_.lane_size())) {}

  void run(Index row) {
    const Index start = row * length_;
    // A partition's values and positions must agree, so both come from the positions.
    if (encode(start) && !op_.gives_positions && op_.kth < 0) return write_sorted_keys(start);
    Index* order = sorting_order();
    char* out = out_.data + start * item_size(out_);
    if (op_.gives_positions) {
      std::copy_n(order, length_, reinterpret_cast<std::uint32_t*>(out));
    } else {
      kernels::active().copy->gather(out, in_.elements(start, length_, keys_), order, length_,
                                     item_size(out_));
    }
  }

 private:
  template <class F>
  void for_each_tile(const F& f) const {
    constexpr Index tile = 8192;
    const auto run_tile = [&](Index i) {
      f(i * tile, std::min(tile, length_ - i * tile), keys_ + i * tile * in_.lane_size());
    };
    if (shared_) return parallel_each(ceil_div(length_, tile), tile, run_tile);
    for (Index i = 0; i * tile < length_; ++i) run_tile(i);
  }

  // False if the keys cannot tell apart some values that tie, such as -0 and +0.
  bool encode(Index start) {
    std::atomic<bool> is_exact = true;
    for_each_tile([&](Index at, Index count, void* keys) {
      if (!sort_kernels().encode(keys, in_.dtype(), in_.lanes(start + at, count, keys), count))
        is_exact = false;
    });
    return is_exact;
  }

  void write_sorted_keys(Index start) {
    if (spare_ == nullptr) spare_ = scratch_.take(length_ * in_.lane_size());
    const auto sort_as = [&]<class Key>(const kernels::KeySort<Key>& kernel) {
      sort_keys(kernel, reinterpret_cast<Key*>(keys_), static_cast<Key*>(spare_), length_, -1,
                shared_);
    };
    in_.lane_size() == 4 ? sort_as(sort_kernels().narrow) : sort_as(sort_kernels().wide);
    const Writer out(out_.data, out_.dtype);
    for_each_tile([&](Index at, Index count, void* keys) {
      void* values = out.target(start + at, keys);
      sort_kernels().decode(values, in_.dtype(), keys, count);
      out.write(start + at, count, values);
    });
  }

  // 32 bits of a key go above its position, which breaks ties. A longer key takes two such sorts,
  // of which the second keeps the order of the first among its ties.
  Index* sorting_order() {
    const bool is_wide = in_.lane_size() == 8;
    if (entries_ == nullptr) entries_ = scratch_.take<Index>((is_wide ? 3 : 2) * length_);
    const auto sort_by = [&](Index* order, Index kth, const auto& digit) {
      for (Index i = 0; i < length_; ++i)
        order[i] = Index{static_cast<std::int32_t>(digit(i))} << 32 | i;
      sort_keys(sort_kernels().wide, order, entries_ + length_, length_, kth, shared_);
      for (Index i = 0; i < length_; ++i) order[i] &= 0xffffffff;
    };
    if (!is_wide) {
      sort_by(entries_, op_.kth,
              [&](Index i) { return reinterpret_cast<const std::int32_t*>(keys_)[i]; });
      return entries_;
    }
    const auto* keys = reinterpret_cast<const Index*>(keys_);
    Index* by_low_half = entries_ + 2 * length_;
    sort_by(by_low_half, -1, [&](Index i) { return keys[i] ^ 0x80000000; });
    sort_by(entries_, op_.kth, [&](Index i) { return keys[by_low_half[i]] >> 32; });
    for (Index i = 0; i < length_; ++i) entries_[i] = by_low_half[entries_[i]];
    return entries_;
  }

  const Sort& op_;
  Reader in_;
  Node& out_;
  Index length_;
  bool shared_;
  Scratch& scratch_;
  char* keys_;
  void* spare_ = nullptr;
  Index* entries_ = nullptr;
};

void sort(const Sort& op, const Call& call) {
  const Index length = call.in().shape.back();
  const Index rows = call.in().size / length;
  allocate(call.out());
  const bool shared = rows < thread_count() && length >= 16384 && op.kth < 0;
  const auto sort_rows = [&](Index begin, Index end) {
    Scratch scratch;
    RowSorter sorter(op, call, shared, scratch);
    for (Index row = begin; row < end; ++row) sorter.run(row);
  };
  shared ? sort_rows(0, rows) : parallel_ranges(rows, 32 * length + 256, sort_rows);
}

void search_sorted(const SearchSorted& op, const Call& call) {
  constexpr Index tile = 512;
  const Reader values = reader(call.in(0));
  const Index length = call.in(1).size;
  Scratch scratch;
  const void* sorted =
      reader(call.in(1))
          .lanes(0, length, static_cast<void*>(scratch.take(length * values.lane_size())));
  allocate(call.out());
  parallel_ranges(call.out().size, 256, [&](Index begin, Index end) {
    std::uint64_t buffer[tile];
    for (Index start = begin; start < end; start += tile) {
      const Index count = std::min(tile, end - start);
      sort_kernels().search(reinterpret_cast<std::uint32_t*>(call.out().data) + start,
                            values.dtype(), sorted, length, values.lanes(start, count, buffer),
                            count, op.right);
    }
  });
}

}  // namespace

void add_sorting(Routines& routines) {
  routines.add<Sort, sort>();
  routines.add<SearchSorted, search_sorted>();
}

}  // namespace treadle::cpu
