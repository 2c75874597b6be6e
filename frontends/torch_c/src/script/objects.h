#pragma once

// The values that only TorchScript has, and what Python does with any value.

#include <unordered_map>

#include "value.h"

namespace treadle::torch::script {

/// It keeps the order of insertion. A key is a string, a number, a device or a tensor.
class Dict : public Value::Object {
 public:
  const Value::Items& keys() const { return keys_.items(); }
  const Value::Items& values() const { return values_.items(); }
  /// Null if there is no such key.
  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);
  void erase(const Value& key);

 private:
  // As lists, which are freed without recursion.
  Value keys_ = Value::list({});
  Value values_ = Value::list({});
  std::unordered_map<std::string, std::size_t> positions_;
};

/// A module, a member of an enum, or an object of another class.
struct Instance : Value::Object {
  explicit Instance(std::string class_name) : type(std::move(class_name)) {}

  std::string type;
  Dict attributes;
  /// Of an enum's member, which equals any other of that type and name.
  std::string member;
};
Value enum_member(const std::string& type, const std::string& name, const Value& value);

/// Null unless `value` is such an object.
template <class T>
T* as(const Value& value) {
  return value.tag() == Value::Tag::object ? dynamic_cast<T*>(&value.object()) : nullptr;
}
/// Throws unless `value` is an instance.
Instance& instance_of(const Value& value);

inline bool is_tensor(const Value& value) { return value.tag() == Value::Tag::tensor; }
inline bool is_text(const Value& value) { return value.tag() == Value::Tag::text; }
inline bool is_list(const Value& value) { return value.tag() == Value::Tag::list; }
inline bool is_sequence(const Value& value) {
  return is_list(value) || value.tag() == Value::Tag::tuple;
}
/// Bools are.
bool is_number(const Value& value);
Value list_of(const Shape& integers);

/// Python's `bool`, `is`, `==` and `str`.
bool is_true(const Value& value);
bool is_identical(const Value& a, const Value& b);
bool is_equal(const Value& a, const Value& b, int depth = 0);
std::string to_string(const Value& value, int depth = 0);

}  // namespace treadle::torch::script
