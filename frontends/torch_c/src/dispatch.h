#pragma once

// Operators, as the generator describes them, and calls with boxed arguments.

#include <span>
#include <string_view>

#include "value.h"

namespace treadle::torch {

enum class Kind : std::uint8_t {
  tensor,
  tensors,
  scalar,
  integer,
  integers,
  real,
  boolean,
  text,
  type,
  device,
  ignored,  ///< A generator, a layout, a memory format or names.
};

struct Parameter {
  const char* name;
  /// The default value as the schema spells it, or null.
  const char* fallback;
  Kind kind;
  /// How often a single number is repeated to make a list, or zero.
  std::uint8_t length;
  bool is_optional;
  bool is_keyword;
  bool is_passed_by_c;
  /// Whether the kernel takes this scalar as a tensor.
  bool is_wrapped;
};

/// What becomes of the kernel's result.
enum class Form : std::uint8_t {
  function,
  in_place,  ///< It is written to the first argument.
  own,       ///< The kernel has changed the first argument.
  out,       ///< It is written to the last arguments.
};

/// A tensor that PyTorch saves for an op's gradient.
struct Saving {
  /// The position of a parameter, or the number of a result.
  std::uint8_t position;
  bool is_result;
  /// Whether it saves a copy instead, unless the tensor is contiguous or a transposed matrix.
  bool needs_packing;
  /// A bit for each parameter whose gradient needs it.
  std::uint32_t needed_by;
};

/// One overload of an ATen operator.
struct Operator {
  static constexpr int list = -1;

  const char* name;
  const char* overload;
  /// The same for all forms and aliases of an op.
  const char* kernel_name;
  std::span<const Parameter> parameters;
  Form form;
  int outs;
  /// How many results it has, or `list`.
  int results;
  /// Null if the operator only raises `refusal`.
  Value (*kernel)(const Value* arguments);
  const char* refusal;
  std::span<const Saving> saved;
  /// Whether its gradient needs no value, not even one that the caller never sees.
  bool saves_nothing;
};
using Operators = std::span<const Operator>;

/// Generated.
std::vector<Operators> operators_by_family();
/// The overloads of an operator such as "add_", in the table's order. There may be none.
std::span<const Operator* const> find_operators(std::string_view name);

struct Keyword {
  std::string_view name;
  Value value;
};
/// One value for each parameter, with defaults filled in; nothing if the arguments do not fit.
std::optional<Value::Items> bind(const Operator& op, std::span<const Value> positional,
                                 std::span<const Keyword> keywords = {});
Value default_of(const Parameter& parameter);

/// Runs `op` on one value for each parameter, which it may change. The result is computed; several
/// come as a tuple.
Value call(const Operator& op, Value* arguments);
/// Runs the first overload of `name` that the arguments fit.
Value call(std::string_view name, std::span<const Value> positional,
           std::span<const Keyword> keywords = {});

// For the generated kernels.

/// From the four values dtype, layout, device and pin_memory.
Options options_at(const Value* first);
Options options_like(const Value& out);

}  // namespace treadle::torch
