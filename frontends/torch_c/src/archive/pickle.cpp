#include "archive/pickle.h"

#include <algorithm>
#include <bit>

#include "archive/rebuilding.h"

namespace treadle::torch {
namespace {

using script::as;
using script::Dict;
using script::Instance;

constexpr Index most_values = 5'000'000;
constexpr std::size_t longest_spelled_key = 10'000;

// A value on the stack or in the memo.
struct Cell {
  Value value;
  int depth = 0;
  // It has been fetched from the memo, and so may be inside another. If it could then still be
  // filled, there could be cycles, and depths would be wrong.
  bool is_shared = false;
};
using Cells = std::vector<std::shared_ptr<Cell>>;

// These only give a type to their first argument, if there is one.
constexpr std::string_view wrappers[] = {
    "_codecs.encode",
    "builtins.bytearray",
    "builtins.bytes",
    "builtins.set",
    "collections.Counter",
    "torch.Size",
    "torch.device",
    "torch.jit._pickle.build_boollist",
    "torch.jit._pickle.build_doublelist",
    "torch.jit._pickle.build_intlist",
    "torch.jit._pickle.build_tensorlist",
    "torch.jit._pickle.restore_type_tag",
    "torch.serialization._get_layout",
};

class Reader {
 public:
  // Messages call it `name`. `folder` goes before the key of a storage. Without `storages`, tensors
  // are None.
  Reader(std::string_view bytes, std::string name, std::string folder, Storages* storages,
         const script::Definitions& definitions, std::span<const Value> tensors = {})
      : bytes_(bytes),
        name_(std::move(name)),
        folder_(std::move(folder)),
        storages_(storages),
        definitions_(definitions),
        tensors_(tensors) {}

  PickleOutline read() {
    for (Opcode op = opcode(); op != Opcode::stop; op = opcode()) step(op);
    return {pop(1)[0]->value, bytes_.substr(0, position_), std::move(storage_types_)};
  }

 private:
  std::string_view take(std::size_t count) {
    require(count <= bytes_.size() - position_, "{} is truncated", name_);
    position_ += count;
    return bytes_.substr(position_ - count, count);
  }
  Opcode opcode() { return static_cast<Opcode>(take(1)[0]); }
  std::uint64_t number(std::size_t width) {
    std::uint64_t value = 0;
    take(width).copy(reinterpret_cast<char*>(&value), width);
    return value;
  }
  Index signed_number(std::size_t width) {
    const std::size_t spare = 64 - 8 * width;
    return width == 0 ? 0 : static_cast<Index>(number(width) << (spare % 64)) >> (spare % 64);
  }
  // One of over 64 bits, such as a generator's state, becomes a real.
  Value long_integer(std::size_t width) {
    if (width <= sizeof(Index)) return Value(signed_number(width));
    const std::string_view digits = take(width);
    double value = static_cast<signed char>(digits.back()) < 0 ? -1 : 0;
    for (std::size_t i = width; i-- > 0;)
      value = value * 256 + static_cast<std::uint8_t>(digits[i]);
    return Value(value);
  }
  std::string line() {
    std::string text(take(bytes_.find('\n', position_) - position_));
    take(1);
    return text;
  }

  void count_value() {
    require(++values_ <= most_values, "{} has over {} values", name_, most_values);
  }
  void push(Value value, const Cells& parts = {}) {
    count_value();
    stack_.push_back(std::make_shared<Cell>(Cell{std::move(value)}));
    deepen(*stack_.back(), parts);
  }
  void deepen(Cell& cell, const Cells& parts) const {
    for (const auto& part : parts) cell.depth = std::max(cell.depth, part->depth + 1);
    require(cell.depth <= deepest_nesting, "{} nests more than {} deep", name_, deepest_nesting);
  }
  void require_items(std::size_t count) const {
    require(count + (marks_.empty() ? 0 : marks_.back()) <= stack_.size(),
            "{} is damaged: a value is missing at byte {}", name_, position_);
  }
  Cells pop(std::size_t count) {
    require_items(count);
    Cells popped(stack_.end() - static_cast<Index>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }
  Cells pop_to_mark() {
    require(!marks_.empty(), "{} is damaged: a mark is missing at byte {}", name_, position_);
    Cells popped = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return popped;
  }
  // The top value, into which `parts` are about to go.
  Value& to_fill(const Cells& parts) {
    require_items(1);
    require(!stack_.back()->is_shared, "{} has a value that contains itself", name_);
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
      case Opcode::long_integer: return push(long_integer(number(1)));
      case Opcode::real: return push(Value(std::bit_cast<double>(__builtin_bswap64(number(8)))));
      case Opcode::short_text: return push(Value(std::string(take(number(1)))));
      case Opcode::text: return push(Value(std::string(take(number(4)))));
      case Opcode::empty_tuple: return push_tuple({});
      case Opcode::tuple_1: return push_tuple(pop(1));
      case Opcode::tuple_2: return push_tuple(pop(2));
      case Opcode::tuple_3: return push_tuple(pop(3));
      case Opcode::tuple: return push_tuple(pop_to_mark());
      case Opcode::empty_set:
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
        fail("{} has the opcode {} at byte {}, which PyTorch does not write", name_,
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
    require(memo_.contains(key), "{} is damaged: it has no value number {}", name_, key);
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
    if (dict == nullptr || parts.size() % 2 != 0) fail("{} has a damaged dict", name_);
    for (std::size_t i = 0; i < parts.size(); i += 2)
      set(*dict, parts[i]->value, parts[i + 1]->value);
  }
  // A key that comes from the memo costs two bytes of the pickle, whatever its length.
  void set(Dict& dict, const Value& key, const Value& value) {
    if (script::is_text(key) || script::is_number(key) || script::is_tensor(key)) {
      count_name(script::is_text(key) ? key.to_text() : "");
      return dict.set(key, value);
    }
    std::string spelling;
    spell(key, spelling);
    dict.set(Value(count_name(spelling)), value);
  }
  // Python has more kinds of key than TorchScript. They become text, such as "(0, None)".
  void spell(const Value& key, std::string& text) {
    count_value();
    require(text.size() <= longest_spelled_key, "{} has a key of over {} bytes", name_,
            longest_spelled_key);
    if (script::is_sequence(key)) {
      text += '(';
      for (const Value& item : key.items()) {
        if (&item != key.items().data()) text += ", ";
        spell(item, text);
      }
      text += ')';
    } else if (const Global* global = as<Global>(key)) {
      text += global->name;
    } else {
      const bool is_plain = key.is_none() || script::is_text(key) || script::is_number(key);
      text += is_plain ? script::to_string(key) : key.type_name();
    }
  }
  const std::string& count_name(const std::string& name) {
    name_bytes_ += std::ssize(name) + 1;
    require(name_bytes_ <= most_text_bytes, "its names take over {} bytes", most_text_bytes);
    return name;
  }

  void push_global() {
    std::string module = line();
    if (module == "__builtin__") module = "builtins";  // Protocol 2 uses the names of Python 2.
    push(Value(std::make_shared<Global>(module + "." + line())));
  }

  // ("storage", its class, its key, its device, its number of elements). A stream adds None, or for
  // a part of that storage, (another key, its offset, its number of elements).
  void push_elements(const Value& id) {
    const Value::Items& fields = items_of(id, 5);
    const std::string& storage_class = expect<Global>(fields[1], "a storage's class").name;
    const std::string_view own_name =
        std::string_view(storage_class).substr(storage_class.rfind('.') + 1);
    const auto type = std::ranges::find(stored_types(), own_name, &StoredType::storage_class);
    require(
        storage_class.starts_with("torch.") && !own_name.empty() && type != stored_types().end(),
        "{} is not supported", storage_class);
    StoredElements elements{folder_ + count_name(fields[2].to_text()), &*type,
                            fields[4].to_integer(), count_name(fields[3].to_text())};
    if (fields.size() > 5 && !fields[5].is_none())
      elements.first = count_of({items_of(fields[5], 2)[1].to_integer()});
    storage_types_.emplace(elements.member, elements.type);
    push(Value(std::make_shared<Elements>(std::move(elements))));
  }

  const Value& numbered_tensor(const Value& number) const {
    const Index index = number.to_integer();
    require(index >= 0 && index < std::ssize(tensors_), "it has no tensor number {}", index);
    return tensors_[index];
  }

  void reduce(const Cells& parts) {
    const std::string& name = expect<Global>(parts[0]->value, "a function").name;
    const Value& arguments = parts[1]->value;
    if (const Rebuild rebuild = rebuild_named(name))
      return push(storages_ != nullptr ? rebuild(*storages_, arguments) : Value());
    if (name == "collections.OrderedDict") return push_ordered_dict(parts[1]);
    if (name == "builtins.complex") return push_part_of(*parts[1], arguments);
    if (name == "torch.jit._pickle.build_tensor_from_id")
      return push(numbered_tensor(items_of(arguments, 1)[0]));
    if (const auto found = definitions_.classes.find(name); found != definitions_.classes.end())
      return push_enum_member(found->first, found->second, arguments);
    require(std::ranges::count(wrappers, name) > 0, "{} calls {}, which is not supported", name_,
            name);
    push_part_of(*parts[1], arguments.items().empty() ? Value() : arguments.items()[0]);
  }

  // It cannot be filled, since `whole` may hold it too.
  void push_part_of(const Cell& whole, const Value& part) {
    push(part);
    stack_.back()->depth = whole.depth;
    stack_.back()->is_shared = true;
  }

  // Python 3 gives it no argument, and Python 2 a list of pairs.
  void push_ordered_dict(const std::shared_ptr<Cell>& arguments) {
    auto dict = std::make_shared<Dict>();
    for (const Value& pairs : arguments->value.items()) {
      count_value();
      for (const Value& pair : pairs.items()) {
        count_value();
        set(*dict, items_of(pair, 2)[0], pair.items()[1]);
      }
    }
    push(Value(std::move(dict)), {arguments});
  }

  void push_enum_member(const std::string& name, const script::Class& type, const Value& value) {
    for (const auto& [member, constant] : type.constants) {
      if (type.base == "Enum" && script::is_equal(constant.value, value))
        return push(script::enum_member(count_name(name), count_name(member), constant.value));
    }
    fail("{} calls {}, which is not supported", name_, name);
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

  std::string_view bytes_;
  std::string name_;
  std::string folder_;
  Storages* storages_;
  const script::Definitions& definitions_;
  std::span<const Value> tensors_;
  std::map<std::string, const StoredType*> storage_types_;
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
  const std::string bytes = archive.text(name + ".pkl");
  return Reader(bytes, name + ".pkl", name + "/", &archive, definitions, tensors).read().value;
}

Value read_pickle(Storages& storages, std::string_view bytes) {
  return Reader(bytes, "its pickle", "", &storages, {}).read().value;
}

PickleOutline outline_pickle(std::string_view bytes) {
  return Reader(bytes, "its pickle", "", nullptr, {}).read();
}

}  // namespace treadle::torch
