#pragma once

// The kernels that are compiled once for each instruction set. They know no graph, allocate nothing
// and start no threads. "Lanes" are values of `lane_dtype`; `T` is float or double.

#include <cstdint>

#include "base/functions.h"
#include "treadle/dtype.h"

namespace treadle::kernels {

using Index = std::int64_t;

/// `out[i] = f(a[i], b[i], c[i])`, with unused operands null. `out` may equal an operand of its own
/// width, but must not partly overlap one.
using Loop = void (*)(void* out, const void* a, const void* b, const void* c, Index count);

/// One step of a chain: what becomes of the value `x`, given the step's operand `y`.
struct Link {
  enum class Op : std::uint8_t {
    add,
    subtract,
    multiply,
    at_least,  ///< The maximum, for a `y` that is neither zero nor NaN.
    at_most,
    rectify,        ///< The maximum, for a `y` of +0.
    subtract_from,  ///< `y - x`, and likewise for the others with a preposition.
    divide,
    divide_into,
    maximum,
    maximum_with,
    minimum,
    minimum_with,
    square,  ///< This and all that follow have no operand.
    exp,
    erf,
    sigmoid,
    tanh,
    round_to_bfloat16,
    round_to_float16,
  };
  Op op;
  std::uint8_t operand;
};
inline constexpr int most_links = 96;

/// Rows of lanes. With a stride of zero, one row serves for all.
struct LaneRows {
  const char* data;
  Index stride : 63;   ///< In bytes.
  bool is_column : 1;  ///< Whether each row is one lane, which serves for all columns.
};
static_assert(sizeof(LaneRows) == 16, "calls pass it in registers");
/// A chain is fastest on multiples of so many rows.
inline constexpr Index chained_rows = 4;

struct ElementwiseKernels {
  /// Takes `rows` by `columns` floats of `x` through all links while they stay in registers, with
  /// the same results as a loop for each. `out` may equal `x` or an operand.
  void (*chain)(char* out, Index out_stride, LaneRows x, const Link* links, Index link_count,
                const LaneRows* operands, Index rows, Index columns);
  /// `fn` on lanes. A truth value is an int32 lane. Null outside the function's domain.
  Loop (*function)(Fn fn, Dtype dtype);
  /// From lanes of `from` to lanes that hold values of `to`.
  Loop (*cast)(Dtype to, Dtype from);
  /// From elements to lanes, and back.
  Loop (*widen)(Dtype dtype);
  Loop (*narrow)(Dtype dtype);
};

/// From row to row and from column to column, in elements.
struct MatrixStrides {
  Index row;
  Index column;
};

struct CopyKernels {
  /// Copies a matrix of elements of `size` bytes. Only a single dense row may overlap its source.
  void (*matrix)(void* out, MatrixStrides to, const void* in, MatrixStrides from, Index rows,
                 Index columns, Index size);
  void strided(void* out, Index out_stride, const void* in, Index in_stride, Index count,
               Index size) const {
    matrix(out, {0, out_stride}, in, {0, in_stride}, 1, count, size);
  }
  /// `out[row * out_stride + column] = in[column * in_stride + row]`.
  void transposed(void* out, Index out_stride, const void* in, Index in_stride, Index rows,
                  Index columns, Index size) const {
    matrix(out, {out_stride, 1}, in, {1, in_stride}, rows, columns, size);
  }
};

inline constexpr Index scan_state_bytes = 16;

/// Loops that combine lanes by `fn`: add, multiply, maximum or minimum, and for scans logaddexp.
struct FoldKernels {
  /// `*out = x[0] fn x[1] fn ...`, for `count` of at least one.
  void (*reduce)(Fn fn, Dtype dtype, void* out, const void* x, Index count);
  /// Takes the rows of a row-major block, one by one, into a total for each column.
  void (*accumulate)(Fn fn, Dtype dtype, void* totals, const void* x, Index rows, Index columns);
  /// The sum of `a * b` along each row of floats, with the bits that `reduce` gives for the rounded
  /// products. Only `b` may be a column.
  void (*sum_rows)(float* out, LaneRows a, LaneRows b, Index rows, Index columns);
  /// The same down each column, where the rows are added one by one.
  void (*sum_columns)(float* out, LaneRows a, LaneRows b, Index rows, Index columns);
  /// Running totals down the columns of a row-major block. `state` carries them from one block to
  /// the next, in more precision than the lanes have, and takes `scan_state_bytes` for each column.
  /// `out` may equal `x`.
  void (*scan)(Fn fn, Dtype dtype, void* out, const void* x, Index rows, Index columns, void* state,
               bool is_first);
  /// The first position that holds `*value`, which must be there. NaN matches NaN.
  Index (*find)(Dtype dtype, const void* x, const void* value, Index count);
  /// For each column of a row-major block, the first row that holds its maximum or minimum.
  void (*find_in_columns)(Fn fn, Dtype dtype, std::uint32_t* out, const void* x, Index rows,
                          Index columns);
  /// `out[j] = sum of a[k] * b[k * b_stride + j]`, for integers, which wrap.
  void (*combine_rows)(Dtype dtype, void* out, const void* a, const void* b, Index b_stride,
                       Index depth, Index columns);
};

/// Sorting of signed integers. `spare` has room for as many as `keys`, and both are overwritten.
template <class Key>
struct KeySort {
  /// Leaves the result in `out`, which is `keys` or `spare`. If `kth` is not negative, only that
  /// position need be right, with the smaller keys before it.
  void (*sort)(Key* out, Key* keys, Key* spare, Index count, Index kth);
  /// Moves the keys to `spare`, those below some middling one first, and counts those.
  Index (*split)(Key* spare, const Key* keys, Index count);
};

/// The order of lanes is ascending, with NaN last and -0 equal to +0.
struct SortKernels {
  KeySort<std::int32_t> narrow;
  KeySort<std::int64_t> wide;
  /// Writes keys, as wide as the lanes, in their order. False if `decode` would not restore `x`.
  bool (*encode)(void* keys, Dtype dtype, const void* x, Index count);
  void (*decode)(void* x, Dtype dtype, const void* keys, Index count);
  /// For each of `values`, counts the elements of `sorted` below it, and its equals too if `right`.
  void (*search)(std::uint32_t* out, Dtype dtype, const void* sorted, Index length,
                 const void* values, Index count, bool right);
};

struct RandomKernels {
  /// Part of the Threefry-2x32 stream of `total` words: for each `i` from `begin` to `end`, words
  /// `i` and `i + (total + 1) / 2`.
  void (*threefry)(std::uint32_t* out, const std::uint32_t* key, Index total, Index begin,
                   Index end);
};

/// Loops over one contiguous row. `out` may equal `x`.
template <class T>
struct RowKernels {
  /// `logsumexp(x) - offset`, with no loss if `offset` is close to the largest value.
  T (*logsumexp)(const T* x, T offset, Index count);
  /// `out = multiplier * softmax(x)`. Returns `logsumexp(x)`.
  T (*softmax)(T* out, const T* x, T multiplier, Index count);
  /// The same two down each column of a row-major block, which is faster for short rows. One of the
  /// results is null, and the other may equal `x`.
  void (*softmax_columns)(T* out, T* logsumexps, const T* x, Index rows, Index columns);
  /// Layer norm if `centered`, else RMS norm. `weight` and `bias` may be null.
  void (*normalize)(T* out, const T* x, const T* weight, const T* bias, T eps, bool centered,
                    Index count);
  /// Writes the gradient for `x`, and adds that for `weight` to `weight_gradient` unless it is
  /// null.
  void (*normalize_gradient)(T* out, T* weight_gradient, const T* x, const T* weight,
                             const T* cotangent, T eps, bool centered, Index count);
  /// The cosine and sine of `position * frequencies[i]`.
  void (*angles)(T* cos, T* sin, const double* frequencies, double position, Index pairs);
  /// Turns pairs of `x`: neighbours if `interleaved`, else `pairs` apart.
  void (*rotate)(T* out, const T* x, const T* cos, const T* sin, bool interleaved, Index pairs);
};

/// What quantized codes stand for.
enum class Coding : std::uint8_t {
  affine,       ///< `scale * code + bias`.
  microscaled,  ///< An E2M1 or E4M3 float, times an E8M0 scale.
  nvfp4,        ///< An E2M1 float, times an E4M3 scale.
};

/// A matrix stored as lines of adjacent elements, dense or quantized.
struct Lines {
  const void* data = nullptr;
  Dtype dtype = Dtype::float32;  ///< Of the elements, or of the scales and biases.
  Index stride = 0;              ///< From line to line, in elements or words of codes.
  /// For an operand of a matmul, whether the lines run along the axis that is summed over.
  bool along_depth = true;

  int bits = 0;  ///< Zero if dense.
  int group_size = 0;
  const void* scales = nullptr;
  const void* biases = nullptr;
  Index scale_stride = 0;  ///< From line to line, for biases too.
  Coding coding = Coding::affine;
};

/// A block of a matmul. `column` is a multiple of `column_step`.
struct Block {
  Index row;
  Index rows;
  Index column;
  Index columns;
  Index depth;
};
inline constexpr Index column_step = 64;
/// `packed` sums so many terms apart, and then adds them to those before.
inline constexpr Index depth_block = 384;
/// The widest block that `packed` takes.
inline constexpr Index packed_columns = 256;
/// The elements of scratch space that a matmul kernel needs.
inline constexpr Index product_scratch = 120 * 1024;

/// Each writes one block, from `out[0]` on, with `stride` between its rows. An element's value does
/// not depend on the block that it is computed in.
template <class T>
struct MatmulKernels {
  void (*packed)(T* out, Index stride, const Lines& a, const Lines& b, const Block& block,
                 T* scratch);
  /// Lays the block's columns of `b` out as `PanelProduct` takes them, each panel whole.
  void (*pack)(T* panels, const Lines& b, const Block& block, T* scratch);
  /// For few rows: streams `b` once. `a` is row-major, `depth` wide.
  void (*streamed)(T* out, Index stride, const T* a, const Lines& b, const Block& block,
                   T* scratch);
  /// Reads `count` values of a line from `start`; for quantized lines both are multiples of 32, or
  /// of a smaller group.
  void (*read)(T* out, const Lines& lines, Index line, Index start, Index count);
};

/// `MatmulKernels::packed` for two bfloat16 operands.
using PackedBFloat16 = void (*)(float* out, Index stride, const Lines& a, const Lines& b,
                                const Block& block, float* scratch);

/// Each quantizes the whole groups among `count` values.
template <class T>
struct QuantizeKernels {
  void (*affine)(std::uint32_t* codes, T* scales, T* biases, const T* x, Index count, int bits,
                 int group_size);
  /// Only for float.
  void (*minifloat)(std::uint32_t* codes, std::uint8_t* scales, const float* x, Index count,
                    int bits, Coding coding);
};

/// One family of kernels in both precisions.
template <template <class> class Family>
struct Precisions {
  Family<float> single;
  Family<double> wide;

  template <class T>
  const Family<T>& of() const {
    if constexpr (sizeof(T) == sizeof(float)) {
      return single;
    } else {
      return wide;
    }
  }
};

/// What each instruction set's sources export.
#define TREADLE_DECLARE_KERNELS(isa)                 \
  namespace isa {                                    \
  extern const ElementwiseKernels elementwise;       \
  extern const CopyKernels copy;                     \
  extern const FoldKernels fold;                     \
  extern const SortKernels sort;                     \
  extern const PackedBFloat16 packed_bfloat16;       \
  extern const RandomKernels random;                 \
  extern const Precisions<RowKernels> rows;          \
  extern const Precisions<MatmulKernels> matmul;     \
  extern const Precisions<QuantizeKernels> quantize; \
  }

struct KernelSet {
  const char* name;
  const ElementwiseKernels* elementwise;
  const CopyKernels* copy;
  const FoldKernels* fold;
  const SortKernels* sort;
  const RandomKernels* random;
  const Precisions<RowKernels>* rows;
  const Precisions<MatmulKernels>* matmul;
  const Precisions<QuantizeKernels>* quantize;
  PackedBFloat16 packed_bfloat16 = nullptr;  ///< If the processor multiplies them natively.
};

/// The set chosen for this process.
const KernelSet& active();

}  // namespace treadle::kernels
