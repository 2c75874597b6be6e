// Streams, events, copies and graphs.

#include <cstdio>
#include <cstring>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "stand_in.h"

namespace stand_in {
namespace {

// A node's handle is its number, from one.
using Graph = std::vector<Work>;

struct Stream {
  std::deque<Work> waiting;
  std::size_t done = 0;
  Graph* capture = nullptr;
  Handle last_node = nullptr;
};

struct Event {
  Stream* stream = nullptr;
  std::size_t position = 0;
};

std::mutex mutex;
Status crash = 0;

Status state() { return has_context() ? crash : invalid_context; }

Status run_until(Stream& stream, std::size_t position) {
  const Access access;
  try {
    for (; stream.done < position && state() == 0; ++stream.done) {
      if (!is_idle()) stream.waiting.front()();
      stream.waiting.pop_front();
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stand-in: %s\n", error.what());
    crash = illegal_address;
  }
  return state();
}

}  // namespace

Status enqueue(Handle handle, Work work) {
  const std::lock_guard lock(mutex);
  if (state() != 0) return state();
  if (!work) return invalid_value;
  auto& stream = *static_cast<Stream*>(handle);
  stream.capture != nullptr ? stream.capture->push_back(std::move(work))
                            : stream.waiting.push_back(std::move(work));
  return 0;
}

}  // namespace stand_in

using namespace stand_in;

Status cuStreamCreate(Handle* stream, unsigned /*flags*/) {
  *stream = new Stream;
  return state();
}

Status cuStreamSynchronize(Handle handle) {
  const std::lock_guard lock(mutex);
  auto& stream = *static_cast<Stream*>(handle);
  return run_until(stream, stream.done + stream.waiting.size());
}

Status cuEventCreate(Handle* event, unsigned /*flags*/) {
  *event = new Event;
  return state();
}

Status cuEventRecord(Handle event, Handle handle) {
  const std::lock_guard lock(mutex);
  auto* stream = static_cast<Stream*>(handle);
  *static_cast<Event*>(event) = {stream, stream->done + stream->waiting.size()};
  return state();
}

Status cuEventQuery(Handle event) {
  const std::lock_guard lock(mutex);
  const auto& [stream, position] = *static_cast<Event*>(event);
  return state() == 0 && stream != nullptr && stream->done < position ? not_ready : state();
}

Status cuEventSynchronize(Handle event) {
  const std::lock_guard lock(mutex);
  const auto& [stream, position] = *static_cast<Event*>(event);
  return stream != nullptr ? run_until(*stream, position) : state();
}

// As with pinned memory, the source is read only when the stream gets there.
Status cuMemcpyHtoDAsync_v2(void* to, const void* from, std::size_t bytes, Handle stream) {
  if (!is_allocated(to, bytes)) return invalid_value;
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

Status cuMemcpyDtoHAsync_v2(void* to, const void* from, std::size_t bytes, Handle stream) {
  if (!is_allocated(from, bytes)) return invalid_value;
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

Status cuLaunchKernelEx(const LaunchConfig* config, Handle function, void** /*parameters*/,
                        void** extra) {
  if (is_sabotaged("cuLaunchKernelEx")) return out_of_resources;
  return enqueue(config->stream,
                 launch_of(function, config->blocks, config->threads, config->shared_bytes, extra));
}

Status cuStreamBeginCapture_v2(Handle stream, int /*mode*/) {
  if (is_sabotaged("cuStreamBeginCapture")) return out_of_resources;
  static_cast<Stream*>(stream)->capture = new Graph;
  return state();
}

Status cuStreamGetCaptureInfo_v3(Handle handle, int* status, std::uint64_t* /*id*/,
                                 Handle* /*graph*/, const Handle** last, const void** edges,
                                 std::size_t* count) {
  auto& stream = *static_cast<Stream*>(handle);
  if (stream.capture == nullptr) return invalid_value;
  stream.last_node = reinterpret_cast<Handle>(stream.capture->size());
  *status = 1;
  *last = &stream.last_node;
  *edges = nullptr;
  *count = 1;
  return state();
}

Status cuStreamEndCapture(Handle stream, Handle* graph) {
  *graph = std::exchange(static_cast<Stream*>(stream)->capture, nullptr);
  return state();
}

Status cuGraphInstantiateWithFlags(Handle* executable, Handle graph, std::uint64_t /*flags*/) {
  *executable = new Graph(*static_cast<Graph*>(graph));
  return state();
}

Status cuGraphExecKernelNodeSetParams_v2(Handle executable, Handle node, const KernelNode* launch) {
  Work& work = static_cast<Graph*>(executable)->at(reinterpret_cast<std::size_t>(node) - 1);
  work = launch_of(launch->function, launch->blocks, launch->threads, launch->shared_bytes,
                   launch->extra);
  return work ? state() : invalid_value;
}

Status cuGraphLaunch(Handle executable, Handle stream) {
  stand_in::log("graph");
  return enqueue(stream, [graph = *static_cast<Graph*>(executable)] {
    for (const Work& work : graph) work();
  });
}

Status cuGraphExecDestroy(Handle executable) { return cuGraphDestroy(executable); }

Status cuGraphDestroy(Handle graph) {
  delete static_cast<Graph*>(graph);
  return 0;
}
