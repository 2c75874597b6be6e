#include "graph/recording.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_id.h"
#include "graph/program.h"
#include "treadle/memory.h"

namespace treadle {
namespace {

std::vector<Recorder*>& active_recorders() {
  static auto* const recorders = new std::vector<Recorder*>;
  return *recorders;
}

std::string describe(std::span<const Array> arrays) {
  constexpr std::size_t most_described = 6;
  std::string text;
  for (const Array& array : arrays.first(std::min(arrays.size(), most_described))) {
    text += text.empty() ? "" : ", ";
    text += name_of(array.dtype()) + Shown(array.shape()).text();
  }
  return arrays.size() > most_described ? text + ", ..." : text;
}

}  // namespace

std::string name_of_call(const Call& call) {
  const auto* program = dynamic_cast<const Program*>(&call.primitive);
  if (program == nullptr) return call.primitive.name();
  constexpr std::size_t most_named = 4;
  std::string name;
  SmallVector<Fn, most_named> named;
  for (const Program::Instruction& instruction : program->instructions) {
    if (std::ranges::count(named, instruction.fn) > 0) continue;
    if (named.size() == most_named) return name + "+...";
    name += named.empty() ? "" : "+";
    name += info(instruction.fn).graph_name;
    named.push_back(instruction.fn);
  }
  return name;
}

std::string operands_of(const Call& call) {
  return describe(call.inputs) + " -> " + describe(call.outputs);
}

std::mutex& Recorder::mutex() {
  static std::mutex instance;
  return instance;
}

void Recorder::start() {
  const std::lock_guard lock(mutex());
  active_recorders().push_back(this);
  ++active_count;
}

void Recorder::stop() {
  const std::lock_guard lock(mutex());
  active_count -= static_cast<int>(std::erase(active_recorders(), this));
}

void Recorder::record(std::span<const Call> calls, std::chrono::steady_clock::time_point start,
                      Outcome outcome) {
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  thread_local const int thread = thread_id();
  Event event{{}, {}, start, taken.count(), {}, get_active_memory(), thread};
  constexpr std::ptrdiff_t most_named = 8;
  for (const Call& call : calls) {
    const bool is_first = &call == calls.data();
    if (&call - calls.data() < most_named) {
      event.name += (is_first ? "" : "+") + name_of_call(call);
      event.operands += (is_first ? "" : "; ") + operands_of(call);
    }
    if (outcome == Outcome::view) continue;
    const Work work = call.primitive.work(call);
    event.work.operations += work.operations;
    event.work.bytes += work.bytes;
  }
  if (std::ssize(calls) > most_named) event.name += "+...";
  if (outcome == Outcome::left_to_cpu) event.name += " (on the CPU)";
  const std::lock_guard lock(mutex());
  for (Recorder* recorder : active_recorders()) recorder->add(event);
}

}  // namespace treadle
