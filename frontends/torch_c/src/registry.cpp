// Finding operators by name, and matching arguments with their parameters.

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "matching.h"

namespace treadle::torch {
namespace {

using Tag = Value::Tag;

bool is_list_of(const Value& value, Tag tag, Tag other) {
  return (value.tag() == Tag::list || value.tag() == Tag::tuple) &&
         std::ranges::all_of(value.items(), [&](const Value& item) {
           return item.tag() == tag || item.tag() == other;
         });
}

Shape listed_integers(const char* next, const char* end) {
  Shape integers;
  while (next + 2 < end) {  // `next` is at the bracket or a comma.
    integers.push_back(0);
    next = std::from_chars(next + 1, end, integers.back()).ptr;
  }
  return integers;
}

}  // namespace

bool fits(const Parameter& parameter, const Value& value) {
  const Tag tag = value.tag();
  if (tag == Tag::none) return parameter.is_optional;
  switch (parameter.kind) {
    case Kind::tensor: return tag == Tag::tensor;
    case Kind::tensors: return is_list_of(value, Tag::tensor, Tag::none);
    case Kind::scalar: return tag == Tag::integer || tag == Tag::real || tag == Tag::boolean;
    case Kind::integer:
    case Kind::type: return tag == Tag::integer;
    case Kind::integers:
      return tag == Tag::integers || (tag == Tag::integer && parameter.length > 0) ||
             is_list_of(value, Tag::integer, Tag::integer);
    case Kind::real: return tag == Tag::real || tag == Tag::integer;
    case Kind::boolean: return tag == Tag::boolean;
    case Kind::device:  // By its name, since a number would be taken for a dtype.
    case Kind::text: return tag == Tag::text;
    case Kind::ignored: return true;
  }
  return false;
}

std::span<const Operator* const> find_operators(std::string_view name) {
  using Table = std::unordered_map<std::string_view, std::vector<const Operator*>>;
  static const Table table = [] {
    Table made;
    for (const Operators family : operators_by_family()) {
      for (const Operator& op : family) made[op.name].push_back(&op);
    }
    return made;
  }();
  const auto found = table.find(name);
  if (found == table.end()) return {};
  return found->second;
}

Value default_of(const Parameter& parameter) {
  const std::string_view text = parameter.fallback != nullptr ? parameter.fallback : "None";
  const char* end = text.data() + text.size();
  switch (text.front()) {
    case 'N': return {};
    case 'T': return Value(true);
    case 'F': return Value(false);
    case '[': return Value(listed_integers(text.data(), end));
    case '"':
    case '\'': return Value(std::string(text.substr(1, text.size() - 2)));
    default: break;
  }
  if (Index integer = 0; std::from_chars(text.data(), end, integer).ptr == end)
    return Value(integer);
  double real = 0;
  std::from_chars(text.data(), end, real);
  return Value(real);
}

std::optional<Value::Items> bind(const Operator& op, std::span<const Value> positional,
                                 std::span<const Keyword> keywords) {
  Value::Items bound;
  bound.reserve(op.parameters.size());
  std::size_t used = 0;
  for (const Parameter& parameter : op.parameters) {
    const Value* given = nullptr;
    if (bound.size() < positional.size() && !parameter.is_keyword) {
      given = &positional[bound.size()];
    } else {
      const auto found = std::ranges::find(keywords, parameter.name, &Keyword::name);
      if (found != keywords.end()) given = &found->value;
    }
    if (given != nullptr ? !fits(parameter, *given) : parameter.fallback == nullptr)
      return std::nullopt;
    used += given != nullptr ? 1 : 0;
    bound.push_back(given != nullptr ? *given : default_of(parameter));
  }
  if (used != positional.size() + keywords.size()) return std::nullopt;
  return bound;
}

Value call(std::string_view name, std::span<const Value> positional,
           std::span<const Keyword> keywords) {
  const std::span<const Operator* const> overloads = find_operators(name);
  for (const Operator* op : overloads) {
    if (std::optional<Value::Items> bound = torch::bind(*op, positional, keywords))
      return call(*op, bound->data());
  }
  require(!overloads.empty(), "there is no operator {}", std::string(name));
  std::string types;
  for (const Value& value : positional) types.append(", ").append(value.type_name());
  for (const auto& [key, value] : keywords)
    types.append(", ").append(key).append("=").append(value.type_name());
  fail("no overload of {} takes ({})", std::string(name), types.erase(0, 2));
}

}  // namespace treadle::torch
