// A script's lists, tuples, dicts and strings. As in TorchScript, a string is a sequence of bytes.

#include <algorithm>
#include <cctype>

#include "script/builtins.h"
#include "treadle/memory.h"

namespace treadle::torch::script {
namespace {

using Items = Value::Items;

Items& items(Arguments a) { return a[0].items(); }
const std::string& text(Arguments a) { return a[0].to_text(); }
Dict& dict_of(const Value& value) {
  Dict* dict = as<Dict>(value);
  if (dict == nullptr) fail("expected a dict, got {}", value.type_name());
  return *dict;
}
Dict& dict(Arguments a) { return dict_of(a[0]); }

Index wrapped_index(Index index, Index length) {
  require(index >= -length && index < length, "IndexError: index {} is out of range for length {}",
          index, length);
  return index < 0 ? index + length : index;
}
Items::iterator place(Arguments a) {
  const Index index = given(a, 1) != nullptr ? a[1].to_integer() : -1;
  return items(a).begin() + wrapped_index(index, std::ssize(items(a)));
}

template <class Sequence>
Sequence sliced(const Sequence& whole, Arguments a) {
  const Index length = std::ssize(whole);
  const Index step =
      given(a, 3) != nullptr ? std::clamp(a[3].to_integer(), -length - 1, length + 1) : 1;
  require(step != 0, "the step of a slice must not be zero");
  const Index low = step > 0 ? 0 : -1;
  const auto bound = [&](std::size_t position, Index otherwise) {
    // Older code has the largest integer for a bound that is left out.
    if (given(a, position) == nullptr || a[position].to_integer() == INT64_MAX) return otherwise;
    const Index index = a[position].to_integer();
    return std::clamp(index < 0 ? index + length : index, low, low + length);
  };
  const Index end = bound(2, step > 0 ? length : -1);
  Sequence part;
  for (Index i = bound(1, step > 0 ? 0 : length - 1); step > 0 ? i < end : i > end; i += step)
    part.push_back(whole[i]);
  return part;
}

// A few bytes of a script can ask for a list or a string of any length.
void require_room(Index count, std::size_t item_size) {
  require(static_cast<std::size_t>(count) <= system_memory() / item_size,
          "MemoryError: a sequence of {} items does not fit in memory", count);
}

template <class Sequence>
Sequence repeated(const Sequence& once, Index times) {
  Sequence all;
  if (once.empty() || times <= 0) return all;
  const Index count = count_of({std::ssize(once), times});
  require_room(count, sizeof(once[0]));
  all.reserve(count);
  for (Index i = 0; i < times; ++i) all.insert(all.end(), once.begin(), once.end());
  return all;
}

Value append(Arguments a) {
  items(a).push_back(a[1]);
  return a[0];
}
Value extend(Arguments a) {
  const Items more = a[1].items();
  items(a).insert(items(a).end(), more.begin(), more.end());
  return a[0];
}
Value copy(Arguments a) { return Value::list(items(a)); }
Value insert(Arguments a) {
  const Index length = std::ssize(items(a));
  const Index index = std::clamp(a[1].to_integer(), -length, length);
  items(a).insert(items(a).begin() + (index < 0 ? index + length : index), a[2]);
  return {};
}
Value pop(Arguments a) {
  Value taken = *place(a);
  items(a).erase(place(a));
  return taken;
}
Value clear(Arguments a) {
  items(a).clear();
  return {};
}
Value reverse(Arguments a) {
  std::ranges::reverse(items(a));
  return {};
}

Index count(Arguments a) {
  return std::ranges::count_if(items(a), [&](const Value& item) { return is_equal(item, a[1]); });
}
Value index(Arguments a) {
  const auto found =
      std::ranges::find_if(items(a), [&](auto& item) { return is_equal(item, a[1]); });
  require(found != items(a).end(), "ValueError: the value is not in the list");
  return Value(found - items(a).begin());
}

bool is_less(const Value& a, const Value& b) {
  if (is_text(a)) return a.to_text() < b.to_text();
  if (a.tag() == Value::Tag::integer) return a.to_integer() < b.to_integer();
  const auto real = [](const Value& v) {
    return (is_tensor(v) ? v.to_tensor().item() : v.to_scalar()).real();
  };
  return std::strong_order(real(a), real(b)) < 0;
}
Value sort(Arguments a) {
  const bool descends = given(a, 1) != nullptr && a[1].to_boolean();
  std::ranges::stable_sort(
      items(a), [&](auto& x, auto& y) { return descends ? is_less(y, x) : is_less(x, y); });
  return a[0];
}

Value entry(Arguments a) {
  const Value* found = dict(a).find(a[1]);
  if (found == nullptr) fail("KeyError: {}", to_string(a[1]));
  return *found;
}
Value entry_or_default(Arguments a) {
  return dict(a).find(a[1]) != nullptr ? entry(a) : a.size() > 2 ? a[2] : Value();
}
Value set_entry(Arguments a) {
  dict(a).set(a[1], a[2]);
  return a[2];
}
Value pop_entry(Arguments a) {
  Value taken = a.size() > 2 ? entry_or_default(a) : entry(a);
  dict(a).erase(a[1]);
  return taken;
}
Value pairs(Arguments a) {
  Items listed;
  for (const Value& key : dict(a).keys()) listed.push_back(Value::tuple({key, *dict(a).find(key)}));
  return Value::list(std::move(listed));
}
Value update(Arguments a) {
  const Value more = is_list(a[1]) ? a[1] : pairs(a.subspan(1));
  for (const Value& pair : more.items()) dict(a).set(pair.items().at(0), pair.items().at(1));
  return a[0];
}
Value new_dict(Arguments a) {
  const Value made(std::make_shared<Dict>());
  return a.empty() ? made : update(std::array{made, a[0]});
}
Value clear_entries(Arguments a) {
  dict(a) = Dict();
  return {};
}

Value format(Arguments a) {
  std::string result;
  std::size_t start = 0;
  for (std::size_t next = 1, hole = 0; (hole = text(a).find("{}", start)) != std::string::npos;
       ++next) {
    require(next < a.size(), "the format '{}' has too few arguments", text(a));
    result += text(a).substr(start, hole - start) + to_string(a[next]);
    start = hole + 2;
  }
  return Value(result + text(a).substr(start));
}
Value join(Arguments a) {
  require_room(count_of({std::ssize(text(a)), std::ssize(a[1].items())}), 1);
  std::string result;
  for (const Value& part : a[1].items())
    result += (&part == a[1].items().data() ? "" : text(a)) + part.to_text();
  return Value(result);
}
Value split(Arguments a) {
  const std::string& separator = a[1].to_text();
  require(!separator.empty(), "the separator is empty");
  const Index most = given(a, 2) != nullptr ? a[2].to_integer() : -1;
  Items parts;
  std::size_t start = 0;
  for (std::size_t end = 0;
       std::ssize(parts) != most && (end = text(a).find(separator, start)) != std::string::npos;
       start = end + separator.size())
    parts.emplace_back(text(a).substr(start, end - start));
  parts.emplace_back(text(a).substr(start));
  return Value::list(std::move(parts));
}
template <int (*change)(int)>
Value recased(Arguments a) {
  std::string result = text(a);
  for (char& c : result) c = static_cast<char>(change(static_cast<unsigned char>(c)));
  return Value(result);
}
Value character(Arguments a) {
  return Value(text(a).substr(wrapped_index(a[1].to_integer(), std::ssize(text(a))), 1));
}

Value equal(Arguments a) { return Value(is_equal(a[0], a[1])); }
Value unequal(Arguments a) { return Value(!is_equal(a[0], a[1])); }

}  // namespace

std::vector<Builtin> collection_builtins() {
  return {
      {"len", "sequence", [](Arguments a) { return Value(std::ssize(items(a))); }},
      {"__getitem__", "sequence int", [](Arguments a) { return *place(a); }},
      {"select", "list int", [](Arguments a) { return *place(a); }},
      {"_set_item", "list int any", [](Arguments a) { return *place(a) = a[2]; }},
      {"slice", "list int? int? int?",
       [](Arguments a) { return Value::list(sliced(items(a), a)); }},
      {"append", "list any", append},
      {"extend", "list list", extend},
      {"add_", "list list", extend},
      {"add", "list list", [](Arguments a) { return extend(std::array{copy(a), a[1]}); }},
      {"mul", "list int",
       [](Arguments a) { return Value::list(repeated(items(a), a[1].to_integer())); }},
      {"mul", "int list",
       [](Arguments a) { return Value::list(repeated(a[1].items(), a[0].to_integer())); }},
      {"insert", "list int any", insert},
      {"pop", "list int?", pop},
      {"Delete", "list int", pop},
      {"remove", "list any", [](Arguments a) { return pop(std::array{a[0], index(a)}); }},
      {"clear", "list", clear},
      {"reverse", "list", reverse},
      {"sort", "list bool?", sort},
      {"sorted", "list", [](Arguments a) { return sort(std::array{copy(a)}); }},
      {"copy", "list", copy},
      {"list", "sequence", copy},
      {"index", "list any", index},
      {"count", "list any", [](Arguments a) { return Value(count(a)); }},
      {"__contains__", "list any", [](Arguments a) { return Value(count(a) > 0); }},
      {"any", "list", [](Arguments a) { return Value(std::ranges::any_of(items(a), is_true)); }},
      {"all", "list", [](Arguments a) { return Value(std::ranges::all_of(items(a), is_true)); }},
      {"eq", "sequence sequence", equal},
      {"ne", "sequence sequence", unequal},

      {"dict", "any?", new_dict},
      {"copy", "dict", new_dict},
      {"len", "dict", [](Arguments a) { return Value(std::ssize(dict(a).keys())); }},
      {"__getitem__", "dict any", entry},
      {"get", "dict any any?", entry_or_default},
      {"_set_item", "dict any any", set_entry},
      {"setdefault", "dict any any",
       [](Arguments a) { return dict(a).find(a[1]) != nullptr ? entry(a) : set_entry(a); }},
      {"pop", "dict any any?", pop_entry},
      {"Delete", "dict any", pop_entry},
      {"update", "dict dict", update},
      {"clear", "dict", clear_entries},
      {"keys", "dict", [](Arguments a) { return Value::list(dict(a).keys()); }},
      {"values", "dict", [](Arguments a) { return Value::list(dict(a).values()); }},
      {"items", "dict", pairs},
      {"__contains__", "dict any",
       [](Arguments a) { return Value(dict(a).find(a[1]) != nullptr); }},
      {"eq", "dict dict", equal},  // Members of enums come here too.
      {"ne", "dict dict", unequal},

      {"len", "str", [](Arguments a) { return Value(std::ssize(text(a))); }},
      {"__getitem__", "str int", character},
      {"slice", "str int? int? int?", [](Arguments a) { return Value(sliced(text(a), a)); }},
      {"add", "str str", [](Arguments a) { return Value(text(a) + a[1].to_text()); }},
      {"mul", "str int", [](Arguments a) { return Value(repeated(text(a), a[1].to_integer())); }},
      {"format", "str ...", format},
      {"join", "str list", join},
      {"split", "str str int?", split},
      {"lower", "str", recased<std::tolower>},
      {"upper", "str", recased<std::toupper>},
      {"startswith", "str str",
       [](Arguments a) { return Value(text(a).starts_with(a[1].to_text())); }},
      {"endswith", "str str", [](Arguments a) { return Value(text(a).ends_with(a[1].to_text())); }},
      {"find", "str str",
       [](Arguments a) { return Value(static_cast<Index>(text(a).find(a[1].to_text()))); }},
      {"eq", "str str", equal},
      {"ne", "str str", unequal},
      {"lt", "str str", [](Arguments a) { return Value(is_less(a[0], a[1])); }},
      {"gt", "str str", [](Arguments a) { return Value(is_less(a[1], a[0])); }},
  };
}

}  // namespace treadle::torch::script
