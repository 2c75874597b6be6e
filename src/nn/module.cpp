#include "treadle/nn/module.h"

#include <cxxabi.h>

#include <cstdlib>
#include <ostream>

#include "nn/text.h"
#include "treadle/nn/linear.h"
#include "treadle/ops/elementwise.h"

namespace treadle::nn {
namespace {

/// Where an array is kept: one of the two pointers is set.
struct Slot {
  std::string name;
  Array* required = nullptr;
  OptionalArray* optional = nullptr;
};

struct Listing final : Members {
  Listing() = default;
  void add_array(const std::string& name, Array& array) override {
    slots.push_back({.name = name, .required = &array});
  }
  void add_array(const std::string& name, OptionalArray& array) override {
    slots.push_back({.name = name, .optional = &array});
  }
  void add_module(const std::string& name, Module& module) override {
    children.emplace_back(name, &module);
  }

  std::vector<Slot> slots;
  Module::NamedModules children;
};

/// One module of a tree.
struct Branch {
  Module* module = nullptr;
  std::string name = {};
  std::string path = {};
  int depth = 0;
  /// Whether no name on the path starts with an underscore.
  bool is_public = true;
  Listing members{};

  std::string path_of(const std::string& member) const {
    return path.empty() ? member : path + '.' + member;
  }
  bool is_parameter(const Slot& slot) const { return is_public && !slot.name.starts_with('_'); }
};

/// `root` and all modules inside it, each before its children.
std::vector<Branch> branches_of(const Module& root) {
  std::vector<Branch> found;
  // Listing members changes nothing, and const callers only read through the result.
  std::vector<Branch> pending{{const_cast<Module*>(&root)}};
  while (!pending.empty()) {
    Branch& branch = found.emplace_back(std::move(pending.back()));
    pending.pop_back();
    branch.module->list_members(branch.members);
    for (std::size_t i = branch.members.children.size(); i-- > 0;) {
      const auto& [name, child] = branch.members.children[i];
      pending.push_back({child, name, branch.path_of(name), branch.depth + 1,
                         branch.is_public && !name.starts_with('_')});
    }
  }
  return found;
}

/// The array in a slot, or null.
Array* content(const Slot& slot) {
  if (slot.optional == nullptr) return slot.required;
  return *slot.optional ? &**slot.optional : nullptr;
}

using Filter = std::function<bool(const Branch&, const Slot&)>;

NamedArrays collect(const Module& root, const Filter& keeps) {
  NamedArrays arrays;
  for (const Branch& branch : branches_of(root)) {
    for (const Slot& slot : branch.members.slots) {
      if (content(slot) == nullptr || !keeps(branch, slot)) continue;
      const auto [place, is_new] = arrays.emplace(branch.path_of(slot.name), *content(slot));
      require(is_new, "Module", "two arrays are named '{}'", place->first);
    }
  }
  return arrays;
}

/// Throws if `arrays` has names that `known` lacks, and lists the first of them.
void require_known(const char* op, const char* problem, const NamedArrays& arrays,
                   const NamedArrays& known) {
  constexpr int most_shown = 20;
  std::string names;
  int count = 0;
  for (const auto& [name, array] : arrays) {
    if (!known.contains(name) && ++count <= most_shown) names += (count > 1 ? ", " : "") + name;
  }
  if (count > most_shown) names += text(" and {} more", count - most_shown);
  require(count == 0, op, "{}: {}", problem, names);
}

/// Whether `key` is the name of the slot, or of the container that holds it.
bool is_named(const Slot& slot, const std::string& key) {
  return slot.name == key || slot.name.starts_with(key + '.');
}

}  // namespace

std::string Members::take_name(std::string_view& names) {
  const std::size_t comma = names.find(',');
  std::string name(names.substr(0, comma));
  names.remove_prefix(comma == std::string_view::npos ? names.size() : comma + 1);
  std::erase(name, ' ');
  if (name.ends_with('_')) name.pop_back();
  return name;
}

std::string Module::name() const {
  const char* mangled = typeid(*this).name();
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  const std::string_view whole = demangled ? demangled.get() : mangled;
  std::size_t start = 0;
  int nesting = 0;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    nesting += static_cast<int>(whole[i] == '<') - static_cast<int>(whole[i] == '>');
    if (whole[i] == ':' && nesting == 0) start = i + 1;
  }
  return std::string(whole.substr(start));
}

NamedArrays Module::parameters() const { return collect(*this, &Branch::is_parameter); }

NamedArrays Module::trainable_parameters() const {
  return collect(*this, [](const Branch& branch, const Slot& slot) {
    return branch.is_parameter(slot) && !branch.module->frozen_.contains(slot.name) &&
           !branch.module->is_never_trained(slot.name);
  });
}

Index Module::parameter_count() const {
  Index count = 0;
  for (const auto& [path, parameter] : parameters()) count += parameter.size();
  return count;
}

Module::NamedModules Module::children() {
  Listing members;
  list_members(members);
  return std::move(members.children);
}

Module::NamedModules Module::leaf_modules() {
  NamedModules found;
  for (const Branch& branch : branches_of(*this)) {
    if (branch.depth == 0 || !branch.members.children.empty()) continue;
    found.emplace_back(branch.path, branch.module);
  }
  return found;
}

Module::NamedModules Module::named_modules() {
  NamedModules found;
  for (const Branch& branch : branches_of(*this)) found.emplace_back(branch.path, branch.module);
  return found;
}

void Module::update(const NamedArrays& parameters, bool strict) {
  std::vector<std::pair<Array*, const Array*>> changes;
  for (const Branch& branch : branches_of(*this)) {
    for (const Slot& slot : branch.members.slots) {
      const auto found = parameters.find(branch.path_of(slot.name));
      if (found == parameters.end() || content(slot) == nullptr) continue;
      changes.emplace_back(content(slot), &found->second);
    }
  }
  if (strict && changes.size() != parameters.size()) {
    require_known("update", "parameters not in model", parameters, state());
  }
  for (const auto& [place, array] : changes) *place = *array;
}

void Module::apply(const std::function<Array(const std::string&, const Array&)>& map) {
  NamedArrays mapped = parameters();
  for (auto& [path, parameter] : mapped) parameter = map(path, parameter);
  update(mapped);
}

void Module::set_dtype(Dtype dtype) {
  apply([dtype](const std::string& /*path*/, const Array& parameter) {
    return is_floating(parameter.dtype()) ? astype(parameter, dtype) : parameter;
  });
}

void Module::quantize(const Quantization& format) {
  quantize_chosen([&](const std::string& /*path*/, const Module& /*layer*/) { return format; });
}

void Module::quantize_chosen(
    const std::function<std::optional<Quantization>(const std::string&, const Module&)>& choose) {
  struct Change {
    Quantizable* layer;
    Quantization format;
    QuantizedArray matrix;
  };
  std::vector<Change> changes;
  for (const Branch& branch : branches_of(*this)) {
    auto* layer = dynamic_cast<Quantizable*>(branch.module);
    if (layer == nullptr || layer->format_) continue;
    const std::optional<Quantization> format = choose(branch.path, *layer);
    if (!format) continue;
    try {
      changes.push_back({layer, *format, treadle::quantize(layer->weight, *format)});
    } catch (const std::invalid_argument& error) {
      if (branch.path.empty()) throw;
      throw std::invalid_argument(text("{} (in the layer {})", error.what(), branch.path));
    }
  }
  for (const auto& [layer, format, matrix] : changes) {
    layer->format_ = format;
    layer->weight = matrix.codes;
    layer->scales = matrix.scales;
    layer->biases = matrix.biases;
    layer->frozen_.insert({"scales", "biases"});
  }
}

void Module::save_weights(const std::string& path) const {
  if (path.ends_with(".npz")) return savez(path, parameters());
  require(path.ends_with(".safetensors"), "save_weights",
          "the name must end in .safetensors or .npz: {}", path);
  save_safetensors(path, parameters());
}

void Module::load_weights(const NamedArrays& weights, bool strict) {
  if (strict) {
    const NamedArrays own = parameters();
    require_known("load_weights", "parameters not in model", weights, own);
    require_known("load_weights", "missing parameters", own, weights);
    for (const auto& [path, weight] : weights) {
      require(weight.shape() == own.at(path).shape(), "load_weights",
              "{} must have shape {}, got {}", path, own.at(path).shape(), weight.shape());
    }
  }
  NamedArrays known = parameters();
  for (auto& [path, parameter] : known) {
    if (const auto found = weights.find(path); found != weights.end()) parameter = found->second;
  }
  update(known);
}

void Module::load_weights(const std::string& path, bool strict) {
  const std::shared_ptr<const ByteReader> file = open_file(path);
  switch (file_format_of(*file)) {
    case FileFormat::safetensors: return load_weights(load_safetensors(file).arrays, strict);
    case FileFormat::npz: return load_weights(load_npz(file), strict);
    case FileFormat::gguf: return load_weights(load_gguf(file).arrays, strict);
    case FileFormat::npy: fail("load_weights", "{} holds no named arrays", path);
  }
}

void Module::freeze(const std::vector<std::string>& keys, bool recurse) {
  set_frozen("freeze", keys, recurse, true);
}

void Module::unfreeze(const std::vector<std::string>& keys, bool recurse) {
  set_frozen("unfreeze", keys, recurse, false);
}

void Module::set_frozen(const char* op, const std::vector<std::string>& keys, bool recurse,
                        bool frozen) {
  std::vector<std::pair<Module*, std::string>> chosen;
  std::set<std::string> unmatched(keys.begin(), keys.end());
  for (const Branch& branch : branches_of(*this)) {
    for (const Slot& slot : branch.members.slots) {
      if (content(slot) == nullptr) continue;
      if (keys.empty()) chosen.emplace_back(branch.module, slot.name);
      for (const std::string& key : keys) {
        if (!is_named(slot, key)) continue;
        chosen.emplace_back(branch.module, slot.name);
        unmatched.erase(key);
      }
    }
    if (!recurse) break;
  }
  if (!unmatched.empty()) fail(op, "{} has no parameter called '{}'", name(), *unmatched.begin());
  for (const auto& [module, slot] : chosen) {
    if (frozen) {
      module->frozen_.insert(slot);
    } else {
      module->frozen_.erase(slot);
    }
  }
}

void Module::train(bool training) {
  for (const Branch& branch : branches_of(*this)) {
    branch.module->prepare_for_mode(training);
    branch.module->training_ = training;
  }
}

NamedArrays Module::state() const {
  return collect(*this, [](const Branch&, const Slot&) { return true; });
}

void Module::set_state(const NamedArrays& state) {
  const std::vector<Branch> branches = branches_of(*this);
  std::vector<std::pair<const Slot*, OptionalArray>> changes;
  NamedArrays unused = state;
  for (const Branch& branch : branches) {
    for (const Slot& slot : branch.members.slots) {
      const std::string path = branch.path_of(slot.name);
      const auto entry = unused.extract(path);
      require(entry || slot.optional != nullptr, "set_state", "the state lacks {}", path);
      changes.emplace_back(&slot, entry ? OptionalArray(entry.mapped()) : std::nullopt);
    }
  }
  require_known("set_state", "arrays not in model", unused, {});
  for (const auto& [slot, array] : changes) {
    if (slot->optional != nullptr) {
      *slot->optional = array;
    } else {
      *slot->required = *array;
    }
  }
}

std::string Module::mode() const {
  std::string switches;
  for (const Branch& branch : branches_of(*this)) {
    switches += branch.module->training_ ? "+" : "-";
    for (const std::string& slot : branch.module->frozen_) switches += slot + ',';
  }
  return switches;
}

Shape Quantizable::matrix_shape() const {
  return {weight.shape(0), format_ ? weight.shape(1) * 32 / format_->bits : weight.shape(1)};
}

Array Quantizable::project(const Array& x, const OptionalArray& bias) const {
  if (!format_) return linear(x, weight, bias);
  return quantized_linear(x, {weight, scales.value(), biases}, bias, *format_);
}

std::string Quantizable::format_settings() const { return format_ ? ", " + text(*format_) : ""; }

bool Quantizable::is_never_trained(const std::string& name) const {
  return format_ && name == "weight";
}

std::string to_string(const Module& module) {
  std::string lines;
  int open = 0;  // The modules whose closing parenthesis is still to come.
  const auto close_down_to = [&](int depth) {
    while (open > depth) lines += std::string(2 * static_cast<std::size_t>(--open), ' ') + ")\n";
  };
  for (const Branch& branch : branches_of(module)) {
    close_down_to(branch.depth);
    lines.append(2 * static_cast<std::size_t>(branch.depth), ' ');
    if (branch.depth > 0) lines += text("({}): ", branch.name);
    const bool is_leaf = branch.members.children.empty();
    lines +=
        text("{}({}{}\n", branch.module->name(), branch.module->settings(), is_leaf ? ")" : "");
    if (!is_leaf) ++open;
  }
  close_down_to(0);
  lines.pop_back();
  return lines;
}

std::ostream& operator<<(std::ostream& out, const Module& module) {
  return out << to_string(module);
}

}  // namespace treadle::nn
