#include "fields.h"

#include <algorithm>
#include <cmath>

namespace treadle::graph {
namespace {

bool is_nothing(const Field& field) {
  return field.numbers.empty() && field.tensors.empty() && !field.text;
}

}  // namespace

Dtype detail::dtype_named(std::string_view name) {
  for (int i = 0; i < dtype_count; ++i) {
    if (name == name_of(static_cast<Dtype>(i))) return static_cast<Dtype>(i);
  }
  fail("Tensor", {"there is no dtype '", name, "'"});
}

const Field* Fields::given(const std::string& name) const {
  if (source_ == nullptr) return nullptr;
  const auto found = source_->find(name);
  if (found == source_->end()) return nullptr;
  return found->second.is_list || !is_nothing(found->second) ? &found->second : nullptr;
}

const Scalar* Fields::given_number(const std::string& name) const {
  const Field* field = given(name);
  if (field == nullptr) return nullptr;
  check(!field->is_list && field->numbers.size() == 1, {name, " must be a number"});
  return field->numbers.data();
}

Index Fields::checked_integer(const std::string& name, const Scalar& number, Index least,
                              Index most) const {
  const auto value = static_cast<Index>(number.bits());
  check(number.kind() <= Scalar::Kind::integer && value >= least && value <= most,
        {name, " must be an integer from ", least, " to ", most, ", got ", number.real()});
  return value;
}

void Fields::flag(const std::string& name, bool& value) {
  if (const Scalar* number = given_number(name)) value = number->real() != 0;
  record[name].numbers = {value};
}

void Fields::integer(const std::string& name, Index& value, Index least, Index most) {
  const Scalar* number = given_number(name);
  value = checked_integer(name, number != nullptr ? *number : value, least, most);
  record[name].numbers = {value};
}

void Fields::integer(const std::string& name, std::optional<Index>& value, Index least,
                     Index most) {
  record[name] = {};
  if (given(name) != nullptr) value = 0;
  if (value) integer(name, *value, least, most);
}

void Fields::integers(const std::string& name, Shape& values, Index least, Index most) {
  std::vector<Scalar> numbers(values.begin(), values.end());
  if (const Field* field = given(name)) {
    check(field->is_list && field->tensors.empty(), {name, " must be a list of integers"});
    numbers = field->numbers;
  }
  values.clear();
  for (const Scalar& number : numbers) values.push_back(checked_integer(name, number, least, most));
  record[name] = {.is_list = true, .numbers = std::move(numbers)};
}

void Fields::axis(const std::string& name, int& value) {
  Index number = value;
  integer(name, number, -max_tensor_rank, max_tensor_rank - 1);
  value = static_cast<int>(number);
}

void Fields::real(const std::string& name, double& value, double least, double most) {
  if (const Scalar* number = given_number(name)) value = number->real();
  check(!std::isnan(value) && (std::isfinite(value) || (value >= least && value <= most)),
        {name, " must be finite, got ", value});
  check(value >= least, {name, " must be at least ", least, ", got ", value});
  check(value <= most, {name, " must be at most ", most, ", got ", value});
  record[name].numbers = {value};
}

void Fields::real(const std::string& name, std::optional<double>& value, double least,
                  double most) {
  record[name] = {};
  if (given(name) != nullptr) value = 0;
  if (value) real(name, *value, least, most);
}

void Fields::share(const std::string& name, double& value) {
  real(name, value, 0);
  check(value < 1, {name, " must be below 1, got ", value});
}

void Fields::reals(const std::string& name, std::vector<double>& values) {
  if (const Field* field = given(name)) {
    check(field->is_list && field->tensors.empty(), {name, " must be a list of numbers"});
    values.clear();
    for (const Scalar& number : field->numbers) values.push_back(number.real());
  }
  record[name] = {.is_list = true, .numbers = {values.begin(), values.end()}};
}

void Fields::text(const std::string& name, std::string& value) {
  if (const Field* field = given(name)) {
    check(field->text.has_value(), {name, " must be text"});
    value = field->text.value_or("");
  }
  record[name].text = value;
}

void Fields::note_tensor(const std::string& name, const Tensor& value, const Shape& shape,
                         Trained trained) {
  check(static_cast<bool>(value), {name, " is missing"});
  double needed = 1;
  double held = 1;
  for (const Index length : shape) needed *= static_cast<double>(length);
  for (const Index length : value.shape()) held *= static_cast<double>(length);
  check(shape.empty() || held == needed,
        {name, " needs the ", needed, " elements of shape ", shape, ", got ", value});
  check(is_floating(value.dtype()), {name, " must be floating, got ", value});
  Tensors& list = trained == Trained::yes ? weights : untrained;
  if (std::find(list.begin(), list.end(), value) == list.end()) list.push_back(value);
}

void Fields::tensor(const std::string& name, Tensor& value, const Shape& shape, Use use,
                    Trained trained) {
  if (!has_tensors_) return;
  if (const Field* field = given(name)) {
    check(!field->is_list && field->tensors.size() == 1, {name, " must be a tensor"});
    value = field->tensors[0];
  }
  record[name] = {};
  if (!value && use == Use::optional) return;
  note_tensor(name, value, shape, trained);
  record[name].tensors = {value};
}

void Fields::tensors(const std::string& name, Tensors& values) {
  if (const Field* field = given(name)) {
    check(field->is_list && field->numbers.empty(), {name, " must be a list of tensors"});
    values = field->tensors;
  }
  record[name] = {.is_list = true, .tensors = values};
}

void Fields::tensors(const std::string& name, Tensors& values, const std::vector<Shape>& shapes,
                     Use use) {
  if (!has_tensors_) return;
  tensors(name, values);
  if (values.empty() && use == Use::optional) return;
  check(values.size() == shapes.size(),
        {name, " needs ", shapes.size(), " tensors, got ", values.size()});
  for (std::size_t i = 0; i < values.size(); ++i)
    note_tensor(joined({name, "[", i, "]"}), values[i], shapes[i], Trained::yes);
}

}  // namespace treadle::graph
