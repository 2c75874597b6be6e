#pragma once

// The routines, and the steps that several of them share.

#include <typeinfo>
#include <unordered_map>

#include "backends/cuda/launch.h"
#include "base/error.h"

namespace treadle::cuda {

class Routines {
 public:
  struct Routine {
    void (*run)(const Call&);
    /// It is also given complex arrays.
    bool takes_any_dtype;
  };

  template <class P, void (*Run)(const P&, const Call&)>
  void add(bool takes_any_dtype = false) {
    table_[&typeid(P)] = {
        [](const Call& call) { Run(static_cast<const P&>(call.primitive), call); },
        takes_any_dtype};
  }
  /// Null if the call is left to the CPU.
  const Routine* find(const Call& call) const;

 private:
  std::unordered_map<const std::type_info*, Routine> table_;
};

void add_attention(Routines& routines);
void add_convolution(Routines& routines);
void add_copies(Routines& routines);
void add_custom_kernel(Routines& routines);
void add_elementwise(Routines& routines);
void add_generators(Routines& routines);
void add_indexing(Routines& routines);
void add_matmul(Routines& routines);
void add_normalization(Routines& routines);
void add_pooling(Routines& routines);
void add_quantized(Routines& routines);
void add_reductions(Routines& routines);
void add_softmax(Routines& routines);
void add_sorting(Routines& routines);

// copies.cpp

/// Copies and converts `from`, broadcast to the shape of `to`.
void copy_into(const View& to, const View& from);
/// The same, for an array that may be on the host.
void copy_into(const View& to, const Node& from);
void fill_with_zeros(const View& to);
View dense_copy(const View& view, Dtype dtype);
/// `view`, copied unless it is row-major, aligned for any pack, and of `dtype` if one is given.
View dense(const View& view, std::optional<Dtype> dtype = std::nullopt);
/// `view`, copied unless its last axis is adjacent in memory.
View with_adjacent_rows(const View& view);
/// Axes `first` up to `last` as one, with a copy if their strides do not allow that.
View merged(const View& view, int first, int last);
/// Whether a copy of `view` to adjacent elements is better done by tiles.
bool is_transposed(const View& view);
/// Gives `out` the value of `in`, to be changed: in the same memory if that can be donated.
View take_over(Node& out, const Array& in);
/// Memory for `out`, of which a kernel writes each element after reading that of `in`.
View overwrite_or_allocate(Node& out, const Array& in);

// indexing.cpp

/// A list of `indices`, broadcast to `shape`, checked against `count` and multiplied by `stride`.
View checked_numbers(const char* op, const Node& indices, const Shape& shape, int axis, Index count,
                     Index stride = 1);
/// Copies the entries along the first axis of `array` that have the int64 `offsets`.
void gather_entries(const View& out, const View& array, const View& offsets);

// reductions.cpp

/// The fold of folds.cuh with that name, for elements of `dtype`.
std::string fold_type(const std::string& name, Dtype dtype);
/// Folds the last axis of `in` into the row-major `out`.
void fold_last_axis(const View& out, const View& in, const std::string& name);

// sorting.cpp

/// Sorts each row of `in` into the row-major `out`, or gives their order.
void sort_rows(const View& out, const View& in, bool gives_positions);

// gemm.cpp

/// `out = alpha * a @ b + beta * out + bias`.
struct Epilogue {
  double alpha = 1;
  double beta = 0;
  /// Added to each row.
  View bias = {};
};
/// All three are (batch, rows, columns), and the columns of `out` are adjacent. It may be float32
/// when the operands are 16-bit.
void multiply(const View& out, const View& a, const View& b, const Epilogue& epilogue = {});

// matmul.cpp

/// The same for a row-major `out`, and operands whose leading axes broadcast to its own.
void multiply_batches(const View& out, const View& a, const View& b, const Epilogue& epilogue = {});
/// The same for the matrices that the indices pick.
void multiply_picked(const char* op, const View& out, const View& a, const View& b,
                     const Node& a_indices, const Node& b_indices);

/// The most that a routine holds in temporaries, where it can work in pieces.
inline Index scratch_bytes() { return static_cast<Index>(driver().properties.memory_size / 64); }

}  // namespace treadle::cuda
