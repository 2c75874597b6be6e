// Saving tensors to .ot files, and loading them.

#include <algorithm>

#include "api/boundary.h"
#include "archive/archive.h"
#include "graph.h"
#include "mutation.h"

using namespace treadle;
using namespace treadle::torch;

namespace {

std::vector<NamedTensor> tensors_in(const char* filename) {
  return named_tensors(read_archive(text_of(filename, "the file name")));
}

Tensors load_named(const char* filename, std::span<const char* const> names) {
  std::map<std::string, NamedTensor> held;
  for (const NamedTensor& entry : tensors_in(filename)) held[entry.name] = entry;
  Tensors found;
  for (const char* name : names) {
    const auto entry = held.find(text_of(name, "a name"));
    require(entry != held.end(), "'{}' has no tensor named '{}'", filename, name);
    found.push_back(entry->second.checked());
  }
  return found;
}

// What `at_load_callback` has yet to hand over, from the last. A callback may raise an OCaml
// exception, which skips destructors, so the list belongs to the thread. A later call from the same
// frame or one further out knows that it was abandoned.
struct Visit {
  const void* frame;
  std::vector<NamedTensor> remaining;
  std::string current_name = {};
};
thread_local std::vector<std::unique_ptr<Visit>> visits;

void end_visits_from(const void* frame) {
  while (!visits.empty() && std::less_equal()(visits.back()->frame, frame)) visits.pop_back();
}

}  // namespace

void at_save(tensor t, char* filename) {
  guarded(__func__,
          [&] { write_archive(text_of(filename, "the file name"), {{"0", tensor_of(t)}}); });
}

tensor at_load(char* filename) {
  return guarded(__func__, [&] { return new_handle(load_named(filename, std::array{"0"})[0]); });
}

void at_save_multi(tensor* tensors, char** tensor_names, int ntensors, char* filename) {
  guarded(__func__, [&] {
    const Tensors given = tensors_of(tensors, ntensors);
    std::vector<NamedTensor> entries;
    for (const char* name : items_of(tensor_names, ntensors, "the list of names"))
      entries.push_back({text_of(name, "a name"), given[entries.size()]});
    write_archive(text_of(filename, "the file name"), entries);
  });
}

void at_load_multi(tensor* tensors, char** tensor_names, int ntensors, char* filename) {
  guarded(__func__, [&] {
    std::ranges::fill(items_of(tensors, ntensors, "the list of tensors"), nullptr);
    const Tensors found =
        load_named(filename, items_of(tensor_names, ntensors, "the list of names"));
    for (int i = 0; i < ntensors; ++i) tensors[i] = new_handle(found[i]);
  });
}

void at_load_multi_(tensor* tensors, char** tensor_names, int ntensors, char* filename) {
  guarded(__func__, [&] {
    const Tensors targets = tensors_of(tensors, ntensors);
    Tensors found = load_named(filename, items_of(tensor_names, ntensors, "the list of names"));
    const GradMode mode(false);
    for (int i = 0; i < ntensors; ++i) {  // No tensor changes unless all can.
      if (!targets[i].is_defined()) continue;
      require(found[i].type() == targets[i].type(), "'{}' is saved as {}, and its tensor is {}",
              tensor_names[i], name_of(found[i].type()), name_of(targets[i].type()));
      if (found[i].device() == targets[i].device()) continue;
      const DeviceScope scope(targets[i].device());
      found[i] = Tensor(found[i].array());
    }
    for (int i = 0; i < ntensors; ++i) {
      if (targets[i].is_defined()) {
        rebind(targets[i], found[i]);
      } else {
        behind<Tensor>(tensors[i]) = found[i];
      }
    }
  });
}

void at_load_callback(char* filename, void (*f)(char*, tensor)) {
  const void* frame = __builtin_frame_address(0);
  Visit* visit = guarded(__func__, [&] {
    require(f != nullptr, "the callback is NULL");
    end_visits_from(frame);
    std::vector<NamedTensor> entries = tensors_in(filename);
    std::erase_if(entries, [](const NamedTensor& entry) { return !entry.is_parameter; });
    // A tensor that cannot be given is an error, but only after all others.
    std::ranges::stable_partition(
        entries, [](const NamedTensor& entry) { return entry.unreadable.empty(); });
    std::ranges::reverse(entries);
    return visits.emplace_back(std::make_unique<Visit>(frame, std::move(entries))).get();
  });
  if (visit == nullptr) return;
  const auto take_next = [&]() -> tensor {
    if (visit->remaining.empty()) return nullptr;
    const NamedTensor entry = std::move(visit->remaining.back());
    visit->remaining.pop_back();
    visit->current_name = entry.name;
    return new_handle(entry.checked());
  };
  while (const tensor next = guarded(__func__, take_next)) f(visit->current_name.data(), next);
  end_visits_from(frame);
}
