#include "treadle/extension/sharing.h"

#include <algorithm>

#include "graph/evaluator.h"
#include "graph/trace.h"
#include "graph/walk.h"
#include "ops/rules.h"
#include "runtime/packings.h"

namespace treadle {
namespace {

bool is_ready(const Node& array) {
  return array.state.load(std::memory_order_acquire) == State::ready;
}

bool is_open_to_writes(const Node& array) {
  return is_ready(array) && array.buffer &&
         (array.buffer.is_borrowed() || array.buffer.block().writable_views > 0);
}

// Marks all that `array` will be computed from. False, with nothing marked, if some of that can
// already be written from outside.
bool pin(const Array& array) {
  SmallVector<Node*, 16> met;
  bool is_open = false;
  const auto enter = [&](Node& source) {
    if (source.is_pinned && !is_ready(source)) return false;
    is_open = is_open || is_open_to_writes(source);
    met.push_back(&source);
    return source.state.load(std::memory_order_relaxed) == State::lazy;
  };
  const std::lock_guard lock(graph_mutex());
  walk_inputs_first({&array, 1}, begin_walk(), enter, [](const Node& /*met*/) {});
  if (is_open) return false;
  for (Node* source : met) {
    source->is_pinned = true;
    if (is_ready(*source) && source->buffer) source->buffer.block().is_pinned = true;
  }
  return true;
}

// In new memory, with its axes there in the same order.
Array evaluated_copy(const Array& array) {
  const Strides& strides = array.strides();
  Axes order = other_axes({}, array.ndim());
  std::ranges::stable_sort(
      order, [&](int a, int b) { return std::abs(strides[a]) > std::abs(strides[b]); });
  const Array sorted = transpose(array, order);
  Array copy = transpose(full(sorted.shape(), sorted), inverse_permutation(order));
  evaluate({&copy, 1});
  return copy;
}

bool shares_with_snapshot(const Node& array) {
  const bool has_other_handles = array.references.load(std::memory_order_acquire) > 1;
  if (!array.buffer) return array.is_pinned && has_other_handles;
  return (array.is_pinned || array.buffer.block().is_pinned) &&
         (has_other_handles || array.buffer.block().references > 1);
}

}  // namespace

Array snapshot(const Array& array) {
  // A number lies in its node, where no count of its views is kept.
  const Node& held = node(array);
  if (is_ready(held) && !held.buffer && array.ndim() == 0 && !Trace::needs(held)) {
    Array number = Array::copy_of(held.data, {}, array.dtype());
    node(number).is_pinned = true;
    return number;
  }
  if (pin(array)) return array;
  // What a transform is tracing may have no value to copy.
  if (Trace::needs(held) && !is_ready(held)) return array;
  Array copy = evaluated_copy(array);
  pin(copy);
  return copy;
}

Array compacted(const Array& array) {
  constexpr std::size_t slack = 256;
  const Strides& strides = array.strides();
  std::size_t shown = array.itemsize();
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] != 0) shown *= static_cast<std::size_t>(array.shape()[axis]);
  }
  const Buffer& buffer = node(array).buffer;
  if (!buffer || buffer.bytes() <= 2 * shown + slack) return array;
  Array copy = full(array.shape(), array);
  evaluate({&copy, 1});
  return copy;
}

std::optional<WritableView> WritableView::of(Array& array) {
  evaluate({&array, 1});
  if (!is_overlap_free(array.shape(), array.strides())) return std::nullopt;
  if (shares_with_snapshot(node(array))) {
    if (Trace::needs(node(array))) return std::nullopt;
    array = evaluated_copy(array);
  }
  node(array).is_pinned = false;
  if (node(array).buffer) node(array).buffer.block().is_pinned = false;
  return WritableView(array);
}

WritableView::WritableView(Array array) : array_(std::move(array)) {
  if (const Buffer& buffer = node(*array_).buffer) {
    ++buffer.block().writable_views;
    forget_packings(buffer.block());
  }
}

WritableView::WritableView(WritableView&& other) noexcept { array_.swap(other.array_); }

WritableView& WritableView::operator=(WritableView&& other) noexcept {
  array_.swap(other.array_);
  return *this;
}

WritableView::~WritableView() {
  if (array_ && node(*array_).buffer) --node(*array_).buffer.block().writable_views;
}

void eval_into(Array& target, Array value) {
  if (!target.is_evaluated()) evaluate({&target, 1});
  if (!node(target).buffer) {
    evaluate({&value, 1});
    target = std::move(value);
    return;
  }
  const Spec spec{target.shape(), target.dtype()};
  const Strides strides = node(target).strides;
  char* const data = node(target).data;
  const Buffer memory = node(target).buffer;
  memory.block().was_donated.store(false, std::memory_order_relaxed);
  ++memory.block().weak_references;
  target = std::move(value);
  try {
    evaluate({&target, 1});
  } catch (...) {
    --memory.block().weak_references;
    if (memory.block().was_donated) throw;
    target = make_uninitialized({}, spec.dtype);
    Node& restored = node(target);
    restored.shape = spec.shape;
    restored.size = element_count(spec.shape);
    restored.strides = strides;
    restored.data = data;
    restored.buffer = memory;
    throw;
  }
  --memory.block().weak_references;
}

}  // namespace treadle
