#include "ops/shape/known_indices.h"

#include <algorithm>

#include "base/error.h"
#include "graph/evaluator.h"
#include "graph/exchange.h"
#include "graph/trace.h"
#include "graph/walk.h"
#include "kernels/reader.h"

namespace treadle {
namespace {

// What may be computed twice for the sake of a check.
constexpr std::size_t most_steps = 48;
constexpr Index most_elements = 1 << 20;

bool is_on_host(const Node& array) {
  return array.state.load(std::memory_order_acquire) == State::ready &&
         !array.buffer.is_on_device();
}

// Elementwise ops and ops on integers cost about the size of their results.
bool is_cheap(const Node& array) {
  if (array.state.load(std::memory_order_relaxed) != State::lazy) return false;
  const Primitive* primitive = array.primitive.get();
  if (primitive->function()) return true;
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

void check_bounds(const char* op, const Node& indices, int axis, Index length) {
  constexpr Index tile = 1024;
  const kernels::Reader reader(indices.data, indices.dtype, indices.shape, indices.strides);
  const Index count = reader.layout().is_constant() ? 1 : indices.size;
  visit_lane(indices.dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      T buffer[tile];
      for (Index start = 0; start < count; start += tile) {
        const Index run = std::min(tile, count - start);
        const T* values = reader.lanes(start, run, buffer);
        for (const Fn fn : {Fn::maximum, Fn::minimum}) {
          T extreme{};
          kernels::active().fold->reduce(fn, indices.dtype, &extreme, values, run);
          if (std::cmp_less(extreme, -length) || std::cmp_greater_equal(extreme, length))
            fail_out_of_bounds(op, extreme, axis, length);
        }
      }
    }
  });
}

}  // namespace

void check_known_indices(const char* op, const Array& indices, int axis, Index length) {
  if (indices.size() == 0) return;
  if (is_on_host(node(indices))) return check_bounds(op, node(indices), axis, length);
  if (const OptionalArray copy = cheap_copy(indices)) {
    compute_aside(*copy);
    check_bounds(op, node(*copy), axis, length);
  }
}

void fail_out_of_bounds(const char* op, const Scalar& index, int axis, Index length) {
  fail<std::out_of_range>(op, "index {} is out of bounds for axis {} with size {}", index, axis,
                          length);
}

}  // namespace treadle
