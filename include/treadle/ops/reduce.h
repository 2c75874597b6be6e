#pragma once

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

// Half-precision input is accumulated in float32. Sums and products of bool and of narrow integers
// are 32 bits wide. NaN wins every maximum and minimum.

Array sum(const Array& a, const AxisSet& axes = {}, bool keepdims = false, Stream s = {});
Array prod(const Array& a, const AxisSet& axes = {}, bool keepdims = false, Stream s = {});
Array max(const Array& a, const AxisSet& axes = {}, bool keepdims = false, Stream s = {});
Array min(const Array& a, const AxisSet& axes = {}, bool keepdims = false, Stream s = {});
Array all(const Array& a, const AxisSet& axes = {}, bool keepdims = false, Stream s = {});
Array any(const Array& a, const AxisSet& axes = {}, bool keepdims = false, Stream s = {});
Array mean(const Array& a, const AxisSet& axes = {}, bool keepdims = false, Stream s = {});
Array logsumexp(const Array& a, const AxisSet& axes = {}, bool keepdims = false, Stream s = {});
/// The variance, with `ddof` taken off the divisor.
Array var(const Array& a, const AxisSet& axes = {}, bool keepdims = false, int ddof = 0,
          Stream s = {});
/// The square root of `var`.
Array stddev(const Array& a, const AxisSet& axes = {}, bool keepdims = false, int ddof = 0,
             Stream s = {});
/// NaN if any element is.
Array median(const Array& a, const AxisSet& axes = {}, bool keepdims = false, Stream s = {});
Array count_nonzero(const Array& a, const AxisSet& axes = {}, bool keepdims = false, Stream s = {});
/// The product of the lengths of `axes`, or with `inverted` of the others, as a 0-d array. It stays
/// right in a function that is compiled as shapeless.
Array number_of_elements(const Array& a, const Axes& axes, bool inverted, Dtype dtype);
/// The sum of `diagonal`, in `dtype` if one is given.
Array trace(const Array& a, Index offset = 0, int axis1 = 0, int axis2 = 1,
            std::optional<Dtype> dtype = {}, Stream s = {});
/// The differences between neighbours along `axis`, taken `n` times over.
Array diff(const Array& a, int n = 1, int axis = -1, Stream s = {});
Array softmax(const Array& a, const AxisSet& axes = {}, Stream s = {});

/// The uint32 position of the first maximum, or first NaN; with no axis, in the flattened array.
Array argmax(const Array& a, std::optional<int> axis = {}, bool keepdims = false, Stream s = {});
Array argmin(const Array& a, std::optional<int> axis = {}, bool keepdims = false, Stream s = {});

/// Whether the shapes and all elements are equal.
Array array_equal(Operand a, Operand b, bool equal_nan = false, Stream s = {});
Array allclose(Operand a, Operand b, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false,
               Stream s = {});

// Running results along `axis`, or the flattened array. An exclusive one leaves out each element.

Array cumsum(const Array& a, std::optional<int> axis = {}, bool reverse = false,
             bool inclusive = true, Stream s = {});
Array cumprod(const Array& a, std::optional<int> axis = {}, bool reverse = false,
              bool inclusive = true, Stream s = {});
Array cummax(const Array& a, std::optional<int> axis = {}, bool reverse = false,
             bool inclusive = true, Stream s = {});
Array cummin(const Array& a, std::optional<int> axis = {}, bool reverse = false,
             bool inclusive = true, Stream s = {});
Array logcumsumexp(const Array& a, std::optional<int> axis = {}, bool reverse = false,
                   bool inclusive = true, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
