#include "archive/pickle.h"

#include <algorithm>
#include <bit>

#include "graph.h"
#include "script/objects.h"

namespace treadle::torch {
namespace {

using script::as;
using script::Dict;
using script::Instance;

constexpr Index most_values = 5'000'000;

// A class or a function. It is only ever compared by name.
struct Global final : Value::Object {
  explicit Global(std::string full_name) : name(std::move(full_name)) {}
  std::string name;
};

struct Elements final : Value::Object {
  explicit Elements(StoredElements given) : stored(std::move(given)) {}
  StoredElements stored;
};

// A value on the stack or in the memo.
struct Cell {
  Value value;
  int depth = 0;
  // It has been fetched from the memo, and so may be inside another. If it could then still be
  // filled, there could be cycles, and depths would be wrong.
  bool is_shared = false;
};
using Cells = std::vector<std::shared_ptr<Cell>>;

template <class T>
const T& expect(const Value& value, const char* what) {
  const T* object = as<T>(value);
  if (object == nullptr) fail("expected {}, got {}", what, value.type_name());
  return *object;
}

const Value::Items& items_of(const Value& tuple, std::size_t least) {
  require(tuple.items().size() >= least, "expected {} arguments, got {}", least,
          tuple.items().size());
  return tuple.items();
}

class Reader {
 public:
  Reader(Archive& archive, const std::string& name, const script::Definitions& definitions,
         std::span<const Value> tensors)
      : archive_(archive),
        name_(name),
        definitions_(definitions),
        tensors_(tensors),
        bytes_(archive.text(name + ".pkl")) {}

  Value read() {
    for (Opcode op = opcode(); op != Opcode::stop; op = opcode()) step(op);
    return pop(1)[0]->value;
  }

 private:
  std::string_view take(std::size_t count) {
    require(count <= bytes_.size() - position_, "{}.pkl is truncated", name_);
    position_ += count;
    return std::string_view(bytes_).substr(position_ - count, count);
  }
  Opcode opcode() { return static_cast<Opcode>(take(1)[0]); }
  std::uint64_t number(std::size_t width) {
    require(width <= 8, "an integer takes {} bytes, and the limit is 8", width);
    std::uint64_t value = 0;
    take(width).copy(reinterpret_cast<char*>(&value), width);
    return value;
  }
  Index signed_number(std::size_t width) {
    const std::size_t spare = 64 - 8 * width;
    return width == 0 ? 0 : static_cast<Index>(number(width) << (spare % 64)) >> (spare % 64);
  }
  std::string line() {
    std::string text(take(bytes_.find('\n', position_) - position_));
    take(1);
    return text;
  }

  void count_value() {
    require(++values_ <= most_values, "{}.pkl has over {} values", name_, most_values);
  }
  void push(Value value, const Cells& parts = {}) {
    count_value();
    stack_.push_back(std::make_shared<Cell>(Cell{std::move(value)}));
    deepen(*stack_.back(), parts);
  }
  void deepen(Cell& cell, const Cells& parts) const {
    for (const auto& part : parts) cell.depth = std::max(cell.depth, part->depth + 1);
    require(cell.depth <= deepest_nesting, "{}.pkl nests more than {} deep", name_,
            deepest_nesting);
  }
  void require_items(std::size_t count) const {
    require(count + (marks_.empty() ? 0 : marks_.back()) <= stack_.size(),
            "{}.pkl is damaged: a value is missing at byte {}", name_, position_);
  }
  Cells pop(std::size_t count) {
    require_items(count);
    Cells popped(stack_.end() - static_cast<Index>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }
  Cells pop_to_mark() {
    require(!marks_.empty(), "{}.pkl is damaged: a mark is missing at byte {}", name_, position_);
    Cells popped = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return popped;
  }
  // The top value, into which `parts` are about to go.
  Value& to_fill(const Cells& parts) {
    require_items(1);
    require(!stack_.back()->is_shared, "{}.pkl has a value that contains itself", name_);
    deepen(*stack_.back(), parts);
    return stack_.back()->value;
  }

  void step(Opcode op) {
    switch (op) {
      case Opcode::protocol: take(1); return;
      case Opcode::mark: count_value(); return marks_.push_back(stack_.size());
      case Opcode::none: return push({});
      case Opcode::true_: return push(Value(true));
      case Opcode::false_: return push(Value(false));
      case Opcode::uint8: return push(Value(static_cast<Index>(number(1))));
      case Opcode::uint16: return push(Value(static_cast<Index>(number(2))));
      case Opcode::int32: return push(Value(signed_number(4)));
      case Opcode::long_integer: return push(Value(signed_number(number(1))));
      case Opcode::real: return push(Value(std::bit_cast<double>(__builtin_bswap64(number(8)))));
      case Opcode::text: return push(Value(std::string(take(number(4)))));
      case Opcode::empty_tuple: return push_tuple({});
      case Opcode::tuple_1: return push_tuple(pop(1));
      case Opcode::tuple_2: return push_tuple(pop(2));
      case Opcode::tuple_3: return push_tuple(pop(3));
      case Opcode::tuple: return push_tuple(pop_to_mark());
      case Opcode::empty_list: return push(Value::list({}));
      case Opcode::append: return append(pop(1));
      case Opcode::append_all: return append(pop_to_mark());
      case Opcode::empty_dict: return push(Value(std::make_shared<Dict>()));
      case Opcode::set_item: return set_items(pop(2));
      case Opcode::set_items: return set_items(pop_to_mark());
      case Opcode::put: return put(number(1));
      case Opcode::long_put: return put(number(4));
      case Opcode::get: return get(number(1));
      case Opcode::long_get: return get(number(4));
      case Opcode::global: return push_global();
      case Opcode::persistent_id: return push_elements(pop(1)[0]->value);
      case Opcode::reduce: return reduce(pop(2));
      case Opcode::new_object: return push_instance(pop(2)[0]->value);
      case Opcode::build: return build(pop(1));
      default:
        fail("{}.pkl has the opcode {} at byte {}, which PyTorch does not write", name_,
             static_cast<int>(op), position_ - 1);
    }
  }

  void put(std::uint64_t key) {
    count_value();
    require_items(1);
    memo_[key] = stack_.back();
  }
  void get(std::uint64_t key) {
    count_value();
    require(memo_.contains(key), "{}.pkl is damaged: it has no value number {}", name_, key);
    stack_.push_back(memo_[key]);
    stack_.back()->is_shared = true;
  }

  void push_tuple(const Cells& parts) {
    Value::Items items;
    for (const auto& part : parts) items.push_back(part->value);
    push(Value::tuple(std::move(items)), parts);
  }
  void append(const Cells& parts) {
    const Value& list = to_fill(parts);
    require(script::is_list(list), "expected a list, got {}", list.type_name());
    for (const auto& part : parts) list.items().push_back(part->value);
  }
  void set_items(const Cells& parts) {
    Dict* dict = as<Dict>(to_fill(parts));
    if (dict == nullptr || parts.size() % 2 != 0) fail("{}.pkl has a damaged dict", name_);
    for (std::size_t i = 0; i < parts.size(); i += 2)
      set(*dict, parts[i]->value, parts[i + 1]->value);
  }
  // A key that comes from the memo costs two bytes of the pickle, whatever its length.
  void set(Dict& dict, const Value& key, const Value& value) {
    count_name(script::is_text(key) ? key.to_text() : "");
    dict.set(key, value);
  }
  const std::string& count_name(const std::string& name) {
    name_bytes_ += std::ssize(name) + 1;
    require(name_bytes_ <= most_text_bytes, "its names take over {} bytes", most_text_bytes);
    return name;
  }

  void push_global() {
    const std::string module = line();
    push(Value(std::make_shared<Global>(module + "." + line())));
  }

  // ("storage", its class, its key, its device, its number of elements)
  void push_elements(const Value& id) {
    const Value::Items& fields = items_of(id, 5);
    const std::string& storage_class = expect<Global>(fields[1], "a storage's class").name;
    const auto stored = std::ranges::find_if(stored_types(), [&](const StoredType& candidate) {
      return storage_class == std::string("torch.") + candidate.storage_class;
    });
    require(stored != stored_types().end(), "{} is not supported", storage_class);
    push(Value(std::make_shared<Elements>(
        StoredElements{name_ + "/" + count_name(fields[2].to_text()), to_dtype(stored->type),
                       fields[4].to_integer(), count_name(fields[3].to_text())})));
  }

  Value rebuilt_tensor(const Value::Items& fields) {
    const Geometry window =
        Geometry::checked(fields[2].to_integers(), fields[3].to_integers(), fields[1].to_integer());
    require(fields.size() <= 6, "a tensor with a conjugate or negative bit is not supported");
    return Value(archive_.tensor(expect<Elements>(fields[0], "a storage").stored, window,
                                 fields[4].to_boolean()));
  }

  const Value& numbered_tensor(const Value& number) const {
    const Index index = number.to_integer();
    require(index >= 0 && index < std::ssize(tensors_), "it has no tensor number {}", index);
    return tensors_[index];
  }

  void reduce(const Cells& parts) {
    const std::string& name = expect<Global>(parts[0]->value, "a function").name;
    const Value& arguments = parts[1]->value;
    if (name == "torch._utils._rebuild_tensor_v2")
      return push(rebuilt_tensor(items_of(arguments, 5)));
    if (name == "torch._utils._rebuild_parameter") {
      const Value::Items& fields = items_of(arguments, 2);
      set_requires_grad(fields[0].to_tensor(), fields[1].to_boolean());
      return push(fields[0]);
    }
    if (name == "collections.OrderedDict" && arguments.items().empty())
      return push(Value(std::make_shared<Dict>()));
    if (name == "torch.jit._pickle.build_tensor_from_id")
      return push(numbered_tensor(items_of(arguments, 1)[0]));
    if (const auto found = definitions_.classes.find(name); found != definitions_.classes.end())
      return push_enum_member(found->first, found->second, arguments);
    // These only give a type to their first argument.
    constexpr std::string_view wrappers[] = {
        "torch.device",
        "torch.jit._pickle.build_boollist",
        "torch.jit._pickle.build_doublelist",
        "torch.jit._pickle.build_intlist",
        "torch.jit._pickle.build_tensorlist",
        "torch.jit._pickle.restore_type_tag",
    };
    require(std::ranges::count(wrappers, name) > 0, "{}.pkl calls {}, which is not supported",
            name_, name);
    push(items_of(arguments, 1)[0]);
    stack_.back()->depth = parts[1]->depth;
    stack_.back()->is_shared = true;
  }

  void push_enum_member(const std::string& name, const script::Class& type, const Value& value) {
    for (const auto& [member, constant] : type.constants) {
      if (type.base == "Enum" && script::is_equal(constant.value, value))
        return push(script::enum_member(count_name(name), count_name(member), constant.value));
    }
    fail("{}.pkl calls {}, which is not supported", name_, name);
  }

  void push_instance(const Value& type) {
    const std::string& name = expect<Global>(type, "a class").name;
    // The legacy layout's stand-ins, which `build` replaces.
    if (name == "__main__.TensorID" || name == "__main__.IntList") return push(type);
    require(definitions_.classes.contains(name), "the class {} is not supported", name);
    require(!definitions_.functions.contains(name + ".__setstate__"),
            "{}.__setstate__ is not supported, since loading runs no code", name);
    push(Value(std::make_shared<Instance>(count_name(name))));
  }

  void build(const Cells& parts) {
    const Value& state = parts[0]->value;
    Value& target = to_fill(parts);
    if (const Global* stand_in = as<Global>(target)) {
      target = stand_in->name == "__main__.TensorID" ? numbered_tensor(state)
                                                     : script::list_of(state.to_integers());
    } else if (as<Dict>(target) == nullptr) {  // A state dict's own state is of no use.
      const Dict& entries = expect<Dict>(state, "a dict of attributes");
      for (std::size_t i = 0; i < entries.keys().size(); ++i) {
        count_value();
        set(script::instance_of(target).attributes, entries.keys()[i], entries.values()[i]);
      }
    }
  }

  Archive& archive_;
  const std::string& name_;
  const script::Definitions& definitions_;
  std::span<const Value> tensors_;
  std::string bytes_;
  std::size_t position_ = 0;
  Index values_ = 0;
  Index name_bytes_ = 0;
  Cells stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, std::shared_ptr<Cell>> memo_;
};

}  // namespace

Value read_pickle(Archive& archive, const std::string& name, const script::Definitions& definitions,
                  std::span<const Value> tensors) {
  return Reader(archive, name, definitions, tensors).read();
}

}  // namespace treadle::torch
