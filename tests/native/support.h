#pragma once

// Inputs and comparisons for the native tests. They read and write arrays through raw memory, so
// that no reference depends on an op of the engine.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "treadle/error.h"
#include "treadle/fast.h"
#include "treadle/memory.h"
#include "treadle/ops.h"
#include "treadle/random.h"
#include "treadle/runtime.h"
#include "treadle/transforms.h"

namespace treadle::test {

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

inline constexpr Dtype float_dtypes[] = {Dtype::float32, Dtype::float16, Dtype::bfloat16,
                                         Dtype::float64};
inline constexpr Dtype integer_dtypes[] = {Dtype::int8,   Dtype::int16, Dtype::int32,
                                           Dtype::int64,  Dtype::uint8, Dtype::uint16,
                                           Dtype::uint32, Dtype::uint64};
/// All but complex64.
inline constexpr Dtype real_dtypes[] = {
    Dtype::bool_,   Dtype::int8,     Dtype::int16,  Dtype::int32,  Dtype::int64,
    Dtype::uint8,   Dtype::uint16,   Dtype::uint32, Dtype::uint64, Dtype::float32,
    Dtype::float16, Dtype::bfloat16, Dtype::float64};

// Plain float64 arrays.

using Values = std::vector<double>;

/// Row-major float64 values.
struct Dense {
  Dense(const Shape& lengths, Values elements);
  /// Zeros.
  explicit Dense(const Shape& lengths);
  /// Evaluates `array` and follows its strides.
  Dense(const Array& array);
  Dense(const Dense&);
  Dense(Dense&&) noexcept;
  ~Dense();

  Index size() const { return static_cast<Index>(values.size()); }
  double operator[](Index i) const { return values[i]; }
  double& operator[](Index i) { return values[i]; }

  Shape shape;
  Values values;
};

Index size_of(const Shape& shape);
Strides row_major_strides(const Shape& shape);
/// Where each element lies relative to the first, in row-major order.
std::vector<Index> offsets_of(const Shape& shape, const Strides& strides);
/// The elements of `a` that lie at `start` plus those offsets.
Dense strided(const Dense& a, const Shape& shape, const Strides& strides, Index start = 0);
Dense broadcast(const Dense& a, const Shape& shape);
Dense map_f64(const Dense& a, const std::function<double(double)>& function);
Dense map_f64(const Dense& a, const Dense& b,
              const std::function<double(double, double)>& function);
/// Replaces each run of elements along `axis` by one of the same length.
Dense map_lanes(const Dense& a, int axis, const std::function<Values(Values)>& function);
/// Turns the elements along ascending `axes` into one, and keeps those axes.
Dense reduce_lanes(const Dense& a, const Axes& axes,
                   const std::function<double(const Values&)>& function);

// Inputs.

/// All but `owned` are foreign memory that ends at an unreadable page, with NaN in any gaps.
enum class Layout : std::uint8_t {
  owned,             ///< Row-major, in the engine's memory.
  borrowed,          ///< Row-major.
  padded,            ///< A slice of a larger array, with whole runs along the last axis.
  stepped,           ///< Gaps along every axis.
  reversed,          ///< Every stride is negative.
  transposed,        ///< The last two axes are swapped in memory.
  repeated_rows,     ///< The second-last axis has stride zero.
  repeated_columns,  ///< The last axis has stride zero.
};
inline constexpr Layout layouts[] = {
    Layout::owned,    Layout::borrowed,   Layout::padded,        Layout::stepped,
    Layout::reversed, Layout::transposed, Layout::repeated_rows, Layout::repeated_columns};
/// Cycles through the layouts, for tests that have too many cases to give each all of them.
Layout nth_layout(int n);

/// A small repeatable generator.
class Generator {
 public:
  explicit Generator(std::uint64_t seed) : state_(seed) {}
  std::uint64_t word();
  double uniform(double low, double high);
  Index below(Index count) { return static_cast<Index>(word() % count); }

 private:
  std::uint64_t state_;
};

struct Draw {
  int seed = 0;
  /// Integers are rounded down, and unsigned ones drop their sign.
  double low = -4;
  double high = 4;
  Layout layout = Layout::owned;
  /// The share of floats that are NaN, infinite or zero.
  double specials = 0;
};

/// Row-major `elements` of `dtype` in a layout. A repeated layout loses values.
Array array_of_bytes(const void* elements, const Shape& shape, Dtype dtype,
                     Layout layout = Layout::owned);
Array array_of(const Dense& values, Dtype dtype, Layout layout = Layout::owned);
/// A 1-d array.
Array vector_of(const Values& values, Dtype dtype = Dtype::float32);
/// Indices that are not known, and so not checked, before they are evaluated.
Array late_indices(const Values& values);
Array random_array(const Shape& shape, Dtype dtype, const Draw& draw = {});
/// For each dtype: 0-d, empty, lengths around every vector width, and every layout. Arrays at the
/// same position of two calls have the same shape and dtype, and for two seeds, unlike layouts.
Arrays sample_arrays(std::span<const Dtype> dtypes, const Draw& draw = {.specials = 0.1});

// Comparisons.

/// The distance from 1 to the next number of the type that `dtype` is computed in.
double compute_epsilon(Dtype dtype);
/// The spacing of `dtype` at `value`.
double ulp_at(double value, Dtype dtype);
/// The nearest number of a floating `dtype`, ties to even.
double rounded(double value, Dtype dtype);
/// The error allowed to a sum of `count` terms, as a share of the sum of their magnitudes. Rounding
/// errors have either sign, and so grow with the root of the count.
double summation_error(Dtype dtype, Index count);

/// The default admits no error.
struct Tolerance {
  Dtype dtype = Dtype::float64;
  double ulps = 0;
  /// Added to the above: nothing, one number, or one for each element.
  Values absolute = {};

  Tolerance plus(Values bounds) const;
};
Tolerance ulps(Dtype dtype, double count);
/// `count` ulps of the type that `dtype` is computed in, and then one rounding to `dtype`.
Tolerance computed(Dtype dtype, double count);

/// The same shape and close values. NaN and the infinities match only themselves.
testing::AssertionResult close(const Array& actual, const Dense& expected,
                               const Tolerance& tolerance = {});
/// The same shape, dtype and bits, but for the payload of a NaN.
testing::AssertionResult identical(const Array& actual, const Array& expected);

/// Such as "float32 (3, 5) with strides (-5, -1)".
std::string describe(const Array& array);
std::string describe(const Arrays& arrays);
std::string describe(const Shape& shape);

/// Sets the thread count while it lives.
class ThreadCount {
 public:
  explicit ThreadCount(int count) : before_(thread_count()) { set_thread_count(count); }
  ~ThreadCount() { set_thread_count(before_); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;

 private:
  int before_;
};

}  // namespace treadle::test

namespace treadle {
inline void PrintTo(Dtype dtype, std::ostream* out) { *out << name_of(dtype); }
}  // namespace treadle
