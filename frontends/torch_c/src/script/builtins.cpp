#include "script/builtins.h"

#include <algorithm>
#include <cstdio>

#include "dispatch.h"
#include "graph.h"
#include "mutation.h"
#include "treadle/ops/elementwise.h"

namespace treadle::torch::script {
namespace {

using Tag = Value::Tag;

constexpr unsigned bit(Tag tag) { return 1U << static_cast<int>(tag); }

unsigned tags_for(std::string_view word) {
  if (word == "bool") return bit(Tag::boolean);
  if (word == "dict") return bit(Tag::object);
  if (word == "float") return bit(Tag::real);
  if (word == "int") return bit(Tag::integer);
  if (word == "list") return bit(Tag::list);
  if (word == "number") return bit(Tag::boolean) | bit(Tag::integer) | bit(Tag::real);
  if (word == "sequence") return bit(Tag::list) | bit(Tag::tuple);
  if (word == "str") return bit(Tag::text);
  if (word == "tensor") return bit(Tag::tensor);
  return ~0U;
}

const Tensor& self(Arguments a) { return a[0].to_tensor(); }
Value integer(Index number) { return Value(number); }
Value item(Arguments a) { return Value(self(a).item()); }
Value no(Arguments /*a*/) { return Value(false); }

bool is_of_kind(const Tensor& tensor, std::string_view kind) {
  return tensor.body().extension && tensor.body().extension->kind() == kind;
}

// Gathers the numbers of nested lists, which must all have the sizes of the first.
void flatten(const Value& data, const Shape& sizes, std::size_t dim, Value::Items& numbers) {
  const bool is_innermost = dim == sizes.size();
  require(
      is_innermost ? is_number(data) : is_sequence(data) && std::ssize(data.items()) == sizes[dim],
      "the lists do not make a tensor of sizes {}", sizes);
  if (is_innermost) return numbers.push_back(data);
  for (const Value& inner : data.items()) flatten(inner, sizes, dim + 1, numbers);
}

// As bool, int64 or float64.
Value exact_tensor(Arguments a) {
  Shape sizes;
  for (const Value* level = a.data(); is_sequence(*level); level = level->items().data()) {
    sizes.push_back(std::ssize(level->items()));
    if (count_of(sizes) == 0) break;
  }
  Value::Items numbers;
  flatten(a[0], sizes, 0, numbers);
  std::vector<double> reals;
  std::vector<Index> integers;
  for (const Value& number : numbers) {
    reals.push_back(number.to_scalar().real());
    if (number.tag() != Tag::real)
      integers.push_back(static_cast<Index>(number.to_scalar().bits()));
  }
  const DeviceScope scope(cpu);
  if (numbers.empty() || integers.size() < numbers.size())
    return Value(Tensor(Array::from(reals, sizes)));
  const Tensor made(astype(Array::from(integers, sizes),
                           numbers[0].tag() == Tag::boolean ? Dtype::bool_ : Dtype::int64));
  settle(made);
  return Value(made);
}

Value to_list(Arguments a) {
  if (self(a).dim() == 0) return item(a);
  Value::Items rows = call("unbind", a).items();
  for (Value& row : rows) row = to_list({&row, 1});
  return Value::list(std::move(rows));
}

Value copy_into(Arguments a) {
  const DeviceScope scope(self(a).device());
  overwrite(self(a), a[1].to_tensor());
  return a[0];
}

Value print(Arguments a) {
  std::string line;
  for (const Value& value : a) line += (&value == a.data() ? "" : " ") + to_string(value);
  std::puts(line.c_str());
  std::fflush(stdout);
  return {};
}

Value raise(Arguments a) {
  const std::string type = given(a, 1) != nullptr ? a[1].to_text() : "Exception";
  fail("{}: {}", type.substr(type.rfind('.') + 1), a[0].to_text());
}

Value unwrapped(Arguments a) {
  require(!a[0].is_none(), "an optional value is None");
  return a[0];
}

Value before_colon(Arguments a) {
  return Value(a[0].to_text().substr(0, a[0].to_text().find(':')));
}

std::vector<Builtin> other_builtins() {
  return {
      {"size", "tensor", [](Arguments a) { return list_of(self(a).sizes()); }},
      {"shape", "tensor", [](Arguments a) { return list_of(self(a).sizes()); }},
      {"size", "tensor int", [](Arguments a) { return Value(self(a).size(a[1].to_integer())); }},
      {"len", "tensor", [](Arguments a) { return Value(self(a).size(0)); }},
      {"dim", "tensor", [](Arguments a) { return integer(self(a).dim()); }},
      {"numel", "tensor", [](Arguments a) { return Value(self(a).numel()); }},
      {"stride", "tensor", [](Arguments a) { return list_of(self(a).geometry().strides); }},
      {"storage_offset", "tensor", [](Arguments a) { return Value(self(a).geometry().offset); }},
      {"element_size", "tensor",
       [](Arguments a) { return Value(static_cast<Index>(size_of(self(a).dtype()))); }},
      {"dtype", "tensor", [](Arguments a) { return Value(static_cast<Index>(self(a).type())); }},
      {"layout", "tensor", [](Arguments a) { return integer(is_of_kind(self(a), "sparse")); }},
      {"device", "tensor",
       [](Arguments a) { return Value(std::string(self(a).device() == cpu ? "cpu" : "cuda:0")); }},
      {"device", "str", [](Arguments a) { return a[0]; }},
      {"type", "str", before_colon},
      {"requires_grad", "tensor", [](Arguments a) { return Value(self(a).requires_grad()); }},
      {"is_contiguous", "tensor",
       [](Arguments a) { return Value(self(a).geometry().is_contiguous()); }},
      {"is_floating_point", "tensor",
       [](Arguments a) { return Value(is_floating(self(a).dtype())); }},
      {"is_complex", "tensor", [](Arguments a) { return Value(is_complex(self(a).dtype())); }},
      {"is_cpu", "tensor", [](Arguments a) { return Value(self(a).device() == cpu); }},
      {"is_cuda", "tensor", [](Arguments a) { return Value(self(a).device() != cpu); }},
      {"is_sparse", "tensor", [](Arguments a) { return Value(is_of_kind(self(a), "sparse")); }},
      {"is_quantized", "tensor",
       [](Arguments a) { return Value(is_of_kind(self(a), "quantized")); }},
      {"is_meta", "tensor", no},
      {"is_mkldnn", "tensor", no},
      {"is_nested", "tensor", no},
      {"is_autocast_enabled", "", no},
      {"is_autocast_cpu_enabled", "", no},
      {"is_grad_enabled", "", [](Arguments /*a*/) { return Value(is_grad_enabled()); }},
      {"set_grad_enabled", "bool",
       [](Arguments a) { return Value(set_grad_enabled(a[0].to_boolean())); }},

      {"item", "tensor", item},
      {"tolist", "tensor", to_list},
      {"NumToTensor", "number", exact_tensor},
      {"_exact_tensor", "any", exact_tensor},
      {"copy_", "tensor tensor bool?", copy_into},

      {"__is__", "any any", [](Arguments a) { return Value(is_identical(a[0], a[1])); }},
      {"__isnot__", "any any", [](Arguments a) { return Value(!is_identical(a[0], a[1])); }},
      {"__not__", "any", [](Arguments a) { return Value(!is_true(a[0])); }},
      {"bool", "any", [](Arguments a) { return Value(is_true(a[0])); }},
      {"is_nonzero", "tensor", [](Arguments a) { return Value(is_true(a[0])); }},
      {"str", "any", [](Arguments a) { return Value(to_string(a[0])); }},
      {"_unwrap_optional", "any", unwrapped},
      {"unchecked_unwrap_optional", "any", [](Arguments a) { return a[0]; }},
      {"print", "...", print},
      {"RaiseException", "str str?", raise},
  };
}

}  // namespace

Builtin::Builtin(const char* op_name, std::string_view parameters, Run function)
    : name(op_name), run(function) {
  while (!parameters.empty()) {
    std::string_view word = parameters.substr(0, parameters.find(' '));
    parameters.remove_prefix(std::min(word.size() + 1, parameters.size()));
    if (word == "...") {
      is_variadic_ = true;
    } else if (word.ends_with('?')) {
      word.remove_suffix(1);
      tags_.push_back(tags_for(word) | bit(Tag::none));
    } else {
      tags_.push_back(tags_for(word));
      ++least_;
    }
  }
}

bool Builtin::takes_count(std::size_t count) const {
  return count >= least_ && (is_variadic_ || count <= tags_.size());
}

bool Builtin::takes(std::size_t position, const Value& argument) const {
  return position >= tags_.size() || (tags_[position] & bit(argument.tag())) != 0;
}

std::vector<const Builtin*> find_builtins(std::string_view name) {
  static const std::vector<Builtin> groups[] = {number_builtins(), collection_builtins(),
                                                other_builtins()};
  std::vector<const Builtin*> found;
  for (const std::vector<Builtin>& group : groups) {
    for (const Builtin& builtin : group) {
      if (builtin.name == name) found.push_back(&builtin);
    }
  }
  return found;
}

}  // namespace treadle::torch::script
