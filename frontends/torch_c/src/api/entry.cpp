#include "api/entry.h"

#include <cstdlib>

#include "api/boundary.h"

namespace treadle::torch {
namespace {

Value boxed(const Parameter& parameter, const Word& word) {
  const auto listed = [&]<class T>(const T* /*element*/) {
    return items_of(static_cast<const T*>(word.pointer), word.integer, parameter.name);
  };
  const auto tensor_at = [](const void* handle) {
    return handle != nullptr ? Value(*static_cast<const Tensor*>(handle)) : Value();
  };
  switch (parameter.kind) {
    case Kind::tensor:
      require(word.pointer != nullptr || parameter.is_optional, "{} is NULL", parameter.name);
      return tensor_at(word.pointer);
    case Kind::tensors: {
      Value::Items items;
      for (const tensor handle : listed(static_cast<tensor*>(nullptr)))
        items.push_back(tensor_at(handle));
      return Value::list(std::move(items));
    }
    case Kind::integers: {
      const std::span<const Index> integers = listed(static_cast<Index*>(nullptr));
      return Value(Shape(integers.begin(), integers.end()));
    }
    case Kind::scalar:
      if (word.pointer == nullptr) fail("{} is NULL", parameter.name);
      return Value(*static_cast<const Scalar*>(word.pointer));
    case Kind::text: return Value(text_of(static_cast<const char*>(word.pointer), parameter.name));
    case Kind::real: return Value(word.real);
    case Kind::boolean: return Value(word.integer != 0);
    default: return Value(word.integer);
  }
}

tensor* handle_list(const Value::Items& items) {
  auto* handles = static_cast<tensor*>(std::calloc(items.size() + 1, sizeof(tensor)));
  if (handles == nullptr) throw std::bad_alloc();
  for (std::size_t i = 0; i < items.size(); ++i) handles[i] = new_handle(items[i].to_tensor());
  return handles;
}

}  // namespace

tensor* enter(const char* symbol, const Operator& op, const Word* words, tensor* results) {
  return guarded(symbol, [&]() -> tensor* {
    require(results != nullptr || op.results == Operator::list, "the array for results is NULL");
    for (int i = 0; i < op.results; ++i) results[i] = nullptr;
    if (op.kernel == nullptr) fail("{}", op.refusal);
    SmallVector<Value, 10> arguments;
    for (const Parameter& parameter : op.parameters)
      arguments.push_back(parameter.is_passed_by_c ? boxed(parameter, *words++)
                                                   : default_of(parameter));

    const Value result = call(op, arguments.data());
    if (op.results == Operator::list) return handle_list(result.items());
    if (op.results == 1) {
      results[0] = new_handle(result.to_tensor());
      return nullptr;
    }
    const Value::Items& items = result.items();
    require(std::ssize(items) == op.results, "the kernel gave {} results instead of {}",
            items.size(), op.results);
    for (int i = 0; i < op.results; ++i) results[i] = new_handle(items[i].to_tensor());
    return nullptr;
  });
}

}  // namespace treadle::torch
