#include "archive/archive.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "archive/pickle.h"
#include "graph.h"
#include "script/objects.h"
#include "treadle/error.h"

namespace treadle::torch {
namespace {

using script::as;
using script::Dict;
using script::Instance;

int version_of(const Archive& archive) {
  constexpr int newest = 10;
  const std::string text = archive.text(archive.has(".data/version") ? ".data/version" : "version");
  int version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  require(version >= 1 && version <= newest, "its version is {}, and 1 to {} can be read", version,
          newest);
  return version;
}

// The module __torch__.a.b is in code/__torch__/a/b.py.
script::Definitions read_code(const Archive& archive) {
  const std::string folder = "code/";
  script::Definitions definitions;
  Index bytes = 0;
  for (const std::string& member : archive.members_in(folder)) {
    if (!member.ends_with(".py")) continue;
    const std::string source = archive.text(member);
    bytes += std::ssize(source);
    require(bytes <= most_text_bytes, "its code takes over {} bytes", most_text_bytes);
    std::string name = member.substr(folder.size(), member.size() - folder.size() - 3);
    std::ranges::replace(name, '/', '.');
    script::parse(source, name, definitions);
  }
  return definitions;
}

class TensorCollector {
 public:
  explicit TensorCollector(const script::Definitions& definitions) : definitions_(definitions) {}

  void visit(const Value& value, const std::string& prefix) {
    const Instance* instance = as<Instance>(value);
    const Dict* entries = instance != nullptr ? &instance->attributes : as<Dict>(value);
    if (entries == nullptr) return;
    for (std::size_t i = 0; i < entries->keys().size(); ++i) {
      const std::string key = script::to_string(entries->keys()[i]);
      const Value& entry = entries->values()[i];
      // A module that is shared at each level has any number of names.
      bytes_ += std::ssize(prefix) + std::ssize(key) + 1;
      require(bytes_ <= most_text_bytes, "its names take over {} bytes", most_text_bytes);
      if (script::is_tensor(entry)) {
        const bool is_parameter = instance == nullptr || parameters_of(*instance).contains(key);
        found.push_back({prefix + key, entry.to_tensor(), is_parameter});
      } else if (entry.tag() == Value::Tag::object &&
                 (instance == nullptr || as<Instance>(entry))) {
        visit(entry, prefix + key + ".");
      }
    }
  }

  std::vector<NamedTensor> found;

 private:
  const std::set<std::string>& parameters_of(const Instance& instance) {
    const auto [entry, is_new] = parameters_.try_emplace(instance.type);
    const auto& constants = definitions_.classes.at(instance.type).constants;
    if (const auto listed = constants.find("__parameters__"); is_new && listed != constants.end()) {
      for (const script::Node& name : listed->second.children)
        entry->second.insert(name.value.to_text());
    }
    return entry->second;
  }

  const script::Definitions& definitions_;
  std::map<std::string, std::set<std::string>> parameters_;
  Index bytes_ = 0;
};

}  // namespace

std::span<const StoredType> stored_types() {
  static constexpr StoredType types[] = {
      {Type::uint8, "ByteStorage", "UINT8"},
      {Type::int8, "CharStorage", "INT8"},
      {Type::int16, "ShortStorage", "INT16"},
      {Type::int32, "IntStorage", "INT32"},
      {Type::int64, "LongStorage", "INT64"},
      {Type::float16, "HalfStorage", "FLOAT16"},
      {Type::float32, "FloatStorage", "FLOAT"},
      {Type::float64, "DoubleStorage", "DOUBLE"},
      {Type::bool_, "BoolStorage", "BOOL"},
      {Type::bfloat16, "BFloat16Storage", "BFLOAT16"},
      {Type::complex64, "ComplexFloatStorage", "COMPLEX64"},
  };
  return types;
}

Archive::Archive(const std::string& path) : zip_(open_file(path)) {
  const std::vector<std::string> names = zip_.names();
  if (!names.empty()) top_ = names[0].substr(0, names[0].find('/') + 1);
}

std::string Archive::text(const std::string& member) const {
  return zip_.text(top_ + member, most_text_bytes);
}

std::vector<std::string> Archive::members_in(const std::string& folder) const {
  std::vector<std::string> members;
  for (const std::string& name : zip_.names()) {
    if (name.starts_with(top_ + folder)) members.push_back(name.substr(top_.size()));
  }
  return members;
}

Tensor Archive::tensor(const StoredElements& elements, const Geometry& window, bool requires_grad) {
  const auto& [member, dtype, count, device] = elements;
  const DeviceScope scope(device.starts_with("cuda") && has_gpu() ? 0 : cpu);
  const std::optional<Index> bytes = zip_.size_of(top_ + member);
  if (!bytes) fail("it has no member '{}'", member);
  const Index capacity = *bytes / static_cast<Index>(size_of(dtype));
  require(count.value_or(capacity) == capacity,
          "'{}' should hold {} elements of {}, and has {} bytes", member, count.value_or(0), dtype,
          *bytes);
  require(window.end() <= capacity,
          "a tensor of sizes {}, strides {} and offset {} reaches beyond the {} elements of '{}'",
          window.sizes, window.strides, window.offset, capacity, member);

  std::shared_ptr<Storage>& storage = storages_[member];
  if (!storage) {
    // A storage that has its tensor's shape is read without a view, and may change its layout.
    const bool is_whole = window.is_contiguous() && window.count() == capacity;
    storage = std::make_shared<Storage>(
        zip_.array(top_ + member, is_whole ? window.sizes : Shape{capacity}, dtype));
  }
  require(storage->value().dtype() == dtype, "'{}' is said to hold both {} and {}", member,
          storage->value().dtype(), dtype);
  Tensor made(storage, window, dtype);
  settle(made);
  if (requires_grad) set_requires_grad(made, true);
  return made;
}

Contents read_archive(const std::string& path) {
  Archive archive(path);
  try {
    if (archive.has("model.json")) return read_legacy_archive(archive);
    require(archive.has("data.pkl"), "it has neither data.pkl nor model.json");
    require(!archive.has("byteorder") || archive.text("byteorder") == "little",
            "its numbers are big-endian");
    Contents contents;
    contents.version = version_of(archive);
    contents.is_from_pytorch_2 = archive.has("byteorder");
    contents.definitions = read_code(archive);
    if (archive.has("constants.pkl"))
      contents.constants = read_pickle(archive, "constants", contents.definitions).items();
    contents.root = read_pickle(archive, "data", contents.definitions);
    return contents;
  } catch (const FileError&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail("cannot read '{}': {}", path, error.what());
  }
}

std::vector<NamedTensor> named_tensors(const Contents& contents) {
  if (script::is_tensor(contents.root)) return {{"0", contents.root.to_tensor()}};
  TensorCollector collector(contents.definitions);
  collector.visit(contents.root, "");
  return std::move(collector.found);
}

}  // namespace treadle::torch
