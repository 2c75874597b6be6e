#pragma once

// The calls by which a pickle describes its tensors.

#include "archive/storages.h"
#include "script/objects.h"

namespace treadle::torch {

/// A class, a function or a dtype. It is only ever compared by name.
struct Global final : Value::Object {
  explicit Global(std::string full_name) : name(std::move(full_name)) {}
  std::string name;
};

/// A storage, which is read when a tensor needs it.
struct Elements final : Value::Object {
  explicit Elements(StoredElements given) : stored(std::move(given)) {}
  StoredElements stored;
};

template <class T>
const T& expect(const Value& value, const char* what) {
  const T* object = script::as<T>(value);
  if (object == nullptr) fail("expected {}, got {}", what, value.type_name());
  return *object;
}

inline const Value::Items& items_of(const Value& tuple, std::size_t least) {
  require(tuple.items().size() >= least, "expected {} arguments, got {}", least,
          tuple.items().size());
  return tuple.items();
}

/// Gives a tensor or an `Unreadable`.
using Rebuild = Value (*)(Storages& storages, const Value& arguments);
/// What stands in for PyTorch's function of this name, or null.
Rebuild rebuild_named(std::string_view function);

}  // namespace treadle::torch
