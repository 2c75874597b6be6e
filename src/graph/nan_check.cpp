#include "graph/nan_check.h"

#include <pthread.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "graph/recording.h"
#include "graph/transfer.h"
#include "kernels/reader.h"
#include "runtime/system.h"
#include "treadle/extension/diagnostics.h"

namespace treadle {
namespace {

std::atomic<std::string (*)()> source_locator{nullptr};
thread_local std::string derivative_origin;

// Clauses for a message. They are kept beside the nodes, so that no node pays for them otherwise.
struct Origins {
  std::mutex mutex;
  std::unordered_map<const void*, std::string> by_node;
};

// Never destroyed: arrays may be released during exit.
Origins& origins() {
  static auto* const instance = new Origins;
  return *instance;
}

bool turn_on() noexcept {
  if (!environment_flag("TREADLE_CHECK_NAN")) return false;
  // Registered before the evaluator's handler, and so run after that has finished all work.
  const auto unlock = [] { origins().mutex.unlock(); };
  pthread_atfork([] { origins().mutex.lock(); }, unlock, unlock);
  return true;
}

std::string origin_of(const Node& made) {
  const std::lock_guard lock(origins().mutex);
  const auto found = origins().by_node.find(&made);
  return found != origins().by_node.end() ? found->second : "";
}

template <class T>
bool has_nan_lane(const Array& array) {
  constexpr Index tile = 1024;
  const Array held = on_host(array);
  const kernels::Reader reader(node(held).data, held.dtype(), held.shape(), node(held).strides);
  const Index parts = held.dtype() == Dtype::complex64 ? 2 : 1;
  T buffer[2 * tile];
  for (Index start = 0; start < held.size(); start += tile) {
    const Index count = std::min(tile, held.size() - start);
    const T* lanes = reader.lanes(start, count, buffer);
    if (std::any_of(lanes, lanes + parts * count, [](T x) { return std::isnan(x); })) return true;
  }
  return false;
}

bool has_nan(const Array& array) {
  if (!is_inexact(array.dtype()) || array.size() == 0) return false;
  return array.dtype() == Dtype::float64 ? has_nan_lane<double>(array) : has_nan_lane<float>(array);
}

}  // namespace

const bool checks_nans = turn_on();

void set_source_locator(std::string (*locate)()) { source_locator = locate; }

void note_origin(const Node& made) {
  std::string origin = derivative_origin;
  if (const auto locate = source_locator.load(); origin.empty() && locate != nullptr) {
    const std::string place = locate();
    if (!place.empty()) origin = ", built at " + place;
  }
  const std::lock_guard lock(origins().mutex);
  origins().by_node[&made] = std::move(origin);
}

void forget_origin(const void* node) noexcept {
  const std::lock_guard lock(origins().mutex);
  origins().by_node.erase(node);
}

void DerivativeOrigin::enter(const Site& site) {
  if (!derivative_origin.empty()) return;  // Rules may differentiate the parts of their op.
  derivative_origin = std::string(", in the derivative of ") + site.primitive->name() +
                      origin_of(node(site.output));
  is_outermost_ = true;
}

void DerivativeOrigin::leave() { derivative_origin.clear(); }

void check_nans(const Call& call, const Node& made) {
  if (std::ranges::none_of(call.outputs, has_nan) || std::ranges::any_of(call.inputs, has_nan))
    return;
  fail<NanError>(name_of_call(call).c_str(), "made a NaN: {}{}", operands_of(call),
                 origin_of(made));
}

}  // namespace treadle
