#include "jit/lanes/analysis.h"

#include <algorithm>

#include "jit/lanes/forms.h"

namespace treadle::jit::lanes {
namespace {

using Kind = Statement::Kind;
using Storage = Variable::Storage;
using Type = Variable::Type;

constexpr long largest_short_bound = 64;
constexpr std::string_view arithmetic = "+ - * / % & | ^ << >";

void mark_uses(Tree& tree, const Tokens& tokens, bool binds, bool is_statement) {
  const bool is_update = is_statement && updated_by(tree, tokens) != nullptr;
  for (int i = 0; i < tokens.size(); ++i) {
    Variable* variable = tree.variable_at(tokens, i);
    if (variable == nullptr || variable->storage == Storage::shared) continue;
    const Use use = use_of(tree, tokens, i, binds);
    const bool is_operand = tokens.is(i - 1, arithmetic) || tokens.is(i + 1, arithmetic);
    variable->is_only_operand &= use == Use::read && is_operand && !tokens.is(i - 1, "sizeof");
    if (use == Use::read) continue;
    demand(!variable->is_position);
    variable->is_reassigned |= !tokens.is(i + 1, "+= -= ++ --") && !tokens.is(i - 1, "++ --");
    ++variable->writes;
    variable->escapes |= use == Use::escape;
    if (!is_update || i > 1 || use == Use::escape) variable->storage = Storage::each;
  }
}

void mark_uses(Tree& tree, const Block& block) {
  for (const Statement& statement : block) {
    const Variable* declared = statement.kind == Kind::declaration ? statement.variable : nullptr;
    const bool binds = declared != nullptr && declared->type == Type::own && !declared->is_alias &&
                       !statement.expression.is(0, "=");
    if (declared != nullptr) {
      mark_uses(tree, declared->before, false, false);
      mark_uses(tree, declared->after, false, false);
    }
    mark_uses(tree, statement.expression, binds, statement.kind == Kind::expression);
    for (const Tokens& argument : statement.arguments) mark_uses(tree, argument, false, false);
    for (const Block* part : {&statement.test, &statement.body, &statement.otherwise})
      mark_uses(tree, *part);
  }
}

// Everything starts as uniform, and each pass only takes that back.
class Pass {
 public:
  explicit Pass(Tree& tree) : tree_(tree) {}

  // True if anything changed.
  bool run() {
    visit(tree_.body);
    return has_changed_;
  }

 private:
  Form form(const Tokens& tokens, int first = 0) const {
    return form_of(tree_, tokens, first, tokens.size());
  }

  void need(Variable& variable, Storage storage) {
    if (variable.storage == Storage::shared || variable.storage >= storage) return;
    variable.storage = storage;
    has_changed_ = true;
  }

  void diverge(Statement& statement) {
    has_changed_ |= !statement.is_divergent;
    statement.is_divergent = true;
  }

  bool diverges_from(std::size_t depth) const {
    return std::any_of(around_.begin() + static_cast<std::ptrdiff_t>(depth), around_.end(),
                       [](const Statement* outer) { return outer->is_divergent; });
  }

  void declare(Statement& statement) {
    Variable& variable = *statement.variable;
    variable.depth = around_.size();
    if (variable.is_alias) return;
    if (variable.origin != nullptr) {
      variable.is_input = variable.origin->is_input;
      variable.element = variable.origin->element;
    }
    variable.is_input &= !variable.is_reassigned;
    Form start = statement.form = form(statement.expression, statement.expression.is(0, "="));
    if (variable.type == Type::integer) start = as_integer(start);
    if (variable.type == Type::value || variable.type == Type::own)
      start = start.is_uniform() ? Form() : varying();
    if (variable.given) start = *variable.given;
    if (variable.rank > 0 || variable.type == Type::own) need(variable, Storage::each);
    if (!start.is_uniform())
      need(variable, start.step && !start.loads ? Storage::formula : Storage::each);
    start.loads = false;
    variable.form = variable.start = start;
    if (variable.writes > 0) variable.form = {start.step, {}, start.counters, start.is_integer};
    if (variable.storage == Storage::each) variable.form = varying();
    if (variable.storage != Storage::shared) return;
    demand(statement.form.is_uniform() || !variable.is_memory);
    // The name of an array in memory is only an address. A formula would copy any other array.
    if (variable.is_memory || variable.rank > 0 || !start.is_uniform())
      variable.form = {.loads = variable.is_memory != (variable.rank > 0)};
  }

  // With `is_step`, it is the last part of a `for`, which all lanes that stay in the loop run.
  void update(const Tokens& tokens, bool is_step) {
    if (updated_by(tree_, tokens) == nullptr) return;
    Variable& variable = *tree_.variable_at(tokens, tokens.is_name(0) ? 0 : 1);
    const bool is_own_step = is_step && variable.is_counter && variable.depth + 1 == around_.size();
    const bool adds = tokens.size() == 2 || tokens.is(1, "+= -=");
    const bool is_alike =
        form(tokens, 2).is_uniform() && (is_own_step || !diverges_from(variable.depth));
    if (!is_alike || (variable.storage == Storage::formula && !adds)) need(variable, Storage::each);
  }

  // Finds loops such as `for (int i = 0; i < 4; ++i)`.
  void count_turns(Statement& loop) {
    loop.turns = 0;
    if (loop.variable == nullptr || loop.otherwise.size() != 1) return;
    Variable& counter = *loop.variable;
    const Tokens& step = loop.otherwise[0].expression;
    const Tokens& test = loop.expression;
    if (updated_by(tree_, step) != &counter) return;
    long stride = step.is(0, "++") || step.is(1, "++");
    if (step.is(1, "+=")) stride = form(step, 2).constant.value_or(0);
    // Each lane has a run of memory to itself, which is best counted as the source does.
    if (stride == 1 && counter.storage == Storage::formula) need(counter, Storage::each);
    if (tree_.variable_at(test, 0) != &counter || !test.is(1, "< <=")) return;
    const std::optional<long> start = counter.start.constant;
    const std::optional<long> bound = form(test, 2).constant;
    if (counter.writes != 1 || stride == 0 || !start || !bound || *bound > largest_short_bound)
      return;
    const long turns = (*bound + test.is(1, "<=") - *start + stride - 1) / stride;
    if (turns > most_short_turns) return;
    loop.turns = std::max(turns, 1L);
    counter.form.counters[counter.name] = 1;
  }

  void jump(const Statement& statement) {
    for (std::size_t i = 0; i < around_.size(); ++i) {
      const bool is_target = statement.number != 0 && around_[i]->number == statement.number;
      if (is_target && diverges_from(i + 1)) diverge(*around_[i]);
    }
  }

  void enter(Statement& statement) {
    around_.push_back(&statement);
    if (statement.kind == Kind::loop) count_turns(statement);
    visit(statement.test);
    statement.form = statement.is_constexpr ? Form() : form(statement.expression);
    if (!statement.form.is_uniform()) diverge(statement);
    visit(statement.body);
    visit(statement.otherwise, statement.kind == Kind::loop);
    around_.pop_back();
  }

  void visit(Block& block, bool is_step = false) {
    for (Statement& statement : block) {
      switch (statement.kind) {
        case Kind::declaration: declare(statement); break;
        case Kind::expression: update(statement.expression, is_step); break;
        case Kind::meeting:
          demand(statement.variable->writes == 0);
          if (statement.variable->storage == Storage::each) statement.variable->form = varying();
          break;
        case Kind::barrier: demand(!diverges_from(0)); break;
        case Kind::block: visit(statement.body); break;
        case Kind::branch:
        case Kind::loop:
        case Kind::call: enter(statement); break;
        case Kind::leave:
        case Kind::next_turn: jump(statement); break;
      }
    }
  }

  Tree& tree_;
  std::vector<Statement*> around_;
  bool has_changed_ = false;
};

}  // namespace

void analyze(Tree& tree) {
  mark_uses(tree, tree.body);
  while (Pass(tree).run()) {
  }
}

}  // namespace treadle::jit::lanes
