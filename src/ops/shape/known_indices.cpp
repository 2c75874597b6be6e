#include "ops/shape/known_indices.h"

#include <algorithm>

#include "base/error.h"
#include "graph/evaluator.h"
#include "graph/exchange.h"
#include "graph/trace.h"
#include "graph/walk.h"
#include "kernels/selection.h"
#include "ops/math/creation.h"
#include "ops/reduce/sort.h"
#include "ops/shape/indexing.h"
#include "ops/shape/slicing.h"
#include "ops/shape/views.h"
#include "runtime/team.h"

namespace treadle {
namespace {

// What may be computed twice for the sake of a check.
constexpr std::size_t most_steps = 48;
constexpr Index most_elements = 1 << 20;

bool is_on_host(const Node& array) {
  return array.state.load(std::memory_order_acquire) == State::ready &&
         !array.buffer.is_on_device();
}

template <class... Kinds>
bool is_any_of(const Primitive* primitive) {
  return ((dynamic_cast<const Kinds*>(primitive) != nullptr) || ...);
}

// Elementwise ops and ops on integers cost about the size of their results.
bool is_cheap(const Node& array) {
  if (array.state.load(std::memory_order_relaxed) != State::lazy) return false;
  const Primitive* primitive = array.primitive.get();
  if (primitive->function()) return true;
  if (is_any_of<TruePositions>(primitive)) return false;  // It reads far more.
  const auto is_exact = [](const Array& input) { return !is_inexact(input.dtype()); };
  return array.results.empty() && Exchange::of(primitive) == nullptr &&
         primitive != shared_primitive<Placeholder>().get() && !is_inexact(array.dtype) &&
         std::ranges::all_of(array.inputs, is_exact);
}

// A private copy of the graph of `array`, if it is short and cheap.
OptionalArray cheap_copy(const Array& array) {
  Arrays copies;  // Freed after the lock is.
  const std::lock_guard lock(graph_mutex());
  std::size_t steps = 0;
  Index elements = 0;
  bool is_possible = true;
  const std::uint64_t walk = begin_walk();
  const auto enter = [&](const Node& met) {
    if (!is_possible || is_on_host(met)) return false;
    elements += met.size;
    is_possible = ++steps <= most_steps && elements <= most_elements && is_cheap(met);
    return is_possible;
  };
  walk_inputs_first({&array, 1}, walk, enter, [&](Node& met) {
    if (!is_possible) return;
    met.slot = static_cast<int>(copies.size());
    Node& copy = node(copies.emplace_back(make_lazy_like(met)));
    for (const Array& input : met.inputs)
      copy.inputs.push_back(node(input).walk == walk ? copies[node(input).slot] : input);
  });
  return is_possible && !copies.empty() ? OptionalArray(copies.back()) : std::nullopt;
}

// Whether `indices` are still to be computed, and their op alone shows them to be within `length`.
bool are_surely_within(const Array& indices, Index length) {
  const std::lock_guard lock(graph_mutex());
  for (const Node* met = &node(indices); met->state.load(std::memory_order_relaxed) == State::lazy;
       met = &node(met->inputs[0])) {
    const Primitive* primitive = met->primitive.get();
    if (const auto* range = dynamic_cast<const Arange*>(primitive)) {
      return size_of(met->dtype) >= 4 && met->size <= std::min<Index>(length, INT32_MAX) &&
             range->start.real() == 0 && range->step.real() == (met->size > 1 ? 1 : 0);
    }
    if (const auto* sort = dynamic_cast<const Sort*>(primitive))
      return sort->gives_positions && met->shape.back() <= length;
    if (!is_any_of<Reshape, Transpose, Slice>(primitive)) break;
  }
  return false;
}

// The shape without the repetitions of a broadcast.
Shape distinct_shape(const Node& indices) {
  Shape distinct = indices.shape;
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    if (indices.strides[i] == 0) distinct[i] = 1;
  }
  return distinct;
}

std::optional<Scalar> first_outside(const kernels::Reader& indices, Index start, Index count,
                                    Index length) {
  constexpr Index tile = 1024;
  const Dtype dtype = indices.dtype();
  const auto are_within = [&](const char* values, Index run) {
    return kernels::selection_kernels().are_between(dtype, values, run, -length, length - 1);
  };
  Index buffer[tile];
  for (Index done = 0; done < count; done += tile) {
    const Index run = std::min(tile, count - done);
    const auto* index = static_cast<const char*>(indices.elements(start + done, run, buffer));
    if (are_within(index, run)) continue;
    for (Index i = 0; i < run; ++i, index += size_of(dtype)) {
      if (!are_within(index, 1)) return Scalar::load(dtype, index);
    }
  }
  return std::nullopt;
}

void check_bounds(const char* op, const Node& indices, int axis, Index length) {
  const Shape distinct = distinct_shape(indices);
  const kernels::Reader reader(indices.data, indices.dtype, distinct, indices.strides);
  parallel_ranges(element_count(distinct), 1, [&](Index begin, Index end) {
    check_indices(op, reader, begin, end - begin, axis, length);
  });
}

}  // namespace

void check_known_indices(const char* op, const Array& indices, int axis, Index length) {
  if (indices.size() == 0) return;
  if (is_on_host(node(indices))) return check_bounds(op, node(indices), axis, length);
  if (are_surely_within(indices, length)) return;
  if (const OptionalArray copy = cheap_copy(indices)) {
    compute_aside(*copy);
    check_bounds(op, node(*copy), axis, length);
  }
}

bool are_known_within(const Array& indices, Index length) {
  const Node& held = node(indices);
  if (held.size == 0) return true;
  if (!is_on_host(held)) return are_surely_within(indices, length);
  const Shape distinct = distinct_shape(held);
  const kernels::Reader reader(held.data, held.dtype, distinct, held.strides);
  return !first_outside(reader, 0, element_count(distinct), length);
}

void check_indices(const char* op, const kernels::Reader& indices, Index start, Index count,
                   int axis, Index length) {
  if (const std::optional<Scalar> index = first_outside(indices, start, count, length))
    fail_out_of_bounds(op, *index, axis, length);
}

void fail_out_of_bounds(const char* op, const Scalar& index, int axis, Index length) {
  fail<std::out_of_range>(op,
                          "index {} is out of bounds for axis {} with size {}; under "
                          "TREADLE_INDICES=clamp, reads are clamped and writes are dropped instead",
                          index, axis, length);
}

}  // namespace treadle
