#pragma once

#include <string_view>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

// The order is ascending with NaN last, and equal elements keep their order. Positions are uint32.
// With no axis, each op works on the flattened array.

Array sort(const Array& a, std::optional<int> axis = -1, Stream s = {});
Array argsort(const Array& a, std::optional<int> axis = -1, Stream s = {});
/// Puts element `kth` in its sorted place, with none larger before it and none smaller after it.
Array partition(const Array& a, Index kth, std::optional<int> axis = -1, Stream s = {});
Array argpartition(const Array& a, Index kth, std::optional<int> axis = -1, Stream s = {});
/// The `k` largest elements, in no particular order.
Array topk(const Array& a, Index k, std::optional<int> axis = -1, Stream s = {});
/// Where each of `values` belongs in the 1-d array `sorted`: "left" or "right" of its equals.
Array searchsorted(const Array& sorted, const Array& values, std::string_view side = "left",
                   Stream s = {});

struct Unique {
  Array values;
  Array index;    ///< Where each value first occurs in the flattened array.
  Array inverse;  ///< For each element, the position of its value.
  Array counts;
};
/// The distinct elements in ascending order; each NaN is distinct. With no `size` it evaluates `a`.
/// With one, the result is cut or padded with `fill`, by default the smallest value, and counts of
/// zero.
Unique unique(const Array& a, std::optional<Index> size = {}, std::optional<Operand> fill = {},
              Stream s = {});

// Order statistics and counting. They run on the default stream, which a `StreamScope` selects.
namespace statistics {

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

}  // namespace statistics

}  // namespace treadle
TREADLE_PUBLIC_END
