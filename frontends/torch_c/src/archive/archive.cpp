#include "archive/archive.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "archive/pickle.h"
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

Contents read_zip(std::shared_ptr<const ByteReader> file) {
  Archive archive(std::move(file));
  if (archive.has("model.json")) return read_legacy_archive(archive);
  require(archive.has("data.pkl"), "it has neither data.pkl nor model.json");
  Contents contents;
  contents.version = version_of(archive);
  contents.is_from_pytorch_2 = archive.has("byteorder");
  contents.definitions = read_code(archive);
  if (archive.has("constants.pkl"))
    contents.constants = read_pickle(archive, "constants", contents.definitions).items();
  contents.root = read_pickle(archive, "data", contents.definitions);
  return contents;
}

bool is_saved_tensor(const Value& value) {
  return script::is_tensor(value) || as<Unreadable>(value) != nullptr;
}

class TensorCollector {
 public:
  explicit TensorCollector(const script::Definitions& definitions) : definitions_(definitions) {}

  void visit(const Value& value, const std::string& prefix) {
    if (script::is_sequence(value)) {
      for (Index i = 0; i < std::ssize(value.items()); ++i)
        visit_entry(prefix, Value(i), value.items()[i], nullptr);
      return;
    }
    const Instance* instance = as<Instance>(value);
    const Dict* entries = instance != nullptr ? &instance->attributes : as<Dict>(value);
    for (std::size_t i = 0; entries != nullptr && i < entries->keys().size(); ++i)
      visit_entry(prefix, entries->keys()[i], entries->values()[i], instance);
  }

  std::vector<NamedTensor> found;

 private:
  // `owner` is null outside a module.
  void visit_entry(const std::string& prefix, const Value& key, const Value& entry,
                   const Instance* owner) {
    const bool is_collection = script::is_sequence(entry) || as<Dict>(entry) != nullptr;
    const bool is_branch = as<Instance>(entry) != nullptr || (owner == nullptr && is_collection);
    if (!is_branch && !is_saved_tensor(entry)) return count_name_bytes(1);
    const std::string own_name = script::to_string(key);
    const std::string name = prefix + own_name;
    count_name_bytes(std::ssize(name) + 1);
    if (is_branch) return visit(entry, name + ".");
    const bool is_parameter = owner == nullptr || parameters_of(*owner).contains(own_name);
    if (const Unreadable* unreadable = as<Unreadable>(entry)) {
      found.push_back({name, {}, is_parameter, unreadable->description});
    } else {
      found.push_back({name, entry.to_tensor(), is_parameter});
    }
  }

  // A module that is shared at each level has any number of names.
  void count_name_bytes(Index bytes) {
    bytes_ += bytes;
    require(bytes_ <= most_text_bytes, "its names take over {} bytes", most_text_bytes);
  }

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

Archive::Archive(std::shared_ptr<const ByteReader> file) : zip_(std::move(file)) {
  const std::vector<std::string> names = zip_.names();
  if (!names.empty()) top_ = names[0].substr(0, names[0].find('/') + 1);
  const std::string order = has("byteorder") ? text("byteorder") : "little";
  is_big_endian_ = order == "big";
  require(is_big_endian_ || order == "little", "its byte order is neither little nor big");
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

std::optional<Index> Archive::bytes_in(const std::string& member) const {
  return zip_.size_of(top_ + member);
}

Array Archive::array(const std::string& member, const Shape& shape, Dtype dtype) const {
  return zip_.array(top_ + member, shape, dtype);
}

Contents read_archive(const std::string& path) {
  const std::shared_ptr<const ByteReader> file = open_file(path);
  try {
    return is_stream(*file) ? read_stream(*file) : read_zip(file);
  } catch (const FileError&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail("cannot read '{}': {}", path, error.what());
  }
}

const Tensor& NamedTensor::checked() const {
  require(unreadable.empty(), "'{}' is {}, which is not supported", name, unreadable);
  return tensor;
}

std::vector<NamedTensor> named_tensors(const Contents& contents) {
  const Value& root = contents.root;
  TensorCollector collector(contents.definitions);
  collector.visit(is_saved_tensor(root) ? Value::list({root}) : root, "");
  return std::move(collector.found);
}

}  // namespace treadle::torch
