#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <span>

#include "runtime/allocator.h"
#include "treadle/array.h"

namespace treadle {

class Primitive;
using PrimitivePtr = std::shared_ptr<const Primitive>;
using Inputs = SmallVector<Array, 4>;  // A quantized matmul has so many.

enum class State : std::uint8_t { lazy, scheduled, ready, failed };

/// What an `Array` points to.
///
/// A primitive with several results has one node of its own, a "tuple", whose `results` receive the
/// data. Each array that the caller sees is an `Output` of that tuple, so the graph has no cycles.
struct Node : detail::ArrayHeader {
  std::atomic<State> state{State::lazy};
  /// Whether a `snapshot` depends on the value.
  std::atomic<bool> is_pinned{false};
  Stream stream;
  /// The newest trace among the tracers that this depends on, or zero.
  std::uint64_t trace = 0;
  /// The oldest of them that was still running when this was made, or zero.
  std::uint64_t outer_trace = 0;

  /// While it is `scheduled`, the number of the job that will compute it. Guarded by `graph_mutex`.
  std::uint64_t job = 0;

  // How to compute it. Guarded by `graph_mutex`, and given up on scheduling unless a trace needs
  // it.
  PrimitivePtr primitive;
  Inputs inputs;
  Arrays results;

  // The value, valid once the state is `ready`. With no buffer, `data` points to `immediate`.
  Buffer buffer;
  char* data = nullptr;
  Strides strides;
  alignas(8) char immediate[8];
  std::exception_ptr error;

  // For whichever walk over the graph holds `graph_mutex`.
  std::uint64_t walk = 0;
  int slot = 0;

  static void* operator new(std::size_t size);
  static void operator delete(void* memory) noexcept;
};

struct detail::ArrayAccess {
  static Node& node(const Array& array) { return *static_cast<Node*>(array.header_); }
  static Array adopt(Node* node) { return Array(*node); }
};

inline Node& node(const Array& array) { return detail::ArrayAccess::node(array); }
/// A new handle to a node that something else keeps alive.
Array handle_to(Node& node);

/// Held while walking or changing the edges of the graph, and never while computing.
std::mutex& graph_mutex();
/// A number that no node has in `walk` yet. Needs `graph_mutex`.
std::uint64_t begin_walk();

struct Spec {
  Shape shape;
  Dtype dtype;
};

/// A lazy array. Its shape must be valid.
Array make_array(Shape shape, Dtype dtype, PrimitivePtr primitive, Inputs inputs, Stream stream);
/// The node of a primitive with several results.
Array make_tuple_node(std::span<const Spec> specs, PrimitivePtr primitive, Inputs inputs,
                      Stream stream);
/// A lazy array with the primitive and the form of `other`, and with no inputs yet.
Array make_lazy_like(const Node& other);
/// A ready, row-major array whose elements are still to be written.
Array make_uninitialized(Shape shape, Dtype dtype);

template <class P, class... Attributes>
PrimitivePtr primitive(Attributes&&... attributes) {
  return std::make_shared<P>(std::forward<Attributes>(attributes)...);
}

/// The one instance of a primitive with no attributes. It is never destroyed, and costs no
/// counting.
template <class P>
PrimitivePtr shared_primitive() {
  static const P* const instance = new P;
  return {PrimitivePtr(), instance};
}

// Giving a node its value.

/// New row-major memory.
void allocate(Node& out);
/// The memory of `source`, from `offset` elements of `source` on.
void share(Node& out, const Node& source, Strides strides, Index offset = 0);
/// Whether the holder of `input` is the only one who can see its memory, and so may overwrite it.
bool is_donatable(const Array& input);
/// For an `out` that is the successor of `input`, and had to be given new memory. If only views
/// were in the way, later ones are likely to be kept as well.
void note_lost_donation(Node& out, const Array& input);
/// Whether a view of `bytes` of `source` is better off as a copy: as a view, it would keep far more
/// memory alive, or make the next write copy all of it.
bool is_better_copied(const Array& source, std::size_t bytes);

}  // namespace treadle
