// The layout of PyTorch 1.0 to 1.2. model.json describes the modules and the tensors, and each
// module's methods are in a source file of their own.

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "archive/pickle.h"
#include "graph.h"
#include "script/objects.h"

namespace treadle::torch {
namespace {

using Json = nlohmann::json;

// The file is a protocol buffer, whose JSON has 64-bit integers as strings and leaves out defaults.
Index integer_of(const Json& json) {
  if (!json.is_string()) return json.get<Index>();
  const auto& text = json.get_ref<const std::string&>();
  const char* end = text.data() + text.size();
  Index value = 0;
  const std::from_chars_result read = std::from_chars(text.data(), end, value);
  require(read.ec == std::errc() && read.ptr == end, "model.json has '{}' for an integer", text);
  return value;
}

Index integer_at(const Json& object, const char* key) {
  return object.contains(key) ? integer_of(object[key]) : 0;
}

const Json& list_at(const Json& object, const char* key) {
  static const Json empty = Json::array();
  return object.contains(key) ? object[key] : empty;
}

Shape integers_at(const Json& object, const char* key) {
  Shape integers;
  for (const Json& item : list_at(object, key)) integers.push_back(integer_of(item));
  return integers;
}

Tensor read_tensor(Archive& archive, const Json& json) {
  const std::string type = json.value("dataType", "FLOAT");
  const auto stored = std::ranges::find(stored_types(), type, &StoredType::legacy_name);
  require(!type.empty() && stored != stored_types().end(), "the data type {} is not supported",
          type);
  const StoredElements elements{json.at("data").at("key").get<std::string>(), &*stored,
                                std::nullopt, json.value("device", "cpu")};
  const Geometry window = Geometry::checked(integers_at(json, "dims"), integers_at(json, "strides"),
                                            integer_at(json, "offset"));
  Tensor tensor = archive.tensor(elements, *stored, window);
  set_requires_grad(tensor, json.value("requiresGrad", false));
  return tensor;
}

const Value& numbered(const Value::Items& items, Index number, const char* what) {
  require(number >= 0 && number < std::ssize(items), "it has no {} number {}", what, number);
  return items[number];
}

struct ModuleReader {
  Value read(const Json& json, int depth) {
    require(depth <= deepest_nesting, "its modules nest more than {} deep", deepest_nesting);
    const std::string type =
        "__torch__.Module" + std::to_string(contents.definitions.classes.size());
    script::Node& parameters = contents.definitions.classes[type].constants["__parameters__"];
    auto instance = std::make_shared<script::Instance>(type);
    const auto name_of = [](const Json& entry) {
      return Value(entry.at("name").get<std::string>());
    };

    for (const Json& entry : list_at(json, "parameters")) {
      const Value& tensor = numbered(contents.constants, integer_at(entry, "tensorId"), "tensor");
      instance->attributes.set(name_of(entry), tensor);
      if (!entry.value("isBuffer", false))
        parameters.children.emplace_back().value = name_of(entry);
    }
    for (const Json& entry : list_at(json, "attributes"))
      instance->attributes.set(name_of(entry),
                               numbered(attributes, integer_at(entry, "id"), "attribute"));
    for (const Json& entry : list_at(json, "submodules"))
      instance->attributes.set(name_of(entry), read(entry, depth + 1));
    if (json.contains("torchscriptArena")) {
      const std::string source =
          archive.text(json["torchscriptArena"].at("key").get<std::string>());
      code_bytes += std::ssize(source);
      require(code_bytes <= most_text_bytes, "its code takes over {} bytes", most_text_bytes);
      script::parse(source, type, contents.definitions);
    }
    return Value(std::move(instance));
  }

  Archive& archive;
  Contents& contents;
  Value::Items attributes = {};
  Index code_bytes = 0;
};

}  // namespace

Contents read_legacy_archive(Archive& archive) {
  const Json model = Json::parse(archive.text("model.json"));
  Contents contents;
  for (const Json& tensor : list_at(model, "tensors"))
    contents.constants.emplace_back(read_tensor(archive, tensor));
  ModuleReader reader{archive, contents};
  if (archive.has("attributes.pkl"))
    reader.attributes = read_pickle(archive, "attributes", {}, contents.constants).items();
  contents.root = reader.read(model.at("mainModule"), 0);
  return contents;
}

}  // namespace treadle::torch
