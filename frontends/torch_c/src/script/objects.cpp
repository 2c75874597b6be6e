#include "script/objects.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "dispatch.h"
#include "printing.h"

namespace treadle::torch::script {
namespace {

using Tag = Value::Tag;

std::string hashable(const Value& key) {
  if (is_text(key)) return "s" + key.to_text();
  if (is_tensor(key))
    return "t" + std::to_string(reinterpret_cast<std::uintptr_t>(&key.to_tensor().body()));
  require(is_number(key), "a dict's key cannot be of type {}", key.type_name());
  return "n" + to_string(key);
}

void check_depth(int depth) {
  constexpr int deepest = 100;
  require(depth <= deepest, "a value nests more than {} deep", deepest);
}

// TorchScript prints a whole number as "2.".
std::string real_to_string(double number) {
  char digits[32];
  const bool is_whole = number == std::trunc(number) && std::abs(number) < 1e10;
  if (is_whole) return std::to_string(static_cast<Index>(number)) + ".";
  return {digits, std::to_chars(std::begin(digits), std::end(digits), number).ptr};
}

}  // namespace

const Value* Dict::find(const Value& key) const {
  const auto found = positions_.find(hashable(key));
  return found == positions_.end() ? nullptr : &values()[found->second];
}

void Dict::set(const Value& key, Value value) {
  const auto [entry, is_new] = positions_.try_emplace(hashable(key), keys().size());
  if (is_new) {
    keys_.items().push_back(key);
    values_.items().emplace_back();
  }
  values_.items()[entry->second] = std::move(value);
}

void Dict::erase(const Value& key) {
  const auto entry = positions_.extract(hashable(key));
  if (entry.empty()) return;
  for (Value::Items* items : {&keys_.items(), &values_.items()})
    items->erase(items->begin() + static_cast<Index>(entry.mapped()));
  for (auto& [other, position] : positions_) position -= position > entry.mapped() ? 1 : 0;
}

Value enum_member(const std::string& type, const std::string& name, const Value& value) {
  auto instance = std::make_shared<Instance>(type);
  instance->member = name;
  instance->attributes.set(Value(std::string("name")), Value(name));
  instance->attributes.set(Value(std::string("value")), value);
  return Value(std::move(instance));
}

Instance& instance_of(const Value& value) {
  Instance* instance = as<Instance>(value);
  if (instance == nullptr) fail("expected an object of a class, got {}", value.type_name());
  return *instance;
}

bool is_number(const Value& value) {
  return value.tag() == Tag::integer || value.tag() == Tag::real || value.tag() == Tag::boolean;
}

Value list_of(const Shape& integers) {
  return Value::list(Value::Items(integers.begin(), integers.end()));
}

bool is_true(const Value& value) {
  if (is_tensor(value)) return is_true(Value(value.to_tensor().item()));
  if (is_number(value)) return value.to_scalar().real() != 0;
  if (is_text(value)) return !value.to_text().empty();
  if (is_sequence(value)) return !value.items().empty();
  if (const Dict* dict = as<Dict>(value)) return !dict->keys().empty();
  return !value.is_none();
}

bool is_identical(const Value& a, const Value& b) {
  const auto is_absent = [](const Value& value) {
    return value.is_none() || (is_tensor(value) && !value.to_tensor().is_defined());
  };
  if (is_absent(a) || is_absent(b)) return is_absent(a) && is_absent(b);
  if (a.tag() != b.tag()) return false;
  if (is_tensor(a)) return a.to_tensor().is_same(b.to_tensor());
  if (is_sequence(a)) return &a.items() == &b.items();
  if (a.tag() != Tag::object) return is_equal(a, b);
  const Instance* first = as<Instance>(a);
  const Instance* second = as<Instance>(b);
  if (first == nullptr || second == nullptr || first->member.empty())
    return &a.object() == &b.object();
  return first->type == second->type && first->member == second->member;
}

bool is_equal(const Value& a, const Value& b, int depth) {
  check_depth(depth);
  const auto are_equal = [&](const Value& x, const Value& y) { return is_equal(x, y, depth + 1); };
  if (is_number(a) && is_number(b)) {
    const bool is_real = a.tag() == Tag::real || b.tag() == Tag::real;
    return is_real ? a.to_scalar().real() == b.to_scalar().real()
                   : a.to_scalar().bits() == b.to_scalar().bits();
  }
  if (a.tag() != b.tag()) return false;
  if (is_text(a)) return a.to_text() == b.to_text();
  if (is_tensor(a)) return is_true(call("eq", Value::Items{a, b}));
  if (is_sequence(a)) return std::ranges::equal(a.items(), b.items(), are_equal);
  const Dict* first = as<Dict>(a);
  const Dict* second = as<Dict>(b);
  if (first == nullptr || second == nullptr) return is_identical(a, b);
  return first->keys().size() == second->keys().size() &&
         std::ranges::all_of(first->keys(), [&](const Value& key) {
           return second->find(key) != nullptr && are_equal(*first->find(key), *second->find(key));
         });
}

std::string to_string(const Value& value, int depth) {
  check_depth(depth);
  switch (value.tag()) {
    case Tag::none: return "None";
    case Tag::boolean: return value.to_boolean() ? "True" : "False";
    case Tag::integer: return std::to_string(value.to_integer());
    case Tag::real: return real_to_string(value.to_real());
    case Tag::text: return value.to_text();
    case Tag::tensor: return describe(value.to_tensor(), 80);
    default: break;
  }
  if (const Instance* instance = as<Instance>(value)) return "<" + instance->type + " object>";
  const Dict* dict = as<Dict>(value);
  const Value::Items& items = dict != nullptr ? dict->values() : value.items();
  std::string text;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += ", ";
    if (dict != nullptr) text += to_string(dict->keys()[i], depth + 1) + ": ";
    text += to_string(items[i], depth + 1);
  }
  if (dict != nullptr) return "{" + text + "}";
  return is_list(value) ? "[" + text + "]" : "(" + text + (items.size() == 1 ? ",)" : ")");
}

}  // namespace treadle::torch::script
