#include "backends/cuda/graphs.h"

#include <algorithm>
#include <cstring>

namespace treadle::cuda {
namespace {

constexpr std::size_t fewest_commands = 4;
constexpr int sightings_before_capture = 2;
constexpr std::size_t most_graphs = 1024;

template <class T>
void append(std::string& key, const T* values, std::size_t count = 1) {
  key.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

}  // namespace

Graphs::Graph::~Graph() {
  if (executable != nullptr) driver().cuGraphExecDestroy(executable);
  if (captured != nullptr) driver().cuGraphDestroy(captured);
}

Graphs::Graphs() {
  check(driver().cuStreamCreate(&capture_stream_, api::non_blocking_stream), "make a stream");
}

void Graphs::capture(Graph& graph, const Segment& segment) const {
  const Driver& calls = driver();
  check(calls.cuStreamBeginCapture_v2(capture_stream_, api::relaxed_capture), "capture a graph");
  try {
    for (const Command& command : segment.commands) {
      segment.send(command, capture_stream_);
      int state = 0;
      const Handle* last = nullptr;
      const void* edges = nullptr;
      std::size_t count = 0;
      check(calls.cuStreamGetCaptureInfo_v3(capture_stream_, &state, nullptr, nullptr, &last,
                                            &edges, &count),
            "capture a graph");
      graph.nodes.push_back(command.kernel != nullptr ? last[count - 1] : nullptr);
    }
  } catch (...) {
    calls.cuStreamEndCapture(capture_stream_, &graph.captured);
    throw;
  }
  check(calls.cuStreamEndCapture(capture_stream_, &graph.captured), "capture a graph");
  check(calls.cuGraphInstantiateWithFlags(&graph.executable, graph.captured, 0), "make a graph");
  graph.held = segment;
}

void Graphs::forget_older_half() {
  std::vector<std::uint64_t> uses;
  for (const auto& [key, graph] : graphs_) uses.push_back(graph.last_use);
  std::ranges::sort(uses);
  std::erase_if(graphs_,
                [&](const auto& it) { return it.second.last_use < uses[uses.size() / 2]; });
}

bool Graphs::replay(const Segment& segment, unsigned place, Handle stream) {
  if (segment.commands.size() < fewest_commands) return false;
  if (graphs_.size() >= most_graphs) forget_older_half();
  key_.clear();
  append(key_, &place);
  for (const Command& command : segment.commands) {
    const void* const identity =
        command.call ? static_cast<const void*>(command.call.get()) : command.kernel;
    append(key_, &identity);
    if (command.call) append(key_, segment.arguments(command).data(), command.word_count);
  }
  Graph& graph = graphs_[key_];
  graph.last_use = ++clock_;
  if (graph.executable == nullptr && graph.sightings++ < sightings_before_capture) return false;

  try {
    if (graph.executable == nullptr) capture(graph, segment);
    for (std::size_t i = 0; i < segment.commands.size(); ++i) {
      const Command& command = segment.commands[i];
      const Command& held = graph.held.commands[i];
      if (std::memcmp(&command.grid, &held.grid, sizeof(Grid)) != 0 ||
          !std::ranges::equal(segment.arguments(command), graph.held.arguments(held)))
        segment.update(command, graph.executable, graph.nodes[i]);
    }
    graph.held = segment;
  } catch (const std::exception&) {
    // Nothing has run. If the fault is not the graph's alone, a plain launch will report it.
    graphs_.erase(key_);
    return false;
  }
  check(driver().cuGraphLaunch(graph.executable, stream), "launch a graph");
  return true;
}

}  // namespace treadle::cuda
