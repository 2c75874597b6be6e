#pragma once

// Which keys attention's queries see, by their positions and by the mask.

#include "kernels/attention.h"
#include "kernels/isa/lines.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// The bits of a cell of a mask's summary. A score is altered if it is hidden or added to.
constexpr unsigned shows_some = 1;
constexpr unsigned alters_some = 2;

/// The key that stands at the row's own position.
TREADLE_INLINE Index position_of(const AttentionGroup& group, Index row) {
  return row / group.heads + group.keys - group.queries;
}

/// Calls `f(words, hidden)` with a mask as unsigned words, and with the word that hides a key.
template <class F>
TREADLE_INLINE void visit_mask(const void* mask, Dtype dtype, F f) {
  const auto call = [&]<class Word>(Word hidden)
                        TREADLE_INLINED { f(static_cast<const Word*>(mask), hidden); };
  switch (dtype) {
    case Dtype::bool_: return call(std::uint8_t{0});
    case Dtype::float16: return call(std::uint16_t{0xfc00});
    case Dtype::bfloat16: return call(std::uint16_t{0xff80});
    case Dtype::float32: return call(as<std::uint32_t>(-infinity<float>));
    default: return call(as<std::uint64_t>(-infinity<double>));
  }
}

template <class Word>
TREADLE_INLINE unsigned summarize_cell(const Word* words, Word hidden) {
  constexpr auto magnitude = static_cast<Word>(static_cast<Word>(-1) >> 1);
  Vi shown{};
  Vi altered{};
  for (Index i = 0; i < cell_keys; i += lanes<Word>) {
    const Vec<Word> v = load(words + i);
    shown |= as<Vi>(v ^ hidden);
    altered |= sizeof(Word) == 1 ? as<Vi>(v == hidden) : as<Vi>(v & magnitude);
  }
  return (any(shown != 0) ? shows_some : 0) | (any(altered != 0) ? alters_some : 0);
}

inline void summarize(std::uint8_t* cells, const Lines& mask, Index queries, Index keys) {
  const Index whole = keys / cell_keys;
  __builtin_memset(cells, 0, padded(keys, cell_keys) / cell_keys);
  visit_mask(mask.data, mask.dtype, [&]<class Word>(const Word* line, Word hidden) {
    for (Index query = 0; query < queries; ++query, line += mask.stride) {
      for (Index cell = 0; cell < whole; ++cell) {
        if (cells[cell] != (shows_some | alters_some))
          cells[cell] |= summarize_cell(line + cell * cell_keys, hidden);
      }
      if (keys % cell_keys == 0) continue;
      Word rest[cell_keys];
      for (Word& word : rest) word = line[keys - 1];
      __builtin_memcpy(rest, line + whole * cell_keys, keys % cell_keys * sizeof(Word));
      cells[whole] |= summarize_cell(rest, hidden);
    }
  });
}

/// Writes what the mask adds to a row's scores.
template <class T>
void read_mask(T* out, const AttentionGroup& group, Index row, Index key, Index count) {
  const Index start = group.offset(group.mask, row) + key;
  if (group.mask_dtype != Dtype::bool_)
    return read_dense(out, {group.mask.data, group.mask_dtype}, 0, start, count);
  const auto* allowed = static_cast<const std::uint8_t*>(group.mask.data) + start;
  TREADLE_INDEPENDENT
  for (Index i = 0; i < count; ++i) out[i] = allowed[i] != 0 ? 0 : -infinity<T>;
}

/// A hidden key counts for nothing even if its score is NaN.
template <class V>
TREADLE_INLINE V masked(V score, V bias) {
  return bias == -infinity<ElementOf<V>> ? bias : score + bias;
}

/// What a run of rows sees among a range of keys.
class Sight {
 public:
  Sight(const AttentionGroup& group, Index row, Index rows, KeyRange range)
      : group_(group),
        first_(max(range.first, position_of(group, row) - group.behind)),
        end_(min(range.end, position_of(group, row + rows - 1) + group.ahead + 1)) {
    if (group.mask.data == nullptr) return;
    heads_ = group.mask.head_stride == 0 ? 1 : group.heads;
    if (group.mask.position_stride != 0) {
      first_query_ = row / group.heads;
      last_query_ = (row + rows - 1) / group.heads;
    }
    trim();
  }

  /// No row sees a key outside this range, which may be empty or reversed.
  KeyRange span() const { return {first_, end_}; }

  /// The next run of up to `most` keys from `key` on that has no hidden cell. Empty at the end.
  KeyRange next_run(Index key, Index most) const {
    while (key < end_ && is_hidden(key)) key = next_cell(key);
    const Index limit = min(end_, key + most);
    Index end = key;
    while (end < limit && !is_hidden(end)) end = next_cell(end);
    return {key, max(key, min(end, limit))};
  }

  /// The part of `range` outside which the mask leaves every score as it is.
  KeyRange altered(KeyRange range) const {
    while (range.first < range.end && !is_altered(range.first))
      range.first = next_cell(range.first);
    while (range.first < range.end && !is_altered(range.end - 1))
      range.end = cell_start(range.end - 1);
    return range;
  }

 private:
  static Index cell_start(Index key) { return key / cell_keys * cell_keys; }
  static Index next_cell(Index key) { return cell_start(key) + cell_keys; }
  bool is_hidden(Index key) const { return (cell_of(key) & shows_some) == 0; }
  bool is_altered(Index key) const { return (cell_of(key) & alters_some) != 0; }

  // For all the rows together.
  unsigned cell_of(Index key) const {
    if (group_.mask.data == nullptr) return shows_some;
    const HeadRows& summary = group_.summary;
    const auto* cells = static_cast<const std::uint8_t*>(summary.data) + key / cell_keys;
    unsigned bits = 0;
    for (Index band = first_query_ / cell_queries; band <= last_query_ / cell_queries; ++band) {
      for (Index head = 0; head < heads_; ++head)
        bits |= cells[head * summary.head_stride + band * summary.position_stride];
    }
    return bits;
  }

  // To the very key, so that a padded cache costs what a trimmed one does, and rounds as it does.
  void trim() {
    while (first_ < end_ && is_hidden(first_)) first_ = next_cell(first_);
    while (first_ < end_ && is_hidden(end_ - 1)) end_ = cell_start(end_ - 1);
    if (first_ >= end_) return;
    const HeadRows& mask = group_.mask;
    visit_mask(mask.data, group_.mask_dtype, [&](const auto* words, auto hidden) {
      Index first = end_;
      Index end = first_;
      // Early queries tend to see the first key, and late ones the last, which ends the search.
      for (Index i = 0; i <= last_query_ - first_query_; ++i) {
        for (Index head = 0; head < heads_; ++head) {
          const auto* own = words + head * mask.head_stride;
          const auto* early = own + (first_query_ + i) * mask.position_stride;
          const auto* late = own + (last_query_ - i) * mask.position_stride;
          Index key = first_;
          while (key < first && early[key] == hidden) ++key;
          first = key;
          key = end_;
          while (key > end && late[key - 1] == hidden) --key;
          end = key;
        }
      }
      first_ = first;
      end_ = end;
    });
  }

  const AttentionGroup& group_;
  Index first_;
  Index end_;
  // The distinct lines of the mask that the rows have.
  Index heads_ = 1;
  Index first_query_ = 0;
  Index last_query_ = 0;
};

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
