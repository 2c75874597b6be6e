#pragma once

#include <typeinfo>
#include <unordered_map>

#include "base/error.h"
#include "graph/primitive.h"
#include "kernels/reader.h"
#include "runtime/team.h"

namespace treadle::cpu {

using kernels::Reader;
using kernels::Writer;

/// The routine for each primitive.
class Routines {
 public:
  enum class Reads : std::uint8_t {
    as_it_likes,
    /// Through `Reader`s, so a large transposed input is better copied by blocks first.
    row_by_row,
  };

  template <class P, void (*Run)(const P&, const Call&)>
  void add(Reads reads = Reads::as_it_likes) {
    table_[&typeid(P)] = {
        [](const Call& call) { Run(static_cast<const P&>(call.primitive), call); }, reads};
  }
  void run(const Call& call) const;

 private:
  struct Routine {
    void (*run)(const Call&);
    Reads reads;
  };
  std::unordered_map<const std::type_info*, Routine> table_;
};

void add_attention(Routines& routines);
void add_bags(Routines& routines);
void add_convolution(Routines& routines);
void add_copies(Routines& routines);
void add_custom_kernel(Routines& routines);
void add_distances(Routines& routines);
void add_elementwise(Routines& routines);
void add_fft(Routines& routines);
void add_gated_delta(Routines& routines);
void add_generators(Routines& routines);
void add_hadamard(Routines& routines);
void add_indexing(Routines& routines);
void add_linalg(Routines& routines);
void add_matmul(Routines& routines);
void add_moments(Routines& routines);
void add_normalization(Routines& routines);
void add_partial_matmul(Routines& routines);
void add_path_sums(Routines& routines);
void add_pooling(Routines& routines);
void add_quantized(Routines& routines);
void add_recurrence(Routines& routines);
void add_reductions(Routines& routines);
void add_softmax(Routines& routines);
void add_sorting(Routines& routines);
void add_special(Routines& routines);

inline Index item_size(const Node& array) { return static_cast<Index>(size_of(array.dtype)); }
inline Reader reader(const Node& in) { return {in.data, in.dtype, in.shape, in.strides}; }
/// Reads `in` as if it had been broadcast to `shape`.
inline Reader reader(const Node& in, const Shape& shape) {
  return {in.data, in.dtype, shape, broadcast_strides(in.shape, in.strides, shape)};
}
/// Allocates `out`.
inline Writer writer(Node& out) {
  allocate(out);
  return {out.data, out.dtype};
}

/// Calls `f(T{})` with the type that a floating dtype is computed in.
template <class F>
void visit_precision(Dtype dtype, F f) {
  dtype == Dtype::float64 ? f(double{}) : f(float{});
}

/// Copies `in`, broadcast to `shape`, to memory with any strides.
void copy_into(char* out, const Strides& strides, const Shape& shape, const Node& in);
/// A row-major copy of `in`, broadcast to `shape`.
Array dense_copy(const Node& in, const Shape& shape);
/// Whether a large array's rows are long, and each of their elements lies in a line of its own.
bool is_transposed(const Node& in);
/// `in`, copied if its last axis is not adjacent in memory.
Array with_adjacent_rows(const Array& in);
/// Gives `out` the value of `in`, to be changed: in the same memory if that can be donated.
void take_over(Node& out, const Array& in);

/// For each of `count` positions of `indices` from `start`, adds the index times `stride` to its
/// entry of `offsets`. Throws if one is not within `length`.
void add_offsets(Index* offsets, const char* op, const Reader& indices, Index start, Index count,
                 int axis, Index length, Index stride);

}  // namespace treadle::cpu
