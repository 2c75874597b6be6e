// Resolves each name in the code when the module is loaded.

#include <algorithm>
#include <limits>
#include <set>

#include "matching.h"
#include "script/prelude.h"
#include "script/program.h"

namespace treadle::torch::script {
namespace {

using Is = Node::Is;

// What is known of a call's arguments before it runs.
struct Site {
  explicit Site(const std::vector<Node>& arguments) {
    for (const Node& argument : arguments) {
      const Node& given = argument.is == Is::keyword ? argument.children[0] : argument;
      std::optional<Value> literal;
      if (given.is == Is::constant) literal = given.value;
      if (given.is == Is::list) literal = Value::list({});
      if (argument.is == Is::keyword) {
        keywords.emplace(argument.name, literal);
      } else {
        positional.push_back(literal);
      }
    }
  }

  // `takes(parameter, literal)` judges a known value, and `is_needed(parameter)` a missing one.
  bool may_bind(const auto& parameters, auto is_keyword, auto is_needed, auto takes) const {
    std::size_t position = 0;
    std::size_t used = 0;
    for (const auto& parameter : parameters) {
      const std::optional<Value>* given = nullptr;
      if (position < positional.size() && !is_keyword(parameter)) {
        given = &positional[position++];
      } else if (const auto found = keywords.find(parameter.name); found != keywords.end()) {
        given = &found->second;
      }
      if (given == nullptr ? is_needed(parameter) : *given && !takes(parameter, **given))
        return false;
      used += given != nullptr ? 1 : 0;
    }
    return used == positional.size() + keywords.size();
  }
  bool may_call(const Operator& op) const {
    return may_bind(
        op.parameters, [](auto& p) { return p.is_keyword; },
        [](auto& p) { return p.fallback == nullptr; }, fits);
  }
  bool may_call(const Function& function) const {
    return may_bind(
        function.parameters, [](auto&) { return false; }, [](auto& p) { return !p.fallback; },
        [](auto& p, const Value& literal) { return conforms(literal, p.type); });
  }
  bool may_call(const Builtin& builtin) const {
    for (std::size_t i = 0; i < positional.size(); ++i) {
      if (positional[i] && !builtin.takes(i, *positional[i])) return false;
    }
    return keywords.empty() && builtin.takes_count(positional.size());
  }

  std::string described() const {
    const auto shown = [](const std::optional<Value>& literal) -> std::string {
      return !literal                                   ? "_"
             : is_tensor(*literal) || is_list(*literal) ? literal->type_name()
                                                        : to_string(*literal);
    };
    std::string text;
    for (const auto& literal : positional) text += ", " + shown(literal);
    for (const auto& [name, literal] : keywords) text += ", " + name + "=" + shown(literal);
    return "(" + text.erase(0, 2) + ")";
  }

  std::vector<std::optional<Value>> positional;
  std::multimap<std::string, std::optional<Value>> keywords;
};

Node constant(Value value, int line) {
  Node node;
  node.line = line;
  node.value = std::move(value);
  return node;
}

class Linker {
 public:
  Linker(Contents& contents, std::deque<Operation>& operations)
      : contents_(contents), definitions_(contents.definitions), operations_(operations) {
    for (auto& [name, function] : definitions_.functions) {
      const std::size_t dot = name.rfind('.');
      if (definitions_.classes.contains(name.substr(0, dot)))
        methods_[name.substr(dot + 1)].push_back(&function);
    }
    for (const auto& [module, source] :
         preludes_for(contents.version, contents.is_from_pytorch_2)) {
      parse(source, module, definitions_);
      preludes_.push_back(module);
    }
  }

  void link_from(const std::string& entry) {
    waiting_.push_back(find_function(entry));
    while (!waiting_.empty()) {
      Function& function = *waiting_.back();
      waiting_.pop_back();
      if (!function.slots) link(function);
    }
  }

 private:
  Function* find_function(const std::string& name) {
    const auto found = definitions_.functions.find(name);
    return found == definitions_.functions.end() ? nullptr : &found->second;
  }

  std::string refusal(const std::string& what, const Node& node) const {
    return what + " is not supported, in " + function_->name + " at line " +
           std::to_string(node.line);
  }
  [[noreturn]] void refuse(const std::string& what, const Node& node) const {
    fail("{}", refusal(what, node));
  }

  void link(Function& function) {
    function_ = &function;
    slots_.clear();
    aliases_.clear();
    for (Function::Parameter& parameter : function.parameters) {
      if (parameter.fallback) link(*parameter.fallback);
    }
    for (const Function::Parameter& parameter : function.parameters) {
      if (!slots_.emplace(parameter.name, slots_.size()).second)
        refuse("a second parameter " + parameter.name, parameter.type);
    }
    link(function.body);
    function.slots = static_cast<int>(slots_.size());
  }

  void link_children(Node& node, std::size_t first = 0) {
    for (std::size_t i = first; i < node.children.size(); ++i) link(node.children[i]);
  }

  void link(Node& node) {
    switch (node.is) {
      case Is::name:
      case Is::attribute: return link_name(node);
      case Is::call: return link_call(node);
      case Is::subscript: return link_operation(node, "__getitem__");
      case Is::assign: return link_assignment(node);
      case Is::for_: return link_loop(node);
      case Is::with:
        link(node.children[0]);
        link_target(node.children[1]);
        want_method("__enter__", node);
        want_method("__exit__", node);
        return link_children(node, 2);
      case Is::if_:
        link(node.children[0]);
        ++branches_;
        link_children(node, 1);
        --branches_;
        return;
      default: return link_children(node);
    }
  }

  // The dotted name, if it does not start with a local variable.
  std::string global_name(const Node& node) const {
    const std::string name = dotted_name(node);
    return slots_.contains(name.substr(0, name.find('.'))) ? "" : name;
  }

  void link_name(Node& node) {
    const std::string name = global_name(node);
    if (!name.empty()) {
      node = constant(global_value(name, node), node.line);
    } else if (node.is == Is::name) {
      node.is = Is::local;
      node.slot = slots_.at(node.name);
    } else {
      link_children(node);
    }
  }

  Value global_value(const std::string& name, const Node& node) const {
    if (name == "inf") return Value(std::numeric_limits<double>::infinity());
    if (name == "nan") return Value(std::numeric_limits<double>::quiet_NaN());
    const std::string owner = name.substr(0, name.rfind('.'));
    if (owner == "CONSTANTS") {
      const std::size_t number = std::strtoull(node.name.c_str() + 1, nullptr, 10);
      if (number < contents_.constants.size()) return contents_.constants[number];
    }
    const auto type = definitions_.classes.find(owner);
    if (type == definitions_.classes.end() || type->second.base != "Enum" ||
        !type->second.constants.contains(node.name))
      refuse("the name " + name, node);
    return enum_member(owner, node.name, type->second.constants.at(node.name).value);
  }

  void link_target(Node& target) {
    if (target.is == Is::name) {
      target.is = Is::local;
      target.slot = slots_.emplace(target.name, slots_.size()).first->second;
    } else if (target.is == Is::tuple) {
      for (Node& part : target.children) link_target(part);
    } else if (target.is == Is::attribute) {
      link_children(target);
    } else {
      refuse("this target of an assignment", target);
    }
  }

  void link_assignment(Node& node) {
    // A function is given a short name before it is called.
    if (Function* function = find_function(global_name(node.children[1]))) {
      aliases_[node.children[0].name] = function;
      node = constant({}, node.line);
      return;
    }
    link(node.children[1]);
    link_target(node.children[0]);
  }

  // A count stands for its range.
  void link_loop(Node& node) {
    Node& sequence = node.children[1];
    if (sequence.is == Is::call && sequence.children.size() == 2 &&
        dotted_name(sequence.children[0]) == "range")
      sequence = Node(std::move(sequence.children[1]));
    link(sequence);
    link_target(node.children[0]);
    link_children(node, 2);
  }

  // The receiver's class is only known at run time, so every method of the name is linked.
  void want_method(const std::string& name, const Node& node) {
    const auto found = methods_.find(name);
    if (found == methods_.end()) refuse("the method " + name, node);
    waiting_.insert(waiting_.end(), found->second.begin(), found->second.end());
    found->second.clear();
  }

  void link_call(Node& node) {
    Node callee = std::move(node.children[0]);
    node.children.erase(node.children.begin());
    const std::string name = callee.is == Is::name ? callee.name : global_name(callee);
    if (name.empty()) {
      if (callee.is != Is::attribute) refuse("a call of a computed value", node);
      node.children.insert(node.children.begin(), std::move(callee.children[0]));
      if (callee.name == "tolist") return link_operation(node, callee.name);
      want_method(callee.name, node);
      node.is = Is::method_call;
      node.name = callee.name;
      return link_children(node);
    }
    if (Function* function = aliases_.contains(name) ? aliases_[name] : find_function(name)) {
      waiting_.push_back(function);
      node.is = Is::function_call;
      node.function = function;
      return link_children(node);
    }
    if (link_special_form(node, name)) return;
    const std::size_t dot = name.rfind('.');
    const std::string owner = dot == std::string::npos ? "" : name.substr(0, dot);
    const auto type = definitions_.classes.find(name);
    if (type != definitions_.classes.end() && type->second.base == "NamedTuple") {
      node.is = Is::tuple;
      link_children(node);
    } else if (callee.name == "__new__" && definitions_.classes.contains(owner)) {
      node.is = Is::new_instance;
      node.name = owner;
    } else if (std::set<std::string>{"", "aten", "ops.aten", "ops.prim", "torch"}.contains(owner)) {
      link_operation(node, name.substr(dot + 1), name);
    } else {
      link_children(node);
      refuse_op(node, "the op " + name);
    }
  }

  // Those that take a type or a name.
  bool link_special_form(Node& node, const std::string& name) {
    std::vector<Node>& arguments = node.children;
    if (name == "uninitialized") {
      node = constant({}, node.line);
    } else if (arguments.size() < 2) {
      return false;
    } else if (name == "annotate" || name == "unchecked_cast") {
      const std::string type = dotted_name(arguments[0]);
      arguments.erase(arguments.begin());
      if (name == "annotate" && (type == "int" || type == "float" || type == "number")) {
        link_operation(node, type);  // A tensor is converted.
      } else {
        node = Node(std::move(arguments[0]));
        link(node);
      }
    } else if (name == "isinstance") {
      node.is = Is::is_instance;
      link(arguments[0]);
    } else if (name == "getattr" && is_text(arguments[1].value)) {
      node.is = Is::attribute;
      node.name = arguments[1].value.to_text();
      link(arguments[0]);
    } else {
      return false;
    }
    return true;
  }

  // In a prelude, `aten.x` is the op without the compositions of that name.
  void link_operation(Node& node, const std::string& name, const std::string& spelling = "") {
    link_children(node);
    const Site site(node.children);
    Operation operation{name, {}, {}, {}};
    bool is_known = false;
    for (const std::string& module : preludes_) {
      auto [entry, end] = definitions_.functions.equal_range(module + "." + name);
      for (; entry != end && !spelling.starts_with("aten."); ++entry) {
        is_known = true;
        if (!site.may_call(entry->second)) continue;
        operation.composites.push_back(&entry->second);
        waiting_.push_back(&entry->second);
      }
    }
    for (const Builtin* builtin : find_builtins(name)) {
      is_known = true;
      if (site.may_call(*builtin)) operation.builtins.push_back(builtin);
    }
    for (const Operator* op : find_operators(name)) {
      if (op->kernel == nullptr) continue;
      is_known = true;
      if (site.may_call(*op)) operation.overloads.push_back(op);
    }
    if (operation.composites.empty() && operation.builtins.empty() && operation.overloads.empty()) {
      return refuse_op(node, "the op " + (spelling.empty() ? name : spelling) +
                                 (is_known ? site.described() : ""));
    }
    node.is = Is::operation;
    node.operation = &operations_.emplace_back(std::move(operation));
  }

  // PyTorch's own layers have a branch for every option and back end, most of which a model never
  // takes. An op that is missing there is an error only when it is reached.
  void refuse_op(Node& node, const std::string& what) {
    if (branches_ == 0 || !function_->name.starts_with("__torch__.torch.")) refuse(what, node);
    node.children = {constant(Value(what + " is not supported"), node.line)};
    link_operation(node, "RaiseException");
  }

  Contents& contents_;
  Definitions& definitions_;
  std::deque<Operation>& operations_;
  std::vector<std::string> preludes_;
  /// By their short names, those that are not yet wanted.
  std::map<std::string, std::vector<Function*>> methods_;
  std::vector<Function*> waiting_;

  Function* function_ = nullptr;
  std::map<std::string, int> slots_;
  std::map<std::string, Function*> aliases_;
  int branches_ = 0;
};

}  // namespace

LinkedModule::LinkedModule(Contents contents) : contents_(std::move(contents)) {
  require(as<Instance>(contents_.root) != nullptr,
          "the file is no TorchScript module; save the model with torch.jit.save");
  // One without `forward`, such as an .ot file, loads as it does in PyTorch.
  if (const Function* entry = method(contents_.root, "forward"))
    Linker(contents_, operations_).link_from(entry->name);
}

const Function* LinkedModule::method(const Value& object, const std::string& name) const {
  const auto& functions = contents_.definitions.functions;
  const auto found = functions.find(instance_of(object).type + "." + name);
  return found == functions.end() ? nullptr : &found->second;
}

}  // namespace treadle::torch::script
