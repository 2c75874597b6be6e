#pragma once

// Under TREADLE_INDICES=clamp, an index out of bounds is no error. It is made harmless by more ops
// in the graph, so every back end and every transform serves it.

#include "ops/shape/indexing.h"

namespace treadle {

bool clamps_indices();

/// The indices to read an axis of `length` with: as given, or clamped if that is asked for.
Array indices_to_read(const Array& indices, Index length, Stream s = {});

struct Writes {
  Arrays indices;
  Array updates;
};
/// Writes within `a` that have the effect of those among `given` that are within it.
Writes drop_stray_writes(const Selection& selection, const Array& a, Writes given, Update mode);

}  // namespace treadle
