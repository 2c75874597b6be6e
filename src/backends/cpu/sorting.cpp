#include <bit>
#include <cstring>
#include <numeric>

#include "backends/cpu/backend.h"
#include "kernels/ranking.h"
#include "kernels/selection.h"
#include "ops/reduce/sort.h"
#include "treadle/runtime.h"

namespace treadle::cpu {
namespace {

using kernels::ranking_kernels;
using kernels::selection_kernels;

constexpr Index shortest_shared = 16384;

const kernels::SortKernels& sort_kernels() { return *kernels::active().sort; }

// The half of a table of kernels that serves keys of this type.
template <class Key, class Table>
const auto& for_keys(const Table& table) {
  if constexpr (sizeof(Key) == 4) {
    return table.narrow;
  } else {
    return table.wide;
  }
}

// Sorts `keys` in place. With `shared`, all threads take part.
template <class Key>
void sort_keys(Key* keys, Key* spare, Index count, Index kth, bool shared = false) {
  const kernels::KeySort<Key>& kernel = for_keys<Key>(sort_kernels());
  if (!shared || kth >= 0 || count < shortest_shared)
    return kernel.sort(keys, keys, spare, count, kth);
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
template <class Key>
class RowSorter {
 public:
  RowSorter(const Sort& op, const Node& in, Node& out, bool shared, Scratch& scratch)
      : op_(op),
        in_(reader(in)),
        out_(out),
        length_(in.shape.back()),
        size_(item_size(out)),
        extremes_(op.kth < 0 ? length_ : std::min(op.kth + 1, length_ - op.kth)),
        shared_(shared),
        scratch_(scratch),
        keys_(scratch.take<Key>(length_)) {}

  void run(Index row) {
    const Index start = row * length_;
    // A partition's values and positions must agree, so both come from the positions.
    if (encode(start) && !op_.gives_positions && op_.kth < 0) return write_sorted_keys(start);
    if (entries_ == nullptr) entries_ = scratch_.take<Index>(2 * length_);
    if (8 * extremes_ <= length_) return move_extremes(start);
    const Index* order = sorting_order(length_, op_.kth);
    const void* values = op_.gives_positions ? nullptr : in_.elements(start, length_, keys_);
    for_each_tile(length_, [&](Index at, Index count) {
      char* out = out_.data + (start + at) * size_;
      if (op_.gives_positions) {
        std::copy_n(order + at, count, reinterpret_cast<std::uint32_t*>(out));
      } else {
        selection_kernels().gather(out, values, order + at, count, size_, 1);
      }
    });
  }

 private:
  template <class F>
  void for_each_tile(Index count, const F& f) const {
    constexpr Index tile = 8192;
    const auto run_tile = [&](Index i) { f(i * tile, std::min(tile, count - i * tile)); };
    if (shared_) return parallel_each(ceil_div(count, tile), tile, run_tile);
    for (Index i = 0; i * tile < count; ++i) run_tile(i);
  }

  // False if the keys cannot tell apart some values that tie, such as -0 and +0.
  bool encode(Index start) {
    std::atomic<bool> is_exact = true;
    for_each_tile(length_, [&](Index at, Index count) {
      void* keys = keys_ + at;
      if (!sort_kernels().encode(keys, in_.dtype(), in_.lanes(start + at, count, keys), count))
        is_exact = false;
    });
    return is_exact;
  }

  // Wide keys that 32 bits hold, as most integers are, sort several times faster so.
  bool sort_as_narrow() {
    const auto fits = [](Key key) { return std::in_range<std::int32_t>(key); };
    if (sizeof(Key) == 4 || !std::all_of(keys_, keys_ + length_, fits)) return false;
    auto* narrow = reinterpret_cast<std::int32_t*>(spare_);
    for_each_tile(length_,
                  [&](Index at, Index count) { std::copy_n(keys_ + at, count, narrow + at); });
    sort_keys(narrow, narrow + length_, length_, -1, shared_);
    for_each_tile(length_,
                  [&](Index at, Index count) { std::copy_n(narrow + at, count, keys_ + at); });
    return true;
  }

  void write_sorted_keys(Index start) {
    if (spare_ == nullptr) spare_ = scratch_.take<Key>(length_);
    if (!sort_as_narrow()) sort_keys(keys_, spare_, length_, -1, shared_);
    const Writer out(out_.data, out_.dtype);
    for_each_tile(length_, [&](Index at, Index count) {
      void* values = out.target(start + at, static_cast<void*>(keys_ + at));
      sort_kernels().decode(values, in_.dtype(), keys_ + at, count);
      out.write(start + at, count, values);
    });
  }

  // Orders the positions of the first `count` keys. A key goes above its position, which breaks
  // ties. If its last bits do not fit, they then order each run of keys that agree in the others.
  Index* sorting_order(Index count, Index kth) {
    using Bits = std::uint64_t;
    constexpr bool is_wide = sizeof(Key) == 8;
    Key least = is_wide ? keys_[0] : INT32_MIN;
    Key greatest = is_wide ? keys_[0] : INT32_MAX;
    for (Index i = 0; is_wide && i < count; ++i) {
      least = std::min(least, keys_[i]);
      greatest = std::max(greatest, keys_[i]);
    }
    const auto distance = [least](Key key) { return Bits(Index{key}) - Bits(Index{least}); };
    const int position_bits = static_cast<int>(std::bit_width(Bits(count - 1)));
    const Index position_mask = (Index{1} << position_bits) - 1;
    const int dropped =
        std::max(0, static_cast<int>(std::bit_width(distance(greatest))) + position_bits - 64);
    const auto entry = [position_bits](Bits digit, Index position) {
      return static_cast<Index>(digit << position_bits | position) ^ INT64_MIN;
    };

    Index* order = entries_;
    Index* spare = entries_ + length_;
    for_each_tile(count, [=, keys = keys_](Index at, Index run) {
      for (Index i = at; i < at + run; ++i) order[i] = entry(distance(keys[i]) >> dropped, i);
    });
    sort_keys(order, spare, count, dropped > 0 ? -1 : kth, shared_);
    for (Index first = 0, last = 1; dropped > 0 && first < count; first = last++) {
      while (last < count && (order[last] ^ order[first]) >> position_bits == 0) ++last;
      if (last - first == 1) continue;
      for (Index i = first; i < last; ++i) {
        const Index position = order[i] & position_mask;
        order[i] = entry(distance(keys_[position]) & ((Bits{1} << dropped) - 1), position);
      }
      sort_keys(order + first, spare, last - first, -1, shared_);
    }
    for_each_tile(count, [=](Index at, Index run) {
      for (Index i = at; i < at + run; ++i) order[i] &= position_mask;
    });
    return order;
  }

  // Of the candidates whose key is `tied`, keeps the last or the first `extremes_`. Counts all that
  // are left.
  Index drop_ties(Index count, Key tied, bool keeps_last) {
    if (keeps_last) std::reverse(candidates_, candidates_ + count);
    Index kept = 0;
    for (Index i = 0, room = extremes_; i < count; ++i) {
      if (keys_[candidates_[i]] != tied || room-- > 0) candidates_[kept++] = candidates_[i];
    }
    if (keeps_last) std::reverse(candidates_, candidates_ + kept);
    return kept;
  }

  // The positions of the greatest or least `extremes_` keys, with that of `kth` in its place. If
  // so many groups each have a key that reaches a bound, no key that falls short can be among them.
  const Index* find_extremes(bool are_greatest) {
    const kernels::KeyRanking<Key>& kernel = for_keys<Key>(ranking_kernels());
    const Key flip = are_greatest ? 0 : -1;
    const Index groups =
        round_up(std::max(2 * extremes_, std::min<Index>(length_ / 64, 256)), kernels::group_step);
    if (spare_ == nullptr) {
      spare_ = scratch_.take<Key>(2 * groups);
      candidates_ = scratch_.take<std::uint32_t>(length_);
    }
    kernel.maxima(spare_, groups, keys_, length_, flip);
    sort_keys(spare_, spare_ + groups, groups, groups - extremes_);
    const Key bound = spare_[groups - extremes_];
    Index count = kernel.list_at_least(candidates_, keys_, length_, bound, flip);
    if (count > 2 * groups) count = drop_ties(count, bound ^ flip, are_greatest);
    for (Index i = 0; i < count; ++i) keys_[i] = keys_[candidates_[i]];
    const Index first = are_greatest ? count - extremes_ : 0;
    Index* chosen = sorting_order(count, are_greatest ? first : extremes_ - 1) + first;
    for (Index i = 0; i < extremes_; ++i) chosen[i] = candidates_[chosen[i]];
    return chosen;
  }

  // Partitions near an end: the extremes change places with what is there, and all else stays.
  void move_extremes(Index start) {
    const bool are_greatest = op_.kth >= extremes_;
    const Index first = are_greatest ? op_.kth : 0;
    const Index* chosen = find_extremes(are_greatest);
    Index* from = entries_ + length_;
    Index* to = from + 2 * extremes_;
    Index* moving = to + 2 * extremes_;
    Index* is_chosen = moving + 2 * extremes_;
    std::fill_n(is_chosen, extremes_, 0);
    Index moves = extremes_;
    for (Index i = 0; i < extremes_; ++i) {
      from[i] = chosen[i];
      to[i] = first + i;
      if (chosen[i] >= first && chosen[i] < first + extremes_) {
        is_chosen[chosen[i] - first] = 1;
      } else {
        to[moves++] = chosen[i];
      }
    }
    for (Index i = 0, move = extremes_; move < moves; ++i) {
      if (is_chosen[i] == 0) from[move++] = first + i;
    }

    char* row = out_.data + start * size_;
    for_each_tile(length_, [&](Index at, Index count) {
      char* out = row + at * size_;
      if (op_.gives_positions) {
        ranking_kernels().count_from(reinterpret_cast<std::uint32_t*>(out),
                                     static_cast<std::uint32_t>(at), count);
      } else {
        std::memmove(out, in_.elements(start + at, count, out), count * size_);
      }
    });
    selection_kernels().gather(moving, row, from, moves, size_, 1);
    selection_kernels().scatter(row, moving, to, moves, size_, 1);
  }

  const Sort& op_;
  Reader in_;
  Node& out_;
  Index length_;
  Index size_;
  Index extremes_;  // How many elements are from `kth` to the nearer end.
  bool shared_;
  Scratch& scratch_;
  Key* keys_;
  Key* spare_ = nullptr;
  Index* entries_ = nullptr;
  std::uint32_t* candidates_ = nullptr;
};

// Short rows are sorted wholly, many at a time.
template <class Key>
void rank_rows(const Sort& op, const Node& in, Node& out) {
  constexpr Index most = 1024;
  const Index length = in.shape.back();
  const Index batch = most / length / 16 * 16;
  const Reader values = reader(in);
  parallel_ranges(in.size / length, length * (8 + length / 2), [&](Index begin, Index end) {
    Key keys[most];
    Index places[most];
    std::uint32_t positions[most];
    for (Index row = 0; op.gives_positions && row < std::min(batch, end - begin); ++row)
      std::iota(positions + row * length, positions + (row + 1) * length, 0);
    for (Index row = begin; row < end; row += batch) {
      const Index rows = std::min(batch, end - row);
      const Index start = row * length;
      const Index count = rows * length;
      sort_kernels().encode(keys, in.dtype, values.lanes(start, count, keys), count);
      for_keys<Key>(ranking_kernels()).rank_rows(places, keys, rows, length);
      const void* moved = op.gives_positions ? positions : values.elements(start, count, keys);
      selection_kernels().scatter(out.data + start * item_size(out), moved, places, count,
                                  item_size(out), 1);
    }
  });
}

template <class Key>
void sort_by(const Sort& op, const Node& in, Node& out) {
  const Index length = in.shape.back();
  const Index rows = in.size / length;
  if (length <= kernels::longest_ranked_row) return rank_rows<Key>(op, in, out);
  const bool shared = length >= shortest_shared && (op.kth < 0 ? rows < thread_count() : rows == 1);
  const auto sort_rows = [&](Index begin, Index end) {
    Scratch scratch;
    RowSorter<Key> sorter(op, in, out, shared, scratch);
    for (Index row = begin; row < end; ++row) sorter.run(row);
  };
  shared ? sort_rows(0, rows) : parallel_ranges(rows, 32 * length + 256, sort_rows);
}

void sort(const Sort& op, const Call& call) {
  // Columns are read faster by one transposition in blocks than one by one.
  const bool is_copied = std::abs(call.in().strides.back()) > 1;
  const Array in = is_copied ? with_adjacent_rows(call.inputs[0]) : call.inputs[0];
  allocate(call.out());
  if (size_of(in.dtype()) == 8) return sort_by<std::int64_t>(op, node(in), call.out());
  sort_by<std::int32_t>(op, node(in), call.out());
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
  parallel_ranges(call.out().size, 64, [&](Index begin, Index end) {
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
