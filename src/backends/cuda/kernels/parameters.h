#pragma once

// What the host passes to each kernel. The kernels include this file too, so it includes nothing.
// Strides and offsets count elements.

namespace treadle::cuda {

using Index = long;
using Word = unsigned long;

inline constexpr int warp_size = 32;
inline constexpr int usual_threads = 256;

/// A positive number, prepared for division by multiplication.
struct Divisor {
  Index value;
  Word magic;
  Index shift;
};

/// A row-major walk over strided memory.
struct Walk {
  static constexpr int most_axes = 6;
  Index rank;
  Divisor lengths[most_axes];
  Index strides[most_axes];
};

/// How a kernel overlaps its neighbours in the stream, on GPUs that let it.
struct Ordering {
  enum Release : int { at_exit, after_waiting, at_entry };
  /// It needs nothing from the kernel before it, and so waits for that one only at its exit.
  int is_independent;
  /// When the next kernel may start.
  Release release;
};

template <class Parameters>
struct Arguments {
  Ordering ordering;
  Parameters parameters;
};

// Copies and generators.

struct UploadParameters {
  static constexpr int most_words = 64;
  Word* out;
  Word words[most_words];
};

/// The input's adjacent elements run down the output's columns.
struct TransposeParameters {
  const void* in;
  void* out;
  Walk in_batch, out_batch;
  Index rows, columns;
  Index in_stride, out_stride;
  Divisor row_tiles, column_tiles;
};

struct ArangeParameters {
  void* out;
  Index count;
  Word first, step;  ///< The bits of integers or of doubles.
};

struct RandomParameters {
  const unsigned* keys;
  unsigned* out;
  Index streams, length;
  Divisor pairs;
};

// Reductions, scans and sorts.

/// The result is (parts, outputs).
struct FoldParameters {
  const void* in;
  void* out;
  Walk kept;
  Index outputs, length, stride, part_length;
};

inline constexpr int scan_chunk = 8 * usual_threads;

struct ScanParameters {
  const void* in;
  void* out;            ///< May be null.
  void* totals;         ///< Of each chunk; may be null.
  const void* carries;  ///< The scanned totals; may be null.
  Walk in_lines, out_lines;
  Index lines, length, in_stride, out_stride;
  Divisor chunks;
};

inline constexpr int sort_tile = 2048;

struct SortParameters {
  const void* in;
  void* out;
  const void* values;  ///< The array being sorted.
  Walk starts;         ///< Of its rows.
  Index stride, rows;
  Divisor length;
  Index run;  ///< The sorted runs' length, a power of two.
  Divisor runs;
};

struct SearchParameters {
  const void* values;
  const void* sorted;
  unsigned* out;
  Index count, length, takes_right;
};

// Indexing.

struct OffsetsParameters {
  const void* indices;
  Index* offsets;
  Index* fault;  ///< Receives an index that is out of bounds.
  Walk walk;
  Index count, length, stride, accumulates;
};

/// Entry `(o, i, n)` of `picked` lies in `array` at `outer[o] + offsets[i] + inner[n]`.
struct PickParameters {
  void* array;
  void* picked;
  const Index* offsets;
  const unsigned* order;  ///< For a scatter, the stable order of the offsets.
  Walk outer, inner;
  Walk updates;
  Divisor count, inner_count;
  Index total;
};

// Rows.

/// Rows of adjacent elements.
struct Rows {
  const void* data;
  Walk starts;
};

struct SoftmaxParameters {
  Rows x;
  void* out;
  const Index* targets;
  const void* cotangents;
  Index rows, length;
};

struct NormParameters {
  Rows x, cotangent;
  const void* weight;
  const void* bias;
  void* out;
  void* moments;  ///< The mean and inverse deviation of each row, for the weight's gradient.
  Index rows, length, is_centered;
  Index part_rows;
  double eps;
};

struct RopeParameters {
  const void* x;
  void* out;
  const Index* offsets;  ///< Null if `offset` serves all.
  const double* periods;
  Walk heads;
  Index batch_stride, row_stride, offset, offset_stride;
  Index head_count, heads_per_thread, width, pairs, is_traditional, total;
  Divisor columns, length, head_groups;
  double scale, log2_ratio;
};

// Attention.

/// (batch, heads, rows, features), with adjacent features.
struct Heads {
  void* data;
  Index batch_stride, head_stride, row_stride;
};

/// Which keys a query sees, and how it scores them.
struct Sight {
  const void* mask;
  const void* sinks;
  Index mask_strides[4];
  double scale;
  int behind, ahead;
  int queries, keys;
  int heads, sharing;
};

struct AttendParameters {
  Heads q, k, v, out;
  Sight sight;
  /// With several parts: for each row and part, the weighted values, the top score and the sum.
  void* partials;
  int key_width, value_width, item_size;
  int part_length, parts;
  int shared_heads;  ///< That a block takes.
};

struct MergeParameters {
  AttendParameters attention;
};

inline constexpr int attention_tile = 64;
inline constexpr int attention_threads = 128;

/// What the gradient needs of a query's softmax.
struct alignas(16) QueryStatistics {
  float top, inverse_sum, mean_gradient;
};

struct TiledAttentionParameters {
  Heads q, k, v;
  Heads out;  ///< The result, or its cotangent.
  Heads gradients[2];
  Sight sight;
  QueryStatistics* statistics;  ///< Each head's queries are rounded up to whole tiles.
};

struct ScoresParameters {
  void* scores;
  void* gradients;
  Sight sight;
  Index first_row, rows;
};

// Quantized matrices, whose parts are row-major.

struct Codes {
  void* words;
  void* scales;
  void* biases;
};

struct CodingParameters {
  Codes codes;
  void* values;
  Index count;  ///< Of threads.
};

inline constexpr int quantized_lines = 16;  ///< That a block multiplies by.
inline constexpr int most_quantized_warps = 16;

struct QuantizedProductParameters {
  const void* x;
  Codes w;
  void* out;
  const Index* x_numbers;  ///< Which matrix each batch entry takes, or null for the only one.
  const Index* w_numbers;
  Index rows, depth, columns;
  Index code_bytes, scale_bytes;  ///< Of a line.
  Divisor row_groups, column_groups;
};

// Windows over channels-last images.

struct WindowAxis {
  Divisor inputs, outputs, taps, stride, spread;
  Index start, step;  ///< Tap `t` of output `o` is at `o * stride + start + t * step`.
};

struct Windows {
  WindowAxis axes[3];
};

/// The result is (groups, pixels, taps, channels of a group).
struct PatchParameters {
  const void* image;
  void* out;
  Windows windows;
  Divisor group_channels, pixels;
  Index channels, first_pixel, total;
};

struct PoolParameters {
  const void* image;
  const void* result;
  const void* cotangent;
  void* out;
  Windows windows;
  Divisor channels;
  Index total;
};

}  // namespace treadle::cuda
