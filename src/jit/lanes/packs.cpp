#include "jit/lanes/packs.h"

#include <algorithm>
#include <bit>

#include "jit/lanes/forms.h"

namespace treadle::jit::lanes {
namespace {

using Kind = Statement::Kind;
using Storage = Variable::Storage;

// In the order of C++'s conversions. A `half` is held as a float, and may only become one.
enum class Type : std::uint8_t { half, int32, uint32, float32 };

constexpr long most_words_per_lane = 8;

struct Value {
  std::string code;
  Type type;
  // If it was masked, what it would be without: the same in its `kept` lowest bits.
  std::string unmasked = {};
  long kept = 0;
  // If it is the two low bits of `bits`, plus `offset`.
  std::string bits = {};
  long offset = 0;
};

std::string vector_of(Type type) {
  if (type == Type::int32) return "treadle_lanes::Ints";
  return type == Type::uint32 ? "treadle_lanes::Uints" : "treadle_lanes::Floats";
}

Type type_named(const Tokens& words, int first, int last) {
  while (words.is(first, "const constexpr")) ++first;
  demand(last == first + 1);
  if (words.is(first, "float")) return Type::float32;
  if (words.is(first, "uint uint32_t unsigned")) return Type::uint32;
  demand(words.is(first, "int int32_t uchar uint8_t ushort uint16_t"));
  return Type::int32;
}

Type type_of(const Variable& variable) {
  return type_named(variable.before, 0, variable.before.size());
}

// Of a type that `type_named` knows.
long bits_of(const Tokens& words, int last) {
  if (words.is(last - 1, "uchar uint8_t")) return 8;
  return words.is(last - 1, "ushort uint16_t") ? 16 : 32;
}

Value lowest_bits(const Value& value, long count) {
  if (count == 32) return value;
  const std::string& unmasked = value.kept >= count ? value.unmasked : value.code;
  return {"(" + unmasked + " & " + std::to_string((1L << count) - 1) + ")", value.type, unmasked,
          count};
}

// Anything that it has no vectors for is `Unproven`.
class PackWriter {
 public:
  PackWriter(const Tree& tree, LaneCode& lane) : tree_(tree), lane_(lane) {}

  bool unpacks() const { return unpacks_; }

  std::string code(const Statement& statement) {
    switch (statement.kind) {
      case Kind::declaration: return declaration(statement);
      case Kind::expression: return assignment(statement.expression);
      case Kind::block: return block(statement.body);
      default:
        demand(statement.kind == Kind::loop && is_short(statement) && !statement.is_divergent);
        return lane_.for_head(statement) + block(statement.body);
    }
  }

 private:
  std::string block(const Block& statements) {
    std::string result = "{\n";
    for (const Statement& each : statements) result += code(each) + "\n";
    return result + "}";
  }

  std::string declaration(const Statement& statement) {
    const Variable& variable = *statement.variable;
    const Tokens& start = statement.expression;
    demand(!variable.is_memory);
    if (variable.storage != Storage::each) return lane_.code(statement);
    const bool is_spread = lane_.is_spread(variable);
    std::string declared =
        vector_of(type_of(variable)) + " " + variable.name + lane_.text(variable.after) + ";";
    if (start.size() == 0) return declared;
    demand(variable.rank == 0 && start.is(0, "="));
    const Tokens name(variable.name);
    return (is_spread ? "" : declared) + store(name, 1, value(start, 1, start.size()));
  }

  std::string assignment(const Tokens& tokens) {
    int op = 1;
    while (tokens.is(op, "[")) op = tokens.after(op);
    demand(tokens.is(op, "= += -= *="));
    Value result = value(tokens, op + 1, tokens.size());
    if (!tokens.is(op, "="))
      result = binary(operand(tokens, 0, op), tokens[op].text.substr(0, 1), result, std::nullopt);
    return store(tokens, op, result);
  }

  // A variable with a value for each lane, and the same subscripts in all.
  const Variable& own_variable(const Tokens& tokens, int first, int last) const {
    const Variable* variable = tree_.variable_at(tokens, first);
    demand(variable != nullptr && variable->storage == Storage::each && !variable->escapes);
    int i = first + 1;
    for (int axis = 0; axis < variable->rank; ++axis, i = tokens.after(i))
      demand(tokens.is(i, "[") && form_of(tree_, tokens, i + 1, tokens[i].partner).is_uniform());
    demand(i == last);
    demand(!lane_.is_spread(*variable) || bits_of(variable->before, variable->before.size()) == 32);
    return *variable;
  }

  std::string store(const Tokens& target, int last, const Value& value) {
    const Variable& variable = own_variable(target, 0, last);
    const Value stored = cast(value, variable.before, 0, variable.before.size());
    const std::string place = lane_.text(target, 0, last, lane_name);
    if (lane_.is_spread(variable))
      return "treadle_lanes::store_pack(&" + place + ", " + stored.code + ");";
    // A short variable is masked where it is read.
    const bool is_short = bits_of(variable.before, variable.before.size()) < 32;
    return place + " = " + (is_short ? stored.unmasked : stored.code) + ";";
  }

  std::string convert(const Value& value, Type type) {
    if (value.type == type) return value.code;
    if (type != Type::float32) {
      demand(value.type == Type::int32 || value.type == Type::uint32);
      return vector_of(type) + "(" + value.code + ")";
    }
    if (value.type == Type::half) return value.code;
    if (value.bits.empty())
      return "__builtin_convertvector(" + value.code + ", " + vector_of(type) + ")";
    unpacks_ = true;
    return "treadle_lanes::two_bits<" + std::to_string(value.offset) + ">(" +
           vector_of(Type::int32) + "(" + value.bits + "))";
  }

  Value cast(const Value& value, const Tokens& words, int first, int last) {
    const Type type = type_named(words, first, last);
    return lowest_bits(value.type == type ? value : Value{convert(value, type), type},
                       bits_of(words, last));
  }

  Value binary(const Value& a, const std::string& op, const Value& b,
               std::optional<long> constant) {
    const bool is_shift = is_among(op, "<< >>");
    const Type type = is_shift ? a.type : std::max(a.type, b.type);
    const bool is_real = type == Type::float32;
    demand(is_real ? is_among(op, "+ - * /") : is_among(op, "+ - * & | ^ << >>"));
    demand(is_real || (a.type != Type::half && b.type != Type::half));
    Value result{"(" + convert(a, type) + " " + op + " " + convert(b, type) + ")", type};
    if (op == "&" && constant == 3) result.bits = a.kept >= 2 ? a.unmasked : a.code;
    if (op == ">>" && constant && a.kept > *constant) {
      result.unmasked = "(" + a.unmasked + " >> " + std::to_string(*constant) + ")";
      result.kept = a.kept - *constant;
    }
    if (type == Type::int32 && is_among(op, "+ -") && constant && *constant < 256) {
      result.bits = a.bits;
      result.offset = op == "+" ? a.offset + *constant : a.offset - *constant;
    }
    return result;
  }

  Value value(const Tokens& tokens, int first, int last) {
    const Operator op = loosest_operator(tree_, tokens, first, last);
    if (op.position < 0) return operand(tokens, first, last);
    const Value a = value(tokens, first, op.position);
    const Value b = value(tokens, op.end, last);
    return binary(a, op.text, b, form_of(tree_, tokens, op.end, last).constant);
  }

  Value same(const Tokens& tokens, int first, int last, Type type) const {
    const std::string scalar = lane_.text(tokens, first, last, lane_name);
    return {"treadle_lanes::splat<" + vector_of(type) + ">(" + scalar + ")", type};
  }

  Value element(const Variable& input, const Tokens& tokens, int first, int last) {
    demand(input.element && input.form.is_uniform());
    demand(tokens.is(first + 1, "[") && tokens.after(first + 1) == last);
    const Dtype dtype = input.element.value_or(Dtype::bool_);
    const bool is_unsigned = dtype == Dtype::uint8 || dtype == Dtype::uint16;
    Type type = is_half(dtype) ? Type::half : Type::int32;
    if (dtype == Dtype::float32) type = Type::float32;
    if (dtype == Dtype::uint32) type = Type::uint32;
    demand(type != Type::int32 || is_unsigned || dtype == Dtype::int32);
    const Form index = form_of(tree_, tokens, first + 2, last - 1);
    if (index.is_uniform()) return same(tokens, first, last, type);
    const long step = index.step.value_or(0);
    const long bytes = step * static_cast<long>(size_of(dtype));
    const std::optional<std::string> ramp = lane_.ramp(tokens, first + 1, lane_name);
    demand(ramp && bytes >= 4 && bytes <= 4 * most_words_per_lane &&
           std::has_single_bit(static_cast<std::size_t>(step)));
    unpacks_ |= size_of(dtype) < 4;
    const std::string load = "treadle_lanes::load_pack<" + vector_of(type) + ">(&" + input.name +
                             "[0], " + ramp.value_or("") + ")";
    return lowest_bits({load, type}, is_unsigned ? 8 * static_cast<long>(size_of(dtype)) : 32);
  }

  Value operand(const Tokens& tokens, int first, int last) {
    demand(last > first);
    const Variable* variable = tree_.variable_at(tokens, first);
    if (tokens.is(first, "(")) {
      const int close = tokens[first].partner;
      if (close + 1 == last) return value(tokens, first + 1, close);
      return cast(operand(tokens, close + 1, last), tokens, first + 1, close);
    }
    if (variable == nullptr && tokens.is(last - 1, ")")) {
      const int open = tokens[last - 1].partner;
      const bool is_named = tokens.is(first, "static_cast");
      return cast(value(tokens, open + 1, last - 1), tokens, first + 2 * is_named, open - is_named);
    }
    if (variable == nullptr) {
      const std::string& text = tokens[first].text;
      demand(last == first + 1 && tokens[first].kind == Token::Kind::number);
      const bool is_float =
          text.ends_with('f') && !text.ends_with("bf") && text.find_first_of("xX") == text.npos;
      if (is_float) return same(tokens, first, last, Type::float32);
      demand(form_of(tree_, tokens, first, last).constant && text.find_first_of("lL") == text.npos);
      return same(tokens, first, last,
                  text.find_first_of("uU") == text.npos ? Type::int32 : Type::uint32);
    }
    if (variable->is_input) return element(*variable, tokens, first, last);
    const Type type = type_of(*variable);
    if (last == first + 1 && variable->form.is_uniform()) return same(tokens, first, last, type);
    const std::string place = lane_.text(tokens, first, last, lane_name);
    if (!lane_.is_spread(own_variable(tokens, first, last)))
      return lowest_bits({place, type}, bits_of(variable->before, variable->before.size()));
    return {"treadle_lanes::load_pack<" + vector_of(type) + ">(&" + place + ")", type};
  }

  const Tree& tree_;
  LaneCode& lane_;
  bool unpacks_ = false;
};

}  // namespace

std::optional<std::string> write_packs(const Tree& tree, LaneCode& lane,
                                       const std::vector<const Statement*>& statements) {
  PackWriter writer(tree, lane);
  std::string code =
      "TREADLE_UNROLL for (uint treadle_lane = 0; treadle_lane < 32; treadle_lane += "
      "treadle_lanes::pack_width) {\n";
  try {
    for (const Statement* statement : statements) code += writer.code(*statement) + "\n";
  } catch (const Unproven&) {
    return std::nullopt;
  }
  if (!writer.unpacks()) return std::nullopt;
  return code + "}\n";
}

}  // namespace treadle::jit::lanes
