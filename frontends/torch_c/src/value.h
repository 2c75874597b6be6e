#pragma once

#include "tensor.h"

namespace treadle::torch {

/// A boxed argument or result: PyTorch's IValue. Copies share a list, as in TorchScript.
class Value {
 public:
  enum class Tag : std::uint8_t {
    none,
    tensor,
    real,
    integer,
    boolean,
    text,
    integers,  ///< A short list that cannot change, held without an allocation.
    tuple,
    list,
    object,  ///< Anything else that an interpreter needs.
  };
  using Items = std::vector<Value>;
  struct Object {
    virtual ~Object() = default;
  };

  Value() noexcept;
  explicit Value(Tensor tensor);
  explicit Value(double number);
  explicit Value(Index number);
  explicit Value(bool truth);
  explicit Value(const Scalar& number);
  explicit Value(std::string text);
  explicit Value(Shape integers);
  explicit Value(const Tensors& tensors);
  explicit Value(std::shared_ptr<Object> object);
  /// Throws if tuples would nest more than 1,000 deep.
  static Value tuple(Items items);
  static Value list(Items items);

  // Out of line, which keeps the generated code small.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  Tag tag() const { return tag_; }
  bool is_none() const { return tag_ == Tag::none; }
  /// Such as "Tensor" or "int".
  const char* type_name() const;

  // Each throws if the value is of another kind.

  /// None gives an undefined tensor.
  const Tensor& to_tensor() const;
  Tensors to_tensors() const;
  Scalar to_scalar() const;
  Index to_integer() const;
  /// An integer is converted.
  double to_real() const;
  bool to_boolean() const;
  const std::string& to_text() const;
  Shape to_integers() const;
  Type to_type() const;
  /// A device is boxed as its number.
  int to_device() const;
  /// Of a tuple or a list.
  Items& items() const;
  Object& object() const;

 private:
  void expect(bool holds, const char* wanted) const;

  Tag tag_ = Tag::none;
  std::uint16_t depth_ = 0;
  Index integer_ = 0;
  double real_ = 0;
  Tensor tensor_;
  Shape integers_;
  std::shared_ptr<void> shared_;
};

}  // namespace treadle::torch
