#include "record_json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "messages.h"

namespace treadle::graph {
namespace {

using detail::Field;
using Json = nlohmann::json;

Json tagged(const char* tag, Json value) {
  Json object;
  object[tag] = std::move(value);
  return object;
}

Json json_of(const Scalar& number) {
  if (number.kind() == Scalar::Kind::boolean) return number.bits() != 0;
  if (number.kind() == Scalar::Kind::integer) return static_cast<Index>(number.bits());
  if (std::isinf(number.real())) return tagged("infinity", number.real() > 0 ? 1 : -1);
  return number.real();
}

void expect(bool condition) { require(condition, "load", {"its description is malformed"}); }

void add_item(Field& field, const Json& item, const Tensors& tensors) {
  if (item.is_boolean()) {
    field.numbers.emplace_back(item.get<bool>());
  } else if (item.is_number_integer()) {
    field.numbers.emplace_back(item.get<Index>());
  } else if (item.is_number()) {
    field.numbers.emplace_back(item.get<double>());
  } else if (item.is_string() && !field.is_list) {
    field.text = item.get<std::string>();
  } else if (item.contains("infinity")) {
    expect(item["infinity"].is_number());
    field.numbers.emplace_back(std::copysign(HUGE_VAL, item["infinity"].get<double>()));
  } else {
    expect(item.contains("tensor") && item["tensor"].is_number_unsigned());
    const auto position = item["tensor"].get<std::size_t>();
    require(position < tensors.size(), "load", {"there is no tensor ", position});
    field.tensors.push_back(tensors[position]);
  }
}

}  // namespace

std::string json_of(const Entry& entry,
                    const std::function<std::size_t(const Tensor&)>& number_of) {
  Json fields = Json::object();
  for (const auto& [name, field] : entry.record) {
    Json items = Json::array();
    for (const Scalar& number : field.numbers) items.push_back(json_of(number));
    for (const Tensor& tensor : field.tensors) items.push_back(tagged("tensor", number_of(tensor)));
    if (field.text) items.push_back(*field.text);
    if (field.is_list || !items.empty()) fields[name] = field.is_list ? items : items[0];
  }
  try {
    return tagged(entry.type.c_str(), std::move(fields)).dump();
  } catch (const Json::type_error&) {
    fail("save", {"labels and names must be UTF-8"});
  }
}

void read_entries(const std::string& json, const Tensors& tensors,
                  const std::function<void(const Entry&)>& take) {
  const Json list = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  expect(list.is_array());
  for (const Json& element : list) {
    expect(element.is_object() && element.size() == 1 && element.front().is_object());
    Entry entry{element.begin().key(), {}};
    for (const auto& [name, value] : element.front().get_ref<const Json::object_t&>()) {
      Field& field = entry.record[name];
      field.is_list = value.is_array();
      if (field.is_list) {
        for (const Json& item : value) add_item(field, item, tensors);
      } else {
        add_item(field, value, tensors);
      }
    }
    take(entry);
  }
}

}  // namespace treadle::graph
