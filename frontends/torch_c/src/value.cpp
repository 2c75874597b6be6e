#include "value.h"

#include <algorithm>

namespace treadle::torch {
namespace {

// A script can nest lists to any depth by appending, so the inner ones are freed in a loop.
struct SharedItems : Value::Items {
  explicit SharedItems(Value::Items items) : Value::Items(std::move(items)) {}
  ~SharedItems() {
    static thread_local std::vector<Value::Items>* waiting = nullptr;
    if (std::ranges::none_of(*this, [](const Value& v) { return v.tag() >= Value::Tag::tuple; }))
      return;
    if (waiting != nullptr) {
      waiting->emplace_back().swap(*this);
      return;
    }
    std::vector<Value::Items> inner;
    waiting = &inner;
    clear();
    while (!inner.empty()) {
      const Value::Items last = std::move(inner.back());
      inner.pop_back();
    }
    waiting = nullptr;
  }
};

}  // namespace

Value::Value() noexcept = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value::Value(Tensor tensor) : tag_(Tag::tensor), tensor_(std::move(tensor)) {}
Value::Value(double number) : tag_(Tag::real), real_(number) {}
Value::Value(Index number) : tag_(Tag::integer), integer_(number) {}
Value::Value(bool truth) : tag_(Tag::boolean), integer_(truth ? 1 : 0) {}
Value::Value(Shape integers) : tag_(Tag::integers), integers_(std::move(integers)) {}
Value::Value(std::shared_ptr<Object> object) : tag_(Tag::object), shared_(std::move(object)) {}
Value::Value(std::string text)
    : tag_(Tag::text), shared_(std::make_shared<std::string>(std::move(text))) {}
Value::Value(const Tensors& tensors) : Value(list(Items(tensors.begin(), tensors.end()))) {}

Value::Value(const Scalar& number)
    : integer_(static_cast<Index>(number.bits())), real_(number.real()) {
  require(number.kind() != Scalar::Kind::complex, "a complex number cannot be boxed");
  constexpr Tag tags[] = {Tag::boolean, Tag::integer, Tag::real};
  tag_ = tags[static_cast<int>(number.kind())];
}

Value Value::list(Items items) {
  constexpr int deepest = 1000;  // Clients walk them by recursion.
  Value result;
  for (const Value& item : items) result.depth_ = std::max(result.depth_, item.depth_);
  require(++result.depth_ <= deepest, "tuples and lists may nest at most {} deep", deepest);
  result.tag_ = Tag::list;
  result.shared_ = std::shared_ptr<Items>(std::make_shared<SharedItems>(std::move(items)));
  return result;
}

Value Value::tuple(Items items) {
  Value result = list(std::move(items));
  result.tag_ = Tag::tuple;
  return result;
}

const char* Value::type_name() const {
  constexpr const char* names[] = {"None", "Tensor", "float", "int",  "bool",
                                   "str",  "int[]",  "tuple", "list", "object"};
  return names[static_cast<int>(tag_)];
}

void Value::expect(bool holds, const char* wanted) const {
  if (!holds) fail("expected {}, got {}", wanted, type_name());
}

const Tensor& Value::to_tensor() const {
  expect(tag_ == Tag::tensor || is_none(), "Tensor");
  return tensor_;
}

Tensors Value::to_tensors() const {
  Tensors tensors;
  for (const Value& item : items()) tensors.push_back(item.to_tensor());
  return tensors;
}

Scalar Value::to_scalar() const {
  if (tag_ == Tag::boolean) return integer_ != 0;
  return tag_ == Tag::integer ? Scalar(integer_) : Scalar(to_real());
}

Index Value::to_integer() const {
  expect(tag_ == Tag::integer, "int");
  return integer_;
}

double Value::to_real() const {
  expect(tag_ == Tag::real || tag_ == Tag::integer, "float");
  return tag_ == Tag::real ? real_ : static_cast<double>(integer_);
}

bool Value::to_boolean() const {
  expect(tag_ == Tag::boolean, "bool");
  return integer_ != 0;
}

const std::string& Value::to_text() const {
  expect(tag_ == Tag::text, "str");
  return *static_cast<const std::string*>(shared_.get());
}

Shape Value::to_integers() const {
  if (tag_ == Tag::integers) return integers_;
  Shape integers;
  for (const Value& item : items()) integers.push_back(item.to_integer());
  return integers;
}

Type Value::to_type() const { return type_from_code(to_integer()); }

int Value::to_device() const {
  if (tag_ != Tag::text) return checked_device(to_integer());
  const std::string& name = to_text();
  if (name == "cpu" || name == "cpu:0") return cpu;
  require(name == "cuda" || name == "cuda:0", "there is no device '{}'", name);
  return checked_device(0);
}

Value::Items& Value::items() const {
  expect(tag_ == Tag::tuple || tag_ == Tag::list, "a tuple or a list");
  return *static_cast<Items*>(shared_.get());
}

Value::Object& Value::object() const {
  expect(tag_ == Tag::object, "an object");
  return *static_cast<Object*>(shared_.get());
}

}  // namespace treadle::torch
