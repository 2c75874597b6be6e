#pragma once

// Order statistics and counting. They run on the default stream, which a `StreamScope` selects.

#include "treadle/ops/sort.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::statistics {

/// The quantiles `q` of a floating array along `axis`, interpolated linearly. The result has the
/// shape of `q`, and then the other axes. It is NaN for a `q` outside [0, 1], and where an element
/// is NaN, unless `skips_nan`.
Array quantile(const Array& a, const Array& q, int axis = -1, bool skips_nan = false);

/// The int64 position of the most frequent value along `axis`, which is kept. Of several such
/// values it is the smallest, and of its positions the last.
Array argmode(const Array& a, int axis = -1);

/// How often each number below `length` occurs in `a`, as int64, or else the sum of its `weights`.
Array bincount(const Array& a, Index length, const OptionalArray& weights = {});

/// The int64 counts of `bins` equal intervals from `low` to `high`. Only the last includes its end.
Array histogram(const Array& a, Index bins, double low, double high);

/// `searchsorted` of each row of `values` in that of `sorted`, as int64. All axes but the last
/// must agree.
Array search_rows(const Array& sorted, const Array& values, std::string_view side = "left");

// These compare whole entries of the first axis, and evaluate `a`. Positions and counts are int64.

/// One entry for each run of equal ones.
Unique runs(const Array& a);
/// The distinct entries, in lexicographic order.
Unique unique_entries(const Array& a);

}  // namespace treadle::statistics
TREADLE_PUBLIC_END
