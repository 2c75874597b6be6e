// An .ot file is a TorchScript module that has parameters and no methods.

#include <algorithm>
#include <cstdio>
#include <set>

#include "archive/pickle.h"

namespace treadle::torch {
namespace {

// So that the pickle stays within the number of values that can be read back.
constexpr Index most_saved_tensors = 50'000;

class Pickle {
 public:
  Pickle() { add(Opcode::protocol).number<std::uint8_t>(2); }

  Pickle& add(Opcode op) { return number(op); }
  Pickle& text(const std::string& text) {
    add(Opcode::text).number(static_cast<std::uint32_t>(text.size()));
    bytes_ += text;
    return *this;
  }
  Pickle& global(const std::string& module, const std::string& name) {
    add(Opcode::global);
    bytes_ += module + "\n" + name + "\n";
    return *this;
  }
  Pickle& integer(Index value) {
    const auto narrow = static_cast<std::int32_t>(value);
    if (narrow == value) return add(Opcode::int32).number(narrow);
    return add(Opcode::long_integer).number<std::uint8_t>(sizeof value).number(value);
  }
  Pickle& integers(const Shape& values) {
    add(Opcode::mark);
    for (const Index value : values) integer(value);
    return add(Opcode::tuple);
  }
  std::string finish() { return add(Opcode::stop).bytes_; }

 private:
  template <class T>
  Pickle& number(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }

  std::string bytes_;
};

std::string quoted(const std::string& name) {
  std::string literal = "\"";
  for (const unsigned char c : name) {
    char spelling[8];
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    std::snprintf(spelling, sizeof spelling, is_plain ? "%c" : "\\%03o", c);
    literal += spelling;
  }
  return literal + "\"";
}

std::string class_source(const std::vector<NamedTensor>& tensors) {
  std::string names;
  std::string types;
  for (const NamedTensor& entry : tensors) {
    names += quoted(entry.name) + ", ";
    types += "  __annotations__[" + quoted(entry.name) + "] = Tensor\n";
  }
  return "class Module(Module):\n  __parameters__ = [" + names +
         "]\n  __buffers__ = []\n  __annotations__ = []\n" + types;
}

// Gives each storage a member. Tensors that share a storage still do when they are loaded, and one
// that has its storage to itself takes only its own elements.
class StorageWriter {
 public:
  explicit StorageWriter(const std::vector<NamedTensor>& tensors) {
    for (const NamedTensor& entry : tensors) ++users_[key_of(entry.tensor)];
  }

  void add(const Tensor& tensor, Pickle& pickle) {
    const DeviceScope scope(tensor.device());
    const Array own = tensor.array();
    const Index capacity = tensor.storage().capacity(tensor.dtype());
    const bool is_alone = users_[key_of(tensor)] == 1 && tensor.numel() <= capacity;
    const auto [entry, is_new] = numbers_.try_emplace(key_of(tensor), arrays.size());
    if (is_new) {
      arrays.push_back(
          is_alone ? own : tensor.storage().read(Geometry::contiguous({capacity}), tensor.dtype()));
    }
    const Geometry window = is_alone ? Geometry::contiguous(tensor.sizes()) : tensor.geometry();
    const auto stored = std::ranges::find(stored_types(), tensor.dtype(), &StoredType::dtype);

    pickle.global("torch._utils", "_rebuild_tensor_v2").add(Opcode::mark);
    pickle.add(Opcode::mark).text("storage").global("torch", std::string(stored->storage_class));
    pickle.text(std::to_string(entry->second)).text(tensor.device() == cpu ? "cpu" : "cuda:0");
    pickle.integer(arrays[entry->second].size()).add(Opcode::tuple).add(Opcode::persistent_id);
    pickle.integer(window.offset).integers(window.sizes).integers(window.strides);
    pickle.add(tensor.requires_grad() ? Opcode::true_ : Opcode::false_);
    pickle.global("collections", "OrderedDict").add(Opcode::empty_tuple).add(Opcode::reduce);
    pickle.add(Opcode::tuple).add(Opcode::reduce);
  }

  Arrays arrays;

 private:
  using Key = std::pair<const Storage*, Dtype>;
  static Key key_of(const Tensor& tensor) { return {&tensor.storage(), tensor.dtype()}; }

  std::map<Key, int> users_;
  std::map<Key, std::size_t> numbers_;
};

std::string top_folder_for(const std::string& path) {
  const std::string file = path.substr(path.rfind('/') + 1);
  const std::string stem = file.substr(0, file.rfind('.'));
  return (stem.empty() ? "archive" : stem) + "/";
}

}  // namespace

void write_archive(const std::string& path, const std::vector<NamedTensor>& tensors) {
  StorageWriter storages(tensors);
  std::set<std::string> names;
  Pickle state;
  state.global("__torch__", "Module").add(Opcode::empty_tuple).add(Opcode::new_object);
  state.add(Opcode::empty_dict).add(Opcode::mark);
  for (const NamedTensor& entry : tensors) {
    require(names.insert(entry.name).second, "two tensors have the name '{}'", entry.name);
    storages.add(entry.tensor, state.text(entry.name));
  }
  const std::string pickled = state.add(Opcode::set_items).add(Opcode::build).finish();
  const std::string source = class_source(tensors);
  require(std::ssize(tensors) <= most_saved_tensors &&
              std::max(std::ssize(pickled), std::ssize(source)) <= most_text_bytes,
          "a file holds at most {} tensors, described in {} bytes", most_saved_tensors,
          most_text_bytes);

  const std::string top = top_folder_for(path);
  std::vector<ZipContent> members;
  for (const Array& array : storages.arrays)
    members.push_back({top + "data/" + std::to_string(members.size()), array});
  members.push_back({top + "data.pkl", pickled});
  members.push_back({top + "code/__torch__.py", source});
  members.push_back({top + "constants.pkl", Pickle().add(Opcode::empty_tuple).finish()});
  members.push_back({top + "version", "3\n"});
  save_zip(path, members);
}

}  // namespace treadle::torch
