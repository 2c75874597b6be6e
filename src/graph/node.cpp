#include "graph/node.h"

#include <algorithm>
#include <cstring>

#include "base/poison.h"
#include "base/shape.h"
#include "graph/exchange.h"
#include "graph/nan_check.h"
#include "graph/trace.h"
#include "runtime/packings.h"
#include "runtime/stop.h"

namespace treadle {
namespace {

// Freed nodes, to be used again. A thread that only frees them, as the one behind `async_eval`
// does, passes each full list on to the one that makes them.
class NodePool {
 public:
  ~NodePool() {
    room_ = 0;  // Nodes may still be freed after this, by other thread-local objects.
    while (first_ != nullptr) ::operator delete(std::exchange(first_, first_->next));
  }

  void* take() {
    if (first_ == nullptr && room_ > 0 && passed_on.load(std::memory_order_relaxed) != nullptr) {
      first_ = passed_on.exchange(nullptr);
      if (first_ != nullptr) room_ = 0;
    }
    if (first_ == nullptr) return ::operator new(sizeof(Node));
    room_ = room_ + 1;
    return std::exchange(first_, first_->next);
  }
  void give(void* memory) {
    if (room_ == 0) {
      Link* none = nullptr;
      if (first_ == nullptr || passed_on.load(std::memory_order_relaxed) != nullptr ||
          !passed_on.compare_exchange_strong(none, first_))
        return ::operator delete(memory);
      first_ = nullptr;
      room_ = capacity;
    }
    room_ = room_ - 1;
    first_ = new (memory) Link{first_};
  }

 private:
  struct Link {
    Link* next;
  };
  static constexpr int capacity = 4096;
  static inline std::atomic<Link*> passed_on{nullptr};
  Link* first_ = nullptr;
  // Volatile, or the destructor's store to it would count as dead.
  volatile int room_ = capacity;
};

thread_local NodePool pool;

Node* new_node(Shape shape, Dtype dtype) {
  auto* made = new Node;
  made->dtype = dtype;
  made->size = element_count(shape);
  made->shape = std::move(shape);
  return made;
}

}  // namespace

void* Node::operator new(std::size_t size) {
  return checks_addresses ? ::operator new(size) : pool.take();
}

void Node::operator delete(void* memory) noexcept {
  if (checks_nans) forget_origin(memory);
  checks_addresses ? ::operator delete(memory) : pool.give(memory);
}

// A destructor that frees another node only queues it, so a long chain needs no deep stack.
void detail::destroy(ArrayHeader* header) noexcept {
  struct Queue {
    Node* first;
    bool draining;
  };
  thread_local Queue thread_queue{};
  Queue& queue = thread_queue;
  auto* dead = static_cast<Node*>(header);
  dead->data = reinterpret_cast<char*>(std::exchange(queue.first, dead));
  if (std::exchange(queue.draining, true)) return;
  while (queue.first != nullptr) {
    delete std::exchange(queue.first, reinterpret_cast<Node*>(queue.first->data));
  }
  queue.draining = false;
}

Array handle_to(Node& node) {
  node.references.fetch_add(1, std::memory_order_relaxed);
  return detail::ArrayAccess::adopt(&node);
}

std::mutex& graph_mutex() {
  static std::mutex mutex;
  return mutex;
}

std::uint64_t begin_walk() {
  static std::uint64_t walks = 0;
  return ++walks;
}

Array make_array(Shape shape, Dtype dtype, PrimitivePtr primitive, Inputs inputs, Stream stream) {
  primitive->check_known_values(inputs);
  Node* made = new_node(std::move(shape), dtype);
  for (const Array& input : inputs) {
    const Node& from = node(input);
    made->trace = std::max(made->trace, from.trace);
    const bool is_older = made->outer_trace == 0 || from.outer_trace < made->outer_trace;
    if (is_older && Trace::is_running(from.outer_trace)) made->outer_trace = from.outer_trace;
  }
  if (Trace::is_shapeless() && !primitive->adapts_to_shapes()) Trace::fix_shapes();
  if (const Exchange* exchange = Exchange::of(primitive.get())) {
    made->trace = std::max(made->trace, Exchange::Capture::trace());
    primitive = exchange->again();
  }
  made->stream = stream.resolved();
  made->primitive = std::move(primitive);
  made->inputs = std::move(inputs);
  Array array = detail::ArrayAccess::adopt(made);
  if (checks_nans) note_origin(*made);
  return array;
}

Array make_tuple_node(std::span<const Spec> specs, PrimitivePtr primitive, Inputs inputs,
                      Stream stream) {
  Array tuple = make_array({}, Dtype::bool_, std::move(primitive), std::move(inputs), stream);
  for (const Spec& spec : specs) {
    node(tuple).results.push_back(detail::ArrayAccess::adopt(new_node(spec.shape, spec.dtype)));
  }
  return tuple;
}

Array make_lazy_like(const Node& other) {
  Node* made = new_node(other.shape, other.dtype);
  made->primitive = other.primitive;
  made->stream = other.stream;
  return detail::ArrayAccess::adopt(made);
}

Array make_uninitialized(Shape shape, Dtype dtype) {
  Array array = detail::ArrayAccess::adopt(new_node(std::move(shape), dtype));
  allocate(node(array));
  node(array).state.store(State::ready, std::memory_order_relaxed);
  return array;
}

void allocate(Node& out) {
  const std::size_t bytes = out.size * size_of(out.dtype);
  const bool is_immediate = bytes == 0 || out.shape.empty();
  out.buffer = is_immediate ? Buffer() : Buffer::allocate(bytes);
  out.data = is_immediate ? out.immediate : out.buffer.data();
  out.strides = row_major_strides(out.shape);
}

void share(Node& out, const Node& source, Strides strides, Index offset) {
  char* start = source.data + offset * static_cast<Index>(size_of(source.dtype));
  out.buffer = source.buffer;
  out.data = source.buffer ? start : out.immediate + (start - source.immediate);
  out.strides = std::move(strides);
  if (!source.buffer) std::memcpy(out.immediate, source.immediate, sizeof out.immediate);
}

bool is_donatable(const Array& input) {
  const Node& held = node(input);
  // A small view is not worth keeping a large buffer alive for.
  const bool donatable = held.references.load(std::memory_order_acquire) == 1 &&
                         held.buffer.is_exclusive() && held.buffer.bytes() <= 2 * input.nbytes() &&
                         is_overlap_free(held.shape, held.strides);
  if (!donatable) return false;
  begin_overwriting();
  forget_packings(held.buffer.block());
  held.buffer.block().was_donated.store(true, std::memory_order_relaxed);
  return true;
}

void note_lost_donation(Node& out, const Array& input) {
  const Node& held = node(input);
  if (held.references.load(std::memory_order_relaxed) == 1 && held.buffer && out.buffer &&
      held.buffer.bytes() == input.nbytes() && !held.buffer.is_borrowed())
    out.buffer.block().views_outlive_writes = true;
}

bool is_better_copied(const Array& source, std::size_t bytes) {
  constexpr std::size_t slack = 16 << 10;
  const Node& held = node(source);
  if (!held.buffer || held.buffer.is_on_device() || held.buffer.bytes() < 4 * bytes + slack)
    return false;
  return held.buffer.block().views_outlive_writes ||
         (held.references.load(std::memory_order_relaxed) == 1 && held.buffer.is_exclusive());
}

}  // namespace treadle
