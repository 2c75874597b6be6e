// The ati_ functions.

#include <algorithm>

#include "api/boundary.h"
#include "script/objects.h"

using namespace treadle;
using namespace treadle::torch;

namespace {

using Tag = Value::Tag;

const Value& with_tag(ivalue handle, Tag tag, const char* wanted) {
  const Value& value = value_of(handle);
  require(value.tag() == tag, "expected {}, got {}", wanted, value.type_name());
  return value;
}

int list_code(const Value::Items& items) {
  const auto are_all = [&](Tag tag) {
    return !items.empty() && std::ranges::count(items, tag, &Value::tag) == std::ssize(items);
  };
  if (are_all(Tag::integer)) return 6;
  if (are_all(Tag::real)) return 7;
  if (are_all(Tag::boolean)) return 8;
  return are_all(Tag::tensor) ? 10 : 12;
}

int code_of(const Value& value) {
  switch (value.tag()) {
    case Tag::none: return 0;
    case Tag::tensor: return 1;
    case Tag::real: return 2;
    case Tag::integer: return 3;
    case Tag::boolean: return 4;
    case Tag::tuple: return 5;
    case Tag::integers: return 6;
    case Tag::text: return 9;
    case Tag::list: return list_code(value.items());
    case Tag::object: break;
  }
  require(script::as<script::Dict>(value) != nullptr, "the ABI has no tag for an object");
  return 13;
}

}  // namespace

ivalue ati_none() {
  return guarded(__func__, [] { return new_handle(Value()); });
}
ivalue ati_bool(int v) {
  return guarded(__func__, [&] { return new_handle(Value(v != 0)); });
}
ivalue ati_int(int64_t v) {
  return guarded(__func__, [&] { return new_handle(Value(v)); });
}
ivalue ati_double(double v) {
  return guarded(__func__, [&] { return new_handle(Value(v)); });
}
ivalue ati_string(char* v) {
  return guarded(__func__, [&] { return new_handle(Value(text_of(v, "the string"))); });
}
ivalue ati_tensor(tensor t) {
  return guarded(__func__, [&] { return new_handle(Value(tensor_of(t))); });
}

ivalue ati_tuple(ivalue* items, int nitems) {
  return guarded(__func__, [&] {
    Value::Items values;
    for (const ivalue item : items_of(items, nitems, "items")) values.push_back(value_of(item));
    return new_handle(Value::tuple(std::move(values)));
  });
}

int ati_tag(ivalue v) {
  return guarded(__func__, [&] { return code_of(value_of(v)); });
}
int ati_to_bool(ivalue v) {
  return guarded(__func__, [&] { return int{value_of(v).to_boolean()}; });
}
int64_t ati_to_int(ivalue v) {
  return guarded(__func__, [&] { return value_of(v).to_integer(); });
}
double ati_to_double(ivalue v) {
  return guarded(__func__, [&] { return with_tag(v, Tag::real, "float").to_real(); });
}
char* ati_to_string(ivalue v) {
  return guarded(__func__, [&] { return new_string(value_of(v).to_text()); });
}
tensor ati_to_tensor(ivalue v) {
  return guarded(__func__,
                 [&] { return new_handle(with_tag(v, Tag::tensor, "Tensor").to_tensor()); });
}

int ati_tuple_length(ivalue v) {
  return guarded(__func__,
                 [&] { return static_cast<int>(with_tag(v, Tag::tuple, "tuple").items().size()); });
}

void ati_to_tuple(ivalue v, ivalue* items, int nitems) {
  guarded(__func__, [&] {
    std::ranges::fill(items_of(items, nitems, "items"), nullptr);
    const Value::Items& values = with_tag(v, Tag::tuple, "tuple").items();
    require(std::ssize(values) == nitems, "the tuple has {} items, not {}", values.size(), nitems);
    for (int i = 0; i < nitems; ++i) items[i] = new_handle(values[i]);
  });
}

void ati_free(ivalue v) { delete reinterpret_cast<Value*>(v); }
