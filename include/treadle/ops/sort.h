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

}  // namespace treadle
TREADLE_PUBLIC_END
