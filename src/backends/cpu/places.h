#pragma once

#include <vector>

#include "backends/cpu/backend.h"
#include "kernels/selection.h"
#include "ops/shape/indexing.h"

namespace treadle::cpu {

/// It must be inlined, or GCC takes it for a function with no effect.
__attribute__((always_inline)) inline void prefetch_bytes(const void* data, Index bytes) {
  for (Index at = 0; at < bytes; at += 64) __builtin_prefetch(static_cast<const char*>(data) + at);
}

/// Where the entries of a selection lie in an array: each is at `outer + offsets[i] + inner`.
class Places {
 public:
  static constexpr Index tile = 512;
  static constexpr Index most_pieces = 32;

  /// An entry cut into at most `most_pieces` of `width` adjacent elements.
  struct Pieces {
    Index width;
    Index count;
    Index offsets[most_pieces + kernels::offset_slack];
  };

  Places(const Selection& selection, const Shape& shape, const Strides& strides,
         std::span<const Array> indices);

  /// Computes all `count` offsets once, and so checks the indices. It must be called if there is
  /// more than one outer position.
  const Index* store(Scratch& scratch);
  /// `width` is one, or the length of the runs of `inner` if those are adjacent.
  Pieces pieces(Index width) const;

  /// Calls `f(origin, offsets, first, count)` for tiles of the pieces of entries `begin` to `end`,
  /// in order. Entries and pieces are numbered through all outer positions, and piece `first + i`
  /// is at `origin + offsets[i]`.
  template <class F>
  void for_each_tile(Index begin, Index end, const Pieces& cut, const F& f) const {
    Index buffers[2][tile + kernels::offset_slack];
    for (Index entry = begin; entry < end;) {
      Located found = locate(entry, std::min(tile / cut.count, end - entry), buffers[0]);
      if (cut.count > 1) {
        kernels::selection_kernels().outer_sum(buffers[1], found.offsets, found.count, cut.offsets,
                                               cut.count);
        found.offsets = buffers[1];
      }
      f(found.origin, found.offsets, entry * cut.count, found.count * cut.count);
      entry += found.count;
    }
  }

  /// A short cut for single elements that one array of indices finds. It copies entries from
  /// `begin` on with no list of offsets, and gives the first that it left to `for_each_tile`.
  Index pick(char* out, const char* in, Index size, Index begin, Index end) const;

  Layout outer{{}, {}};
  Layout inner{{}, {}};
  Index outer_count;
  Index inner_count;
  Index count;
  /// The most entries that can be in one place.
  Index depth;
  /// Cut in row-major order into so many equal slabs, the picked entries and the array pair off.
  Index slabs = 1;

 private:
  struct Operand {
    Reader indices;
    int axis;
    Index length;
    Index stride;
  };
  struct Located {
    Index origin;
    const Index* offsets;
    Index count;
  };
  /// At least one and at most `most` entries from `entry` on.
  Located locate(Index entry, Index most, Index* buffer) const;
  /// Up to a tile of offsets. `buffer` has slack, and may equal `out`.
  void compute(Index* out, Index start, Index length, Index* buffer) const;

  const char* op_;
  // Indices that are single, or only count along an axis, become an origin and strides.
  Index origin_ = 0;
  Layout steps_{{}, {}};
  std::vector<Operand> operands_;
  Index* stored_ = nullptr;
};

}  // namespace treadle::cpu
