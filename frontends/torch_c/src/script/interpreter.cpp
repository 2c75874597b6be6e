// Runs linked trees.

#include <algorithm>

#include "script/program.h"

namespace treadle::torch::script {
namespace {

using Is = Node::Is;
using Tag = Value::Tag;
using Items = Value::Items;

// Of calls, blocks and expressions together, which share the thread's stack.
constexpr int deepest = 600;

// Its message already says where in the script it arose.
struct ScriptError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Call {
  Items positional;
  std::vector<Keyword> keywords;

  std::string types() const {
    std::string text;
    for (const Value& value : positional) text.append(", ").append(value.type_name());
    for (const auto& [name, value] : keywords)
      text.append(", ").append(name).append("=").append(value.type_name());
    return text.erase(0, 2);
  }
  // Null if the parameter is not given.
  const Value* argument_for(const Function& function, std::size_t position) const {
    if (position < positional.size()) return &positional[position];
    const auto found =
        std::ranges::find(keywords, function.parameters[position].name, &Keyword::name);
    return found == keywords.end() ? nullptr : &found->value;
  }
  bool fits(const Function& function) const {
    std::size_t used = 0;
    for (std::size_t i = 0; i < function.parameters.size(); ++i) {
      const Function::Parameter& parameter = function.parameters[i];
      const Value* given = argument_for(function, i);
      if (given != nullptr ? !conforms(*given, parameter.type) : !parameter.fallback) return false;
      used += given != nullptr ? 1 : 0;
    }
    return used == positional.size() + keywords.size();
  }
  bool fits(const Builtin& builtin) const {
    for (std::size_t i = 0; i < positional.size(); ++i) {
      if (!builtin.takes(i, positional[i])) return false;
    }
    return true;
  }
};

// One call of a function.
class Frame {
 public:
  Frame(const LinkedModule& program, const Function& function, int depth)
      : program_(program), function_(function), locals_(function.slots.value()), depth_(depth) {}

  Value run(const Call& call) {
    require(call.positional.size() + call.keywords.size() <= function_.parameters.size(),
            "{} is given too many arguments", function_.name);
    for (std::size_t i = 0; i < function_.parameters.size(); ++i) {
      const Function::Parameter& parameter = function_.parameters[i];
      if (const Value* given = call.argument_for(function_, i)) {
        locals_[i] = *given;
      } else {
        if (!parameter.fallback) fail("{} lacks its argument '{}'", function_.name, parameter.name);
        locals_[i] = evaluate(*parameter.fallback);
      }
    }
    execute(function_.body);
    return std::move(result_);
  }

 private:
  enum class Flow : std::uint8_t { onward, break_, continue_, return_ };

  struct Deeper {
    explicit Deeper(int& counter) : depth(counter) {
      require(depth < deepest, "calls, blocks and expressions nest more than {} deep", deepest);
      ++depth;
    }
    ~Deeper() { --depth; }
    int& depth;
  };

  Flow execute(const Node& node) {
    const Deeper deeper(depth_);
    const std::vector<Node>& parts = node.children;
    switch (node.is) {
      case Is::block: return execute_block(node);
      case Is::assign: assign(parts[0], evaluate(parts[1])); return Flow::onward;
      case Is::if_: return execute(parts[is_true(evaluate(parts[0])) ? 1 : 2]);
      case Is::for_:
      case Is::while_: return execute_loop(node);
      case Is::with: return execute_with(node);
      case Is::return_: result_ = evaluate(parts[0]); return Flow::return_;
      case Is::break_: return Flow::break_;
      case Is::continue_: return Flow::continue_;
      default: evaluate(node); return Flow::onward;
    }
  }

  Flow execute_block(const Node& block) {
    for (const Node& statement : block.children) {
      try {
        if (const Flow flow = execute(statement); flow != Flow::onward) return flow;
      } catch (const ScriptError&) {
        throw;
      } catch (const std::exception& error) {
        locate(error, statement);
      }
    }
    return Flow::onward;
  }

  // An error in a prelude is reported where the model calls it.
  [[noreturn, gnu::noinline]] void locate(const std::exception& error, const Node& node) const {
    if (!function_.name.starts_with("__torch__")) throw;
    throw ScriptError(std::string(error.what()) + ", in " + function_.name + " at line " +
                      std::to_string(node.line));
  }

  Flow execute_loop(const Node& loop) {
    const Value sequence = loop.is == Is::for_ ? evaluate(loop.children[1]) : Value();
    for (Index i = 0;; ++i) {
      if (loop.is == Is::while_) {
        if (!is_true(evaluate(loop.children[0]))) break;
      } else if (is_sequence(sequence)) {
        if (i >= std::ssize(sequence.items())) break;
        assign(loop.children[0], sequence.items()[i]);
      } else {
        if (i >= sequence.to_integer()) break;
        assign(loop.children[0], Value(i));
      }
      const Flow flow = execute(loop.children.back());
      if (flow == Flow::return_) return flow;
      if (flow == Flow::break_) break;
    }
    return Flow::onward;
  }

  Flow execute_with(const Node& with) {
    const Value context = evaluate(with.children[0]);
    assign(with.children[1], call_method("__enter__", {{context}, {}}));
    const Call leaving{{context, {}, {}, {}}, {}};
    Flow flow = Flow::onward;
    try {
      flow = execute(with.children[2]);
    } catch (const ScriptError&) {
      call_method("__exit__", leaving);
      throw;
    }
    call_method("__exit__", leaving);
    return flow;
  }

  void assign(const Node& target, Value value) {
    if (target.is == Is::local) {
      locals_[target.slot] = std::move(value);
    } else if (target.is == Is::attribute) {
      instance_of(evaluate(target.children[0]))
          .attributes.set(Value(target.name), std::move(value));
    } else {
      const Items& items = value.items();
      require(items.size() == target.children.size(), "cannot unpack {} values into {}",
              items.size(), target.children.size());
      for (std::size_t i = 0; i < target.children.size(); ++i)
        assign(target.children[i], items.at(i));
    }
  }

  Value evaluate(const Node& node) {
    const Deeper deeper(depth_);
    switch (node.is) {
      case Is::constant: return node.value;
      case Is::local: return locals_[node.slot];
      case Is::attribute: return attribute(evaluate(node.children[0]), node.name);
      case Is::list: return Value::list(arguments_of(node).positional);
      case Is::tuple: return Value::tuple(arguments_of(node).positional);
      case Is::dict: return dict_of(arguments_of(node).positional);
      case Is::both:
      case Is::either: {
        const bool first = is_true(evaluate(node.children[0]));
        return first == (node.is == Is::either) ? Value(first) : evaluate(node.children[1]);
      }
      case Is::operation: return operate(*node.operation, arguments_of(node));
      case Is::function_call: return invoke(*node.function, arguments_of(node));
      case Is::method_call: return call_method(node.name, arguments_of(node));
      case Is::new_instance: return Value(std::make_shared<Instance>(node.name));
      case Is::is_instance: return Value(conforms(evaluate(node.children[0]), node.children[1]));
      default: fail("a keyword argument is out of place");
    }
  }

  Call arguments_of(const Node& node) {
    Call call;
    call.positional.reserve(node.children.size());
    for (const Node& argument : node.children) {
      if (argument.is == Is::keyword) {
        call.keywords.push_back({argument.name, evaluate(argument.children[0])});
      } else {
        call.positional.push_back(evaluate(argument));
      }
    }
    return call;
  }

  static Value attribute(const Value& object, const std::string& name) {
    const Instance& instance = instance_of(object);
    const Value* found = instance.attributes.find(Value(name));
    if (found == nullptr) fail("{} has no attribute '{}'", instance.type, name);
    return *found;
  }

  static Value dict_of(const Items& entries) {
    auto dict = std::make_shared<Dict>();
    for (std::size_t i = 0; i < entries.size(); i += 2) dict->set(entries[i], entries[i + 1]);
    return Value(std::move(dict));
  }

  Value invoke(const Function& function, const Call& call) const {
    return Frame(program_, function, depth_).run(call);
  }

  Value call_method(const std::string& name, const Call& call) const {
    const Value& object = call.positional[0];
    const Function* method = program_.method(object, name);
    if (method == nullptr) fail("{} has no method '{}'", instance_of(object).type, name);
    return invoke(*method, call);
  }

  Value operate(const Operation& operation, const Call& call) const {
    for (const Function* composite : operation.composites) {
      if (call.fits(*composite)) return invoke(*composite, call);
    }
    for (const Builtin* builtin : operation.builtins) {
      if (call.fits(*builtin)) return builtin->run(call.positional);
    }
    return dispatch(operation, call);
  }

  [[gnu::noinline]] static Value dispatch(const Operation& operation, const Call& call) {
    try {
      for (const Operator* op : operation.overloads) {
        if (std::optional<Items> bound = torch::bind(*op, call.positional, call.keywords))
          return torch::call(*op, bound->data());
      }
    } catch (const std::exception& error) {
      fail("{}: {}", operation.name, error.what());
    }
    fail("no overload of {} takes ({})", operation.name, call.types());
  }

  const LinkedModule& program_;
  const Function& function_;
  Items locals_;
  Value result_;
  int depth_;
};

bool all_conform(const Items& items, const Node& type) {
  return std::ranges::all_of(items, [&](const Value& item) { return conforms(item, type); });
}

bool conforms_to_generic(const Value& value, const std::string& name, std::span<const Node> types) {
  const auto is_of = [&](const Node& type) { return conforms(value, type); };
  if (name == "Optional" && value.is_none()) return true;
  if (name == "Optional" || name == "Union") return std::ranges::any_of(types, is_of);
  if (name == "List")
    return is_list(value) && types.size() == 1 && all_conform(value.items(), types[0]);
  if (name == "Dict") {
    const Dict* dict = as<Dict>(value);
    return dict != nullptr && types.size() == 2 && all_conform(dict->keys(), types[0]) &&
           all_conform(dict->values(), types[1]);
  }
  if (name != "Tuple") return true;
  if (types.size() == 1 && types[0].is == Is::tuple) types = {};
  return value.tag() == Tag::tuple && std::ranges::equal(value.items(), types, conforms);
}

std::string spelling_of(const Node& type) {
  if (type.is != Is::subscript) return dotted_name(type);
  std::string inner;
  for (const Node& part : std::span(type.children).subspan(1)) inner += ", " + spelling_of(part);
  return spelling_of(type.children[0]) + "[" + inner.erase(0, 2) + "]";
}

}  // namespace

bool conforms(const Value& value, const Node& type) {
  if (type.is == Is::tuple) return conforms_to_generic(value, "Union", type.children);
  if (type.is == Is::subscript)
    return conforms_to_generic(value, type.children[0].name, std::span(type.children).subspan(1));
  if (type.is == Is::attribute) {  // A class, or a named tuple.
    const Instance* instance = as<Instance>(value);
    return instance != nullptr ? instance->type == dotted_name(type) : value.tag() == Tag::tuple;
  }
  const std::string& name = type.name;
  if (name == "Tensor") return is_tensor(value);
  // Only the preludes have this one. Bool counts.
  if (name == "IntegerTensor") return is_tensor(value) && !is_inexact(value.to_tensor().dtype());
  if (name == "int") return value.tag() == Tag::integer;
  if (name == "float") return value.tag() == Tag::real;
  if (name == "bool") return value.tag() == Tag::boolean;
  if (name == "number") return is_number(value);
  if (name == "str" || name == "Device") return is_text(value);
  if (name == "list") return is_list(value);
  if (name == "tuple") return value.tag() == Tag::tuple;
  if (name == "dict") return as<Dict>(value) != nullptr;
  return name != "NoneType" || value.is_none();
}

Value LinkedModule::forward(Items arguments) const {
  const Function* entry = method(contents_.root, "forward");
  if (entry == nullptr || entry->parameters.empty()) fail("the module has no method 'forward'");
  require(arguments.size() < entry->parameters.size(), "forward takes at most {} arguments, got {}",
          entry->parameters.size() - 1, arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Function::Parameter& parameter = entry->parameters[i + 1];
    if (conforms(arguments[i], parameter.type)) continue;
    fail("the argument '{}' must be {}, got {}", parameter.name, spelling_of(parameter.type),
         arguments[i].type_name());
  }
  arguments.insert(arguments.begin(), contents_.root);
  return Frame(*this, *entry, 0).run({std::move(arguments), {}});
}

}  // namespace treadle::torch::script
