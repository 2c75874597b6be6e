#include "jit/lanes/loops.h"

#include <algorithm>
#include <utility>

#include "jit/lanes/analysis.h"
#include "jit/lanes/forms.h"
#include "jit/lanes/lane_code.h"
#include "jit/lanes/macros.h"
#include "jit/lanes/packs.h"
#include "jit/lanes/parser.h"
#include "jit/scopes.h"

namespace treadle::jit {
namespace lanes {
namespace {

using Kind = Statement::Kind;
using Storage = Variable::Storage;

// Whether `test` holds for the statement or one within it.
template <class Test>
bool contains(const Statement& statement, const Test& test) {
  const auto in = [&](const Block& block) {
    return std::ranges::any_of(block,
                               [&](const Statement& inner) { return contains(inner, test); });
  };
  return test(statement) || in(statement.test) || in(statement.body) || in(statement.otherwise);
}

bool jumps_out(const Statement& statement) {
  return contains(statement, [&](const Statement& jump) {
    if (jump.kind != Kind::leave && jump.kind != Kind::next_turn) return false;
    return !contains(statement, [&](const Statement& target) {
      return (target.kind == Kind::loop || target.kind == Kind::call) &&
             target.number == jump.number;
    });
  });
}

// Whether it has a loop whose turns the lanes should take side by side.
bool has_shared_loop(const Statement& statement) {
  if (statement.kind == Kind::loop && !is_short(statement)) {
    const bool strides =
        statement.variable != nullptr && statement.variable->storage == Storage::formula;
    return strides || statement.form.is_uniform();
  }
  return (statement.kind != Kind::branch || statement.form.is_uniform()) &&
         (std::ranges::any_of(statement.body, has_shared_loop) ||
          std::ranges::any_of(statement.otherwise, has_shared_loop));
}

// Writes statements as the group runs them. At each of them some lane is active.
class Writer {
 public:
  Writer(const Tree& tree, bool has_short_arrays) : tree_(tree), lane_(tree, has_short_arrays) {}

  std::string write() {
    out_ =
        "namespace treadle_lanes = ::treadle::jit::lanes;\n"
        "constexpr uint treadle_lane = 0;\n"
        "uint treadle_active = treadle_lanes::present(treadle_here);\n";
    if (tree_.has_barriers) out_ += "bool treadle_keeps_abreast = false;\n";
    for_group(tree_.body);
    return out_;
  }

 private:
  // Such as `if (lane == 0)`.
  bool picks_one_lane(const Statement& branch) const {
    const Tokens& test = branch.expression;
    return branch.kind == Kind::branch && test.size() == 3 && test.is(1, "==") &&
           form_of(tree_, test, 0, 1).step > 0 && form_of(tree_, test, 2, 3).is_uniform();
  }

  // Whether each lane can run all of it alone, and that is the faster way.
  bool suits_one_lane(const Statement& statement) const {
    const bool needs_group = contains(statement, [&](const Statement& inner) {
      if (inner.kind == Kind::meeting || inner.kind == Kind::barrier || inner.kind == Kind::call)
        return true;
      const Variable* updated =
          inner.kind == Kind::expression ? updated_by(tree_, inner.expression) : nullptr;
      if (updated == nullptr || updated->storage == Storage::each) return false;
      return !contains(statement, [&](const Statement& other) {
        return other.kind == Kind::declaration && other.variable == updated;
      });
    });
    const bool is_uniform_branch = statement.kind == Kind::branch && statement.form.is_uniform();
    return !needs_group && !is_uniform_branch && !picks_one_lane(statement) &&
           !jumps_out(statement) && !has_shared_loop(statement);
  }

  // Ends the loop over lanes that has been gathering statements, and goes on with `code`.
  void put(const std::string& code) {
    const std::string each = "(treadle_active, " + of_lane("&", "\n" + pending_) + ");\n";
    if (const auto packs = write_packs(tree_, lane_, pending_statements_)) {
      out_ += "if (treadle_active == treadle_lanes::everyone) {\n" + *packs +
              "} else treadle_lanes::for_active" + each;
    } else if (!pending_.empty()) {
      out_ += "treadle_lanes::run" + each;
    }
    pending_.clear();
    pending_statements_.clear();
    out_ += code + "\n";
  }

  // Whether lanes reach memory at unrelated places, or only some of them do.
  bool is_irregular(const Statement& statement) const {
    const bool has_choice = contains(statement, [](const Statement& inner) {
      const Tokens& tokens = inner.expression;
      for (int i = 0; i < tokens.size(); ++i) {
        if (tokens.is(i, "?")) return true;
      }
      return inner.is_divergent;
    });
    return contains(statement, [&](const Statement& inner) {
      const Tokens& tokens = inner.expression;
      for (int i = 0; i < tokens.size(); ++i) {
        const Variable* base = tree_.variable_at(tokens, i);
        if (base == nullptr || !tokens.is(i + 1, "[")) continue;
        const bool is_scattered = !form_of(tree_, tokens, i + 2, tokens[i + 1].partner).step;
        const bool is_own = base->rank > 0 && base->storage == Storage::each;
        if (is_scattered || (!is_own && (has_choice || !base->form.step))) return true;
      }
      return false;
    });
  }

  // What may not vectorise shares no loop with what will.
  void gather(const Statement& statement, const std::string& code) {
    const bool is_odd = is_irregular(statement);
    if (is_odd != std::exchange(is_pending_irregular_, is_odd)) put("");
    pending_ += code + "\n";
    pending_statements_.push_back(&statement);
  }

  void for_group(const Block& block) {
    std::size_t guards = 0;
    for (const Statement& statement : block) {
      for_group(statement);
      if (&statement == &block.back() || !jumps_out(statement)) continue;
      put("if (treadle_active != 0) {");
      ++guards;
    }
    put(std::string(guards, '}'));
  }

  void braced(const std::string& head, const Block& block) {
    put(head + "{");
    for_group(block);
    put("}");
  }

  void for_group(const Statement& statement) {
    if (statement.kind == Kind::declaration) return declare(statement);
    if (statement.kind != Kind::loop && suits_one_lane(statement)) {
      return gather(statement, lane_.code(statement));
    }
    const std::string number = std::to_string(statement.number);
    switch (statement.kind) {
      case Kind::meeting: return meet(statement);
      case Kind::barrier:
        return put("treadle_lanes::barrier(" + number + ", " + std::to_string(++barriers_) +
                   "); treadle_keeps_abreast = true;");
      case Kind::block: return braced("", statement.body);
      case Kind::branch: return branch(statement);
      case Kind::loop: return loop(statement);
      case Kind::call:
        put("uint treadle_left_" + number + " = 0;");
        braced("", statement.body);
        return put("treadle_active |= treadle_left_" + number + ";");
      case Kind::leave:
        if (statement.number != 0) put("treadle_left_" + number + " |= treadle_active;");
        return put("treadle_active = 0;");
      case Kind::next_turn:
        return put("treadle_ahead_" + number + " |= treadle_active; treadle_active = 0;");
      default: return put(lane_.code(statement));
    }
  }

  // What reads no memory is declared ahead of the pending loop, and so does not end it.
  void declare(const Statement& statement) {
    const Variable& variable = *statement.variable;
    const std::string& name = variable.name;
    if (variable.storage != Storage::each) {
      if (statement.form.loads) put("");
      out_ += lane_.code(statement) + "\n";
      return;
    }
    const bool has_value = statement.expression.size() > 0;
    if (variable.rank == 0 && has_value) {
      out_ += "const auto " + name + "_start = " + lane_.initial_value(statement, "&") + ";\n";
      out_ += "treadle_lanes::Kept<decltype(" + name + "_start(0))> " + name + "[32];\n";
      gather(statement, name + "[treadle_lane] = " + name + "_start(treadle_lane);");
    } else {
      const std::string lengths = lane_.text(variable.after);
      out_ += "treadle_lanes::Kept<" + lane_.text(variable.before) + "> " + name +
              (variable.escapes ? "[32]" + lengths : lengths + "[32]") + ";\n";
      const std::string copy =
          variable.escapes
              ? "__builtin_memcpy(" + name + "[treadle_lane], treadle_value, sizeof treadle_value);"
              : "treadle_lanes::scatter(" + name + ", treadle_lane, treadle_value);";
      if (has_value)
        gather(statement, "{ " + lane_.declaration(statement, "treadle_value") + copy + " }");
    }
    lane_.spread(variable);
  }

  void meet(const Statement& meeting) {
    std::string call = "treadle_lanes::" + meeting.callee + "(treadle_active";
    for (const Tokens& argument : meeting.arguments) {
      const bool is_uniform = form_of(tree_, argument, 0, argument.size()).is_uniform();
      call += is_uniform ? ", treadle_lanes::same(" + lane_.text(argument) + ")"
                         : ", " + of_lane("&", "return " + lane_.text(argument) + ";");
    }
    put("const auto " + meeting.variable->name + " = " + call + ");");
    if (meeting.variable->storage == Storage::each) lane_.spread(*meeting.variable);
    if (tree_.has_barriers) put("if (treadle_keeps_abreast) treadle_lanes::yield();");
  }

  std::string lanes_where(const Statement& statement) const {
    const Tokens& test = statement.expression;
    const std::string arguments =
        "(treadle_active, " + of_lane("&", "return bool(" + lane_.text(test) + ");");
    const Variable* count = tree_.variable_at(test, 0);
    const bool is_bounded = count != nullptr && count->form.step > 0 && test.is(1, "< <=") &&
                            loosest_operator(tree_, test, 0, test.size()).position == 1 &&
                            form_of(tree_, test, 2, test.size()).is_uniform();
    if (!is_bounded) return "treadle_lanes::where" + arguments + ")";
    return "treadle_lanes::where_below" + arguments + ", " + lane_.text(test, 0, 1, "0U") + ", " +
           lane_.text(test, 0, 1, "31U") + ")";
  }

  void branch(const Statement& branch) {
    if (branch.form.is_uniform()) {
      braced(lane_.if_head(branch), branch.body);
      if (!branch.otherwise.empty()) braced("else ", branch.otherwise);
      return;
    }
    put("{ const uint treadle_taken = " + lanes_where(branch) + ";");
    put("const uint treadle_others = treadle_active & ~treadle_taken;");
    braced("treadle_active = treadle_taken; if (treadle_active != 0) ", branch.body);
    put("const uint treadle_done = treadle_active;");
    braced("treadle_active = treadle_others; if (treadle_active != 0) ", branch.otherwise);
    put("treadle_active |= treadle_done; }");
  }

  void loop_test(const Statement& loop, const std::string& left) {
    for_group(loop.test);
    if (loop.form.is_uniform()) return put("if (!(" + lane_.text(loop.expression) + ")) break;");
    put("const uint treadle_staying = " + lanes_where(loop) + ";");
    put(left + " |= treadle_active & ~treadle_staying;");
    put("treadle_active = treadle_staying; if (treadle_active == 0) break;");
  }

  void loop(const Statement& loop) {
    const std::string left = "treadle_left_" + std::to_string(loop.number);
    const std::string ahead = "treadle_ahead_" + std::to_string(loop.number);
    put("uint " + left + " = 0;\nfor (;;) {");
    if (!loop.tests_last) loop_test(loop, left);
    braced("uint " + ahead + " = 0; ", loop.body);
    put("treadle_active |= " + ahead + "; if (treadle_active == 0) break;");
    for_group(loop.otherwise);
    if (loop.tests_last) loop_test(loop, left);
    put("}\ntreadle_active |= " + left + ";");
  }

  const Tree& tree_;
  LaneCode lane_;
  std::string out_;
  std::string pending_;
  std::vector<const Statement*> pending_statements_;
  bool is_pending_irregular_ = false;
  int barriers_ = 0;
};

bool is_balanced(const Tokens& tokens) {
  for (int i = 0; i < tokens.size(); ++i) {
    if (tokens.is(i, "( ) [ ] { }") && tokens[i].partner < 0) return false;
  }
  return true;
}

}  // namespace
}  // namespace lanes

std::optional<LaneLoops> write_lane_loops(const Source& source) {
  const std::optional<KernelText> text = expand_macros({source.header, source.body});
  if (!text) return std::nullopt;
  const Tokens tokens(text->header);
  const Tokens body(text->body);
  const Names waiting = find_waits(tokens, body, source.language).waiting;
  if (waiting.empty() || !lanes::is_balanced(tokens) || !lanes::is_balanced(body))
    return std::nullopt;
  try {
    const lanes::Header header = lanes::read_header(tokens, waiting, source.language);
    lanes::Tree tree;
    lanes::parse(source, header, body, waiting, tree);
    lanes::analyze(tree);
    return LaneLoops{header.rest, lanes::Writer(tree, source.has_short_arrays).write(),
                     tree.has_barriers};
  } catch (const lanes::Unproven&) {
    return std::nullopt;
  }
}

}  // namespace treadle::jit
