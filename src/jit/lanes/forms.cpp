#include "jit/lanes/forms.h"

#include <charconv>
#include <climits>
#include <cstdlib>

namespace treadle::jit::lanes {
namespace {

constexpr long simd_width = 32;
// Keeps an index that is taken apart within the room that `most_short_bytes` leaves.
constexpr long largest_factor = 1 << 16;

// From the loosest to the tightest. Among the first, only uniformity is followed.
constexpr std::string_view operators[] = {
    ", = += -= *= /= %= &= |= ^= <<= >>= ? : || && | ^ or and xor bitor bitand not_eq",
    "&",
    "== != < > <= >=",
    "<< >>",
    "+ -",
    "* / %"};
constexpr std::string_view binding_functions = "sincos modf frexp";

bool has_effects(const Tree& tree, const std::string& function) {
  return tree.definitions.functions.contains(function) || is_among(function, binding_functions) ||
         is_among(function, "printf sincosf __sincosf") || function.starts_with("atomic") ||
         function.starts_with("__atomic") || function.starts_with("__builtin") ||
         function.starts_with("__sync");
}

bool is_value(const Tree& tree, const Tokens& tokens, int i) {
  const Variable* variable = tree.variable_at(tokens, i);
  return variable != nullptr ? !variable->is_alias : tokens[i].kind == Token::Kind::number;
}

// Whether the parentheses that open at `i` may be a cast.
bool may_cast(const Tree& tree, const Tokens& tokens, int i) {
  if (!tokens.is(i, "(") || tokens.is_name(i - 1)) return false;
  for (int at = i + 1; at < tokens[i].partner;) {
    if (tokens.is(at, "*") && tokens.is(at + 1, ")")) return true;
    if (is_value(tree, tokens, at)) return false;
    at = tokens.is(at, "<") ? tokens.after_angles(at) : at + 1;
  }
  return true;
}

bool ends_operand(const Tree& tree, const Tokens& tokens, int i) {
  if (tokens.is(i, "++ --")) return ends_operand(tree, tokens, i - 1);
  if (tokens.is(i, ")")) return !may_cast(tree, tokens, tokens[i].partner);
  return tokens.is_name(i) || tokens[i].kind == Token::Kind::number || tokens.is(i, "] }");
}

// The position after token `i`, and after the brackets or template arguments that it opens.
int after(const Tree& tree, const Tokens& tokens, int i) {
  if (!tokens.is(i, "<") || !tokens.is_name(i - 1) || is_value(tree, tokens, i - 1))
    return tokens.after(i);
  const int end = tokens.after_angles(i);
  return tokens.is(end, "( :: {") ? end : i + 1;
}

Form constant(long value) {
  if (value < 0 || value > INT_MAX) return {.is_integer = true};
  return {.constant = value,
          .is_integer = true,
          .is_natural = true,
          .is_aligned = value % simd_width == 0};
}

Form literal(std::string_view text) {
  const bool is_hex = text.starts_with("0x");
  if (!is_hex && text.size() > 1 && text[0] == '0' && !is_among(text, "0u 0U")) return {};
  long value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] =
      std::from_chars(text.data() + 2 * is_hex, last, value, is_hex ? 16 : 10);
  const bool is_whole = std::string_view(end, last).find_first_not_of("uUlL") == text.npos;
  return error == std::errc() && is_whole ? constant(value) : Form();
}

// Of any function of the two.
Form both(const Form& a, const Form& b) {
  if (!a.is_uniform() || !b.is_uniform()) return varying();
  return {.loads = a.loads || b.loads};
}

Form sum(Form a, const Form& b, long sign) {
  if (!a.step || !b.step) return varying();
  if (a.constant && b.constant) return constant(*a.constant + sign * *b.constant);
  const long step = *a.step + sign * *b.step;
  const bool are_natural = a.is_natural && b.is_natural;
  // Steps that cancel do so only modulo 2^32.
  if ((step == 0 && !a.is_uniform() && !are_natural) || std::abs(step) > largest_factor)
    return varying();
  if (a.constant && a.constant <= most_short_turns) a.counters["1"] = *a.constant;
  if (b.constant && b.constant <= most_short_turns) a.counters["1"] += sign * *b.constant;
  for (const auto& [name, factor] : b.counters) a.counters[name] += sign * factor;
  std::erase_if(a.counters,
                [](const auto& term) { return std::abs(term.second) > largest_factor; });
  return {.step = step,
          .counters = a.counters,
          .is_integer = a.is_integer && b.is_integer,
          .is_natural = are_natural && sign > 0,
          .is_aligned = a.is_aligned && b.is_aligned,
          .loads = a.loads || b.loads};
}

Form product(Form a, const Form& b) {
  if (a.constant && b.constant) return constant(*a.constant * *b.constant);
  if (a.constant) return product(b, a);
  const bool scales = a.step && b.constant > 0 && b.constant <= largest_factor;
  Form result = both(a, b);
  if (scales && std::abs(*a.step * *b.constant) <= largest_factor) {
    result = {.step = *a.step * *b.constant, .loads = a.loads};
    for (const auto& [name, factor] : a.counters) {
      if (std::abs(factor * *b.constant) <= largest_factor)
        result.counters[name] = factor * *b.constant;
    }
  }
  if (!result.step) return result;
  result.is_integer = a.is_integer && b.is_integer;
  result.is_natural = a.is_natural && b.is_natural;
  result.is_aligned = result.is_integer && (a.is_aligned || b.is_aligned);
  return result;
}

// The lanes of an aligned count lie between two multiples of 32, and so divide alike.
Form divided(const Form& a, const Form& b, bool wants_remainder) {
  if (a.constant && b.constant > 0)
    return constant(wants_remainder ? *a.constant % *b.constant : *a.constant / *b.constant);
  const bool divides_alike =
      a.step == 1 && a.is_natural && a.is_aligned && b.constant > 0 && b.is_aligned;
  Form result =
      divides_alike ? Form{.step = wants_remainder, .is_aligned = wants_remainder} : both(a, b);
  result.is_integer = a.is_integer && b.is_integer;
  result.is_natural = a.is_natural && b.is_natural;
  return result;
}

Form combine(const Form& a, std::string_view op, const Form& b) {
  if (is_among(op, assignments)) return varying();
  if (op == "+" || op == "-") return sum(a, b, op == "+" ? 1 : -1);
  if (op == "*") return product(a, b);
  if (op == "/" || op == "%") return divided(a, b, op == "%");
  if (is_among(op, "<< >>") && b.constant && b.constant < 31) {
    const Form power = constant(1L << *b.constant);
    return op == "<<" ? product(a, power) : divided(a, power, false);
  }
  if (op == "&" && b.constant == simd_width - 1 && !a.is_uniform())
    return divided(a, constant(simd_width), true);
  return both(a, b);
}

// An operand, with its prefixes and suffixes.
Form operand(const Tree& tree, const Tokens& tokens, int first, int last) {
  const Variable* variable = tree.variable_at(tokens, first);
  if (last == first + 1 && variable != nullptr) return variable->form;
  if (last == first + 1 && tokens[first].kind == Token::Kind::number)
    return literal(tokens[first].text);
  if (tokens.is(first, "(") && tokens.after(first) == last)
    return form_of(tree, tokens, first + 1, last - 1);
  if (tokens.is(first, "(") && is_integer_type(tokens, first + 1, tokens[first].partner))
    return as_integer(operand(tree, tokens, tokens.after(first), last));
  const int open = last > first ? tokens[last - 1].partner : -1;
  if (tokens.is(open, "(") && open > first) {
    const bool is_cast = tokens.is(first, "static_cast")
                             ? is_integer_type(tokens, first + 2, open - 1)
                             : is_integer_type(tokens, first, open);
    if (is_cast) return as_integer(form_of(tree, tokens, open + 1, last - 1));
  }
  const bool reads_input =
      variable != nullptr && variable->is_input && open == first + 1 && tokens.is(open, "[");
  Form result;
  for (int i = first; i < last; i = after(tree, tokens, i)) {
    const bool is_method = tokens.is(i - 1, ". ->") && tokens.is(i + 1, "( <");
    if (tokens.is(i, "++ --") || is_method || has_effects(tree, tokens[i].text)) return varying();
    if (const Variable* named = tree.variable_at(tokens, i)) result = both(result, named->form);
    if (tokens.is(i, "( [ {"))
      result = both(result, form_of(tree, tokens, i + 1, tokens[i].partner));
    for (int at = i; tokens.is(i, "<") && at < after(tree, tokens, i); ++at) {
      if (const Variable* inner = tree.variable_at(tokens, at)) result = both(result, inner->form);
    }
    const bool is_global =
        tree.definitions.all.contains(tokens[i].text) && !tokens.is(i + 1, "( ::");
    result.loads |= is_global || (tokens.is(i, "[ * -> __ldg") && !reads_input);
  }
  result.is_integer = reads_input && variable->element && is_integer(*variable->element);
  return result;
}

// The use of the expression from `first` up to `last`, which names a part of a variable.
Use use_of_part(const Tree& tree, const Tokens& tokens, int first, int last, bool binds) {
  if (tokens.is(last, "++ --") || tokens.is(first - 1, "++ --")) return Use::write;
  if (tokens.is(first - 1, "&") && !ends_operand(tree, tokens, first - 2)) return Use::escape;
  if (tokens.is(last, assignments)) return Use::write;
  const bool stands_alone = (first == 0 || tokens.is(first - 1, "( { , ? : =")) &&
                            (tokens.is_end(last) || tokens.is(last, ") } , :"));
  if (!stands_alone) return Use::read;
  const int outer = tokens[first].outer;
  if (outer < 0) return binds ? Use::escape : Use::read;
  if (tokens.is(outer, "[")) return Use::read;
  if (tokens.is(outer, "{")) return tree.definitions.types.empty() ? Use::read : Use::escape;
  int name = outer - 1;
  if (tokens.is(name, ">")) {
    while (name > 0 && !(tokens.is(name, "<") && after(tree, tokens, name) == outer)) --name;
    name = tokens.is(name, "<") ? name - 1 : -1;
  }
  if (!tokens.is_name(name)) {
    const int end = tokens.after(outer);
    if (tokens.is(end, ". [")) return Use::escape;
    return use_of_part(tree, tokens, outer, end, binds);
  }
  const Variable* named = tree.variable_at(tokens, name);
  const bool may_bind = tree.definitions.binding.contains(tokens[name].text) ||
                        tokens.is(name, binding_functions) ||
                        tokens.is(name - 1, ". -> template") ||
                        (named != nullptr && named->type != Variable::Type::value);
  return may_bind ? Use::escape : Use::read;
}

}  // namespace

Form as_integer(const Form& form) {
  if (form.is_integer) return form;
  Form result = both(form, {});
  result.is_integer = true;
  return result;
}

Operator loosest_operator(const Tree& tree, const Tokens& tokens, int first, int last) {
  std::size_t loosest = std::size(operators);
  Operator found;
  for (int i = first; i < last;) {
    const int next = after(tree, tokens, i);
    const bool is_shift = tokens.is(i, ">") && tokens.is(i + 1, ">");
    const std::string op = is_shift ? ">>" : tokens[i].text;
    const bool is_prefix =
        is_among(op, "+ - * &") && (i == first || !ends_operand(tree, tokens, i - 1));
    for (std::size_t level = 0; level <= loosest && level < std::size(operators); ++level) {
      if (next != i + 1 || is_prefix || !is_among(op, operators[level])) continue;
      loosest = level;
      found = {i, op, next + is_shift};
    }
    i = next + is_shift;
  }
  return found;
}

Form form_of(const Tree& tree, const Tokens& tokens, int first, int last) {
  const Operator op = loosest_operator(tree, tokens, first, last);
  if (op.position < 0) return operand(tree, tokens, first, last);
  return combine(form_of(tree, tokens, first, op.position), op.text,
                 form_of(tree, tokens, op.end, last));
}

Use use_of(const Tree& tree, const Tokens& tokens, int i, bool binds) {
  const Variable& variable = *tree.variable_at(tokens, i);
  int last = i + 1;
  for (int axis = 0; axis < variable.rank; ++axis, last = tokens.after(last)) {
    if (!tokens.is(last, "[")) return Use::escape;
  }
  if (variable.type == Variable::Type::pointer) {
    const bool is_followed = tokens.is(i - 1, "*") && !tokens.is(last, "++ --");
    if (is_followed || tokens.is(last, "[ ->")) return Use::read;
  }
  // A member may be an array, which turns into a pointer.
  const bool may_be_own =
      variable.type == Variable::Type::own ||
      (variable.type == Variable::Type::deduced && !tree.definitions.types.empty());
  if (may_be_own && tokens.is(last, ".")) return Use::escape;
  while (tokens.is(last, "[ .")) {
    if (tokens.is(last, ".") &&
        (tokens.is(last + 2, "(") || tokens.is(last + 1, "template elements")))
      return Use::escape;
    last = tokens.is(last, ".") ? last + 2 : tokens.after(last);
  }
  return use_of_part(tree, tokens, i, last, binds);
}

bool is_pointer_sum(const Tree& tree, const Tokens& value) {
  const Variable* first = tree.variable_at(value, 1);
  if (first == nullptr || (first->type != Variable::Type::pointer && first->rank == 0))
    return false;
  for (int i = 2; i < value.size(); i = value.after(i)) {
    if (value.is(i, "? == != < > <= >= && ||")) return false;
  }
  return value.size() == 2 || value.is(2, "+ -");
}

const Variable* updated_by(const Tree& tree, const Tokens& tokens) {
  const bool counts = tokens.size() == 2 && (tokens.is(0, "++ --") || tokens.is(1, "++ --"));
  if (!counts && !tokens.is(1, assignments)) return nullptr;
  const Variable* variable = tree.variable_at(tokens, tokens.is_name(0) ? 0 : 1);
  return variable != nullptr && variable->storage != Variable::Storage::shared ? variable : nullptr;
}

}  // namespace treadle::jit::lanes
