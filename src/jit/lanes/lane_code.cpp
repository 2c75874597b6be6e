#include "jit/lanes/lane_code.h"

#include <algorithm>
#include <utility>

#include "jit/lanes/forms.h"

namespace treadle::jit::lanes {
namespace {

using Kind = Statement::Kind;
using Storage = Variable::Storage;

constexpr long most_unrolled_turns = 32;

// The copies of its innermost statement, once its short loops are unrolled.
long unrolled_turns(const Statement& statement) {
  long inner = 1;
  for (const Block* part : {&statement.body, &statement.otherwise}) {
    for (const Statement& each : *part) inner = std::max(inner, unrolled_turns(each));
  }
  return std::min(inner * std::max(statement.turns, 1L), most_unrolled_turns + 1);
}

bool is_short_integer(const Tokens& type) {
  const int word = type.is(0, "const");
  return type.size() == word + 1 &&
         type.is(word, "char uchar short ushort int8_t uint8_t int16_t uint16_t");
}

}  // namespace

bool is_short(const Statement& loop) {
  return loop.turns > 0 && unrolled_turns(loop) <= most_unrolled_turns;
}

std::string of_lane(const char* capture, const std::string& body) {
  return std::string("[") + capture + "](uint treadle_lane) TREADLE_ALWAYS { " + body + " }";
}

std::string LaneCode::text(const Tokens& tokens) const {
  return text(tokens, 0, tokens.size(), lane_name);
}

std::string LaneCode::text(const Tokens& tokens, int first, int last,
                           const std::string& lane) const {
  std::string result;
  for (int i = first; i < last;) {
    result += tokens[i].space;
    const Variable* variable = tree_.variable_at(tokens, i);
    if (tokens.is(i, "[")) {
      const std::optional<std::string> index = ramp(tokens, i, lane);
      result +=
          "[" + (index ? *index + ".index()" : text(tokens, i + 1, tokens[i].partner, lane)) + "]";
      i = tokens.after(i);
    } else if (const auto load = i + 1 < last ? word_load(tokens, i, lane) : std::nullopt) {
      result += *load;
      i = tokens.after(i + 1);
    } else if (variable == nullptr) {
      result += tokens[i++].text;
    } else if (variable->is_located) {
      result += "(*" + tokens[i++].text + ")";
    } else if (variable->storage == Storage::formula) {
      result += formula(*variable, lane);
      ++i;
    } else if (!spread_.contains(variable)) {
      result += tokens[i++].text;
    } else {
      int end = i + 1;
      for (int axis = 0; axis < variable->rank && !variable->escapes; ++axis)
        end = tokens.after(end);
      result += variable->name + text(tokens, i + 1, end, lane) + "[" + lane + "]";
      i = end;
    }
  }
  return result;
}

std::string LaneCode::formula(const Variable& variable, const std::string& lane) {
  if (variable.name == lane_name) return lane;
  const std::string start = variable.name + "(" + lane + ")";
  return variable.writes == 0 ? start : variable.name + "_offset(" + start + ")";
}

std::optional<std::string> LaneCode::ramp(const Tokens& tokens, int open,
                                          const std::string& lane) const {
  if (!uses_ramps_) return std::nullopt;
  const int close = tokens[open].partner;
  const Form form = form_of(tree_, tokens, open + 1, close);
  if (!form.step || form.is_uniform()) return std::nullopt;
  std::string turn = "0";
  for (const auto& [counter, factor] : form.counters)
    turn += " + " + counter + " * long(" + std::to_string(factor) + ")";
  return "treadle_lanes::Ramp<" + std::to_string(*form.step) + ">(" +
         text(tokens, open + 1, close, "0U") + ", " + turn + ", " + lane + ")";
}

std::optional<std::string> LaneCode::word_load(const Tokens& tokens, int i,
                                               const std::string& lane) const {
  const Variable* variable = tree_.variable_at(tokens, i);
  const bool may_bind = tokens.is(i - 1, "&") || !tree_.definitions.binding.empty();
  if (variable == nullptr || !variable->is_input || !tokens.is(i + 1, "[") || may_bind)
    return std::nullopt;
  const std::optional<std::string> index = ramp(tokens, i + 1, lane);
  if (!index) return std::nullopt;
  return *index + ".load(" + text(tokens, i, i + 1, lane) + ")";
}

std::string LaneCode::declaration(const Statement& statement, const std::string& name) const {
  const Variable& variable = *statement.variable;
  const Tokens& value = statement.expression;
  const std::string type = text(variable.before);
  // The compiler would compute in the short type, and then pay to widen each result.
  if (is_short_integer(variable.before) && variable.is_only_operand && value.is(0, "=") &&
      variable.rank == 0 && variable.storage == Storage::each && !value.is(1, "{")) {
    return "int " + name + " = static_cast<" + type + ">(" +
           text(value, 1, value.size(), lane_name) + ");";
  }
  // A compiler that sees how far a lane counts fears that the count may wrap.
  if (variable.is_counter && variable.type == Variable::Type::integer && value.is(0, "=") &&
      variable.storage == Storage::each && variable.start.step.value_or(0) != 0) {
    return type + " " + name + " = treadle_lanes::hidden(" +
           text(value, 1, value.size(), lane_name) + ");";
  }
  const std::string rest = text(variable.after) + " " + text(value) + ";";
  if (!variable.is_located) return type + " " + name + rest;
  // The compiler would ask for the thread's storage again at every use.
  return type + " " + name + "_memory" + rest + " auto* " + name + " = treadle_lanes::hidden(&" +
         name + "_memory);";
}

std::string LaneCode::initial_value(const Statement& statement, const char* capture) const {
  return of_lane(capture, declaration(statement, "treadle_value") + " return treadle_value;");
}

std::string LaneCode::effect(const Tokens& tokens) const {
  const Variable* updated = updated_by(tree_, tokens);
  if (updated == nullptr || updated->storage != Storage::formula) return text(tokens);
  const std::string offset = updated->name + "_offset";
  return tokens.is_name(0) ? offset + text(tokens, 1, tokens.size(), lane_name)
                           : tokens[0].text + offset;
}

std::string LaneCode::block(const Block& statements) {
  std::string result = "{\n";
  for (const Statement& each : statements) result += code(each) + "\n";
  return result + "}";
}

std::string LaneCode::code(const Statement& statement) {
  const Variable* variable = statement.variable;
  switch (statement.kind) {
    case Kind::declaration:
      if (variable->storage != Storage::formula) return declaration(statement, variable->name);
      return "const auto " + variable->name + " = " + initial_value(statement, "=") + ";" +
             (variable->writes > 0 ? " treadle_lanes::Offset " + variable->name + "_offset;" : "");
    case Kind::expression: return effect(statement.expression) + ";";
    case Kind::branch:
      return if_head(statement) + block(statement.body) +
             (statement.otherwise.empty() ? "" : " else " + block(statement.otherwise));
    case Kind::loop: {
      // In a long loop of its own, a lane's neighbours in memory are its other turns.
      const bool used_ramps = std::exchange(uses_ramps_, uses_ramps_ && is_short(statement));
      std::string result = own_loop(statement);
      uses_ramps_ = used_ramps;
      return result;
    }
    case Kind::leave: return "break;";
    case Kind::next_turn: return "continue;";
    default: return block(statement.body);
  }
}

std::string LaneCode::if_head(const Statement& branch) const {
  return (branch.is_constexpr ? "if constexpr (" : "if (") + text(branch.expression) + ") ";
}

std::string LaneCode::own_loop(const Statement& loop) {
  const std::string test = text(loop.expression);
  if (loop.tests_last) return "do " + block(loop.body) + " while (" + test + ");";
  return for_head(loop) + block(loop.body);
}

std::string LaneCode::for_head(const Statement& loop) const {
  std::string steps;
  for (const Statement& step : loop.otherwise)
    steps += (steps.empty() ? "" : ", ") + effect(step.expression);
  return (is_short(loop) ? "TREADLE_UNROLL for (; " : "for (; ") + text(loop.expression) + "; " +
         steps + ") ";
}

}  // namespace treadle::jit::lanes
