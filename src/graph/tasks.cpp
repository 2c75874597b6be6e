#include "graph/tasks.h"

#include <algorithm>

#include "graph/exchange.h"
#include "graph/nan_check.h"
#include "graph/program.h"
#include "graph/recording.h"
#include "graph/transfer.h"
#include "runtime/device_memory.h"
#include "treadle/error.h"

namespace treadle {
namespace {

// Calls `compute` with the inputs in host memory.
template <class F>
void on_host(const Call& call, F compute) {
  const auto is_on_device = [](const Array& input) { return node(input).buffer.is_on_device(); };
  if (DeviceMemory::instance() == nullptr || std::ranges::none_of(call.inputs, is_on_device)) {
    compute(call);
    return;
  }
  Inputs copies;
  for (const Array& input : call.inputs) copies.push_back(treadle::on_host(input));
  compute(Call{call.primitive, copies, call.outputs});
}

// Arithmetic on plain numbers, such as a schedule's, is not worth a launch.
bool is_scalar_arithmetic(const Call& call) {
  return call.out().shape.empty() && typeid(call.primitive) == typeid(Program) &&
         std::ranges::none_of(call.inputs, [](const Array& a) { return bool(node(a).buffer); });
}

Outcome compute(const Call& call, Stream stream) {
  if (Exchange::of(&call.primitive) != nullptr) {
    on_host(call, [](const Call& moved) { moved.primitive.evaluate_directly(moved); });
    return Outcome::computed;
  }
  if (std::ranges::all_of(call.outputs, [](const Array& output) { return output.size() == 0; })) {
    for (const Array& output : call.outputs) allocate(node(output));
    return Outcome::view;
  }
  if (call.primitive.evaluate_directly(call))
    return call.inputs.empty() ? Outcome::computed : Outcome::view;
  const bool wants_gpu = stream.device().type == DeviceType::gpu && !is_scalar_arithmetic(call);
  if (wants_gpu && backend_for(DeviceType::gpu)->run(call)) return Outcome::computed;
  on_host(call, [](const Call& moved) { backend_for(DeviceType::cpu)->run(moved); });
  return wants_gpu ? Outcome::left_to_cpu : Outcome::computed;
}

Call call_of(const Task& task) {
  const Node& first = node(task.outputs[0]);
  return {*task.primitive, task.inputs,
          first.results.empty() ? std::span<const Array>(task.outputs) : first.results};
}

void compute(const Task& task) {
  const Node& first = node(task.outputs[0]);
  const Call call = call_of(task);
  if (!Recorder::any_active() && !checks_nans) {
    compute(call, first.stream);
    return;
  }
  const Inputs not_to_overwrite = checks_nans ? task.inputs : Inputs();
  const auto start = std::chrono::steady_clock::now();
  const Outcome outcome = compute(call, first.stream);
  if (gpu() != nullptr) gpu()->wait();
  if (Recorder::any_active()) Recorder::record({&call, 1}, start, outcome);
  if (checks_nans && outcome != Outcome::view) check_nans(call, first);
}

// Returns the error, if there is one. If it throws, the task can be run again: that is
// `Interrupted` or, if it `may_wait` for memory, the lack of that.
std::exception_ptr run(Task& task, bool may_wait);

// An input of a fused program has failed. The outputs that do not need it are still computed, with
// zero in its place.
void run_sound_part(Task& task, const Program& program) {
  stop_flags() = {};
  Flags failed;
  Task sound{nullptr, task.inputs, {}};
  for (Array& input : sound.inputs) {
    failed.push_back(node(input).error != nullptr);
    if (failed.back()) input = Array(0, input.dtype());
  }
  const Flags reads_failure = program.outputs_reached_from(failed);
  auto part = std::make_shared<Program>();
  part->instructions = program.instructions;
  for (std::size_t i = 0, kept = 0; i < reads_failure.size(); ++i) {
    if (reads_failure[i]) {
      ++kept;
      continue;
    }
    part->outputs.push_back(program.outputs[i]);
    sound.outputs.push_back(task.outputs[kept]);
    task.outputs.erase_at(kept);
  }
  sound.primitive = std::move(part);
  if (!sound.outputs.empty()) run(sound, false);
}

bool is_lack_of_memory(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const OutOfMemory&) {
    return true;
  } catch (const std::bad_alloc&) {
    return true;
  } catch (...) {
    return false;
  }
}

void discard_results(const Task& task) {
  for (const Array& output : task.outputs) node(output).buffer = {};
  for (const Array& result : node(task.outputs[0]).results) node(result).buffer = {};
}

void finish(Task& task, const std::exception_ptr& error) {
  task.inputs.clear();
  for (const Array& output : task.outputs) {
    if (error) node(output).buffer = {};
    if (node(output).is_pinned.load(std::memory_order_relaxed) && node(output).buffer)
      node(output).buffer.block().is_pinned = true;
    node(output).error = error;
    node(output).state.store(error ? State::failed : State::ready, std::memory_order_release);
  }
  task.outputs.clear();
  task.primitive = nullptr;
}

std::exception_ptr run(Task& task, bool may_wait) {
  Overwriting& progress = overwriting();
  progress = Overwriting::none;
  std::exception_ptr error;
  for (const Array& input : task.inputs) error = error ? error : node(input).error;
  try {
    if (!error) {
      compute(task);
    } else if (const Exchange* exchange = Exchange::of(task.primitive.get())) {
      exchange->abandon(error);
    } else if (task.outputs.size() > 1) {
      run_sound_part(task, static_cast<const Program&>(*task.primitive));
    }
  } catch (const Interrupted&) {
    discard_results(task);
    throw;
  } catch (...) {
    error = std::current_exception();
    if (may_wait && progress != Overwriting::begun && is_lack_of_memory(error)) {
      discard_results(task);
      throw;
    }
  }
  finish(task, error);
  return error;
}

// Another thread may have built the task, and streaming weights leaves little else in cache.
void prefetch(const Task& task) {
  const auto fetch = [](const Array& array) {
    for (std::size_t i = 0; i < sizeof(Node); i += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(&node(array)) + i, 1);
  };
  std::ranges::for_each(task.inputs, fetch);
  std::ranges::for_each(task.outputs, fetch);
  __builtin_prefetch(task.primitive.get());
  __builtin_prefetch(&task + 2);
}

// Whether the back end has computed them all. If it fails, they are left to run one by one, which
// finds the one at fault; unless an input has been overwritten, and they all have `error`.
bool run_together(std::span<Task> tasks, std::exception_ptr& error) {
  SmallVector<Call, 8> calls;
  for (const Task& task : tasks) {
    const auto is_unfit = [](const Array& input) {
      return node(input).error || node(input).buffer.is_on_device();
    };
    if (task.outputs[0].size() == 0 || std::ranges::any_of(task.inputs, is_unfit)) return false;
    calls.push_back(call_of(task));
  }
  overwriting() = Overwriting::none;
  const bool is_recorded = Recorder::any_active();
  const auto start =
      is_recorded ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point();
  try {
    if (!backend_for(DeviceType::cpu)->run_together(calls)) return false;
    if (is_recorded) Recorder::record(calls, start, Outcome::computed);
  } catch (const Interrupted&) {
    std::ranges::for_each(tasks, discard_results);
    throw;
  } catch (...) {
    std::ranges::for_each(tasks, discard_results);
    if (overwriting() != Overwriting::begun) return false;
    error = std::current_exception();
  }
  for (Task& task : tasks) finish(task, error);
  return true;
}

}  // namespace

const Backend* gpu() {
  return DeviceMemory::instance() != nullptr ? backend_for(DeviceType::gpu) : nullptr;
}

Errors run_in_order(Schedule& tasks, std::optional<StopFlags> stop) {
  Errors errors;
  StopFlags& heeded = stop_flags();
  auto next = tasks.begin();
  try {
    while (next != tasks.end()) {
      heeded = stop.value_or(StopFlags{});
      heeded.throw_if_raised();
      const auto end = next + 1 + next->joined;
      if (end != tasks.end()) prefetch(*end);
      std::exception_ptr error;
      if (next->chained > 0 && run_together({next, next + 1 + next->chained}, error)) {
        next += 1 + next->chained;
      } else if (next->joined > 0 && run_together({next, end}, error)) {
        next = end;
      } else {
        error = run(*next, stop.has_value());
        ++next;
      }
      if (!errors.first) errors.first = error;
    }
    tasks = Schedule();
  } catch (const Interrupted&) {
    tasks.erase(tasks.begin(), next);
  } catch (...) {
    errors.lack_of_memory = std::current_exception();
    tasks.erase(tasks.begin(), next);
  }
  heeded = {};
  return errors;
}

void run_privately(Schedule& tasks) {
  for (Task& task : tasks) {
    compute(call_of(task), DeviceType::cpu);
    finish(task, nullptr);
  }
}

}  // namespace treadle
