// An exported function is a safetensors file. Its tensors are the captured arrays, and its metadata
// holds the format's version and, as lines of words, the traces. docs/files.md gives the grammar.

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/error.h"
#include "io/file.h"
#include "io/safetensors.h"
#include "io/traced_call.h"
#include "treadle/extension/sharing.h"

namespace treadle {
namespace {

constexpr const char* version_key = "treadle.function.version";
constexpr const char* traces_key = "treadle.function.traces";
constexpr const char* user_key = "treadle.function.metadata";
constexpr const char* version = "1";

// One traced form of the arguments.
struct Variant {
  std::vector<std::string> keywords;
  std::vector<Spec> specs;
  bool fits_any_shape = false;
  Script script;

  bool accepts(const Arrays& arguments, const std::vector<std::string>& names) const {
    return names == keywords &&
           std::ranges::equal(specs, arguments, [&](const Spec& spec, const Array& a) {
             return matches(spec, a, fits_any_shape);
           });
  }
};

std::string describe(const std::vector<Spec>& specs, const std::vector<std::string>& keywords) {
  std::string text;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const std::size_t from_end = specs.size() - i;
    text += i > 0 ? ", " : "";
    text += from_end <= keywords.size() ? keywords[keywords.size() - from_end] + "=" : "";
    text += name_of(specs[i].dtype) + Shown(specs[i].shape).text();
  }
  return "(" + text + ")";
}

class Encoder {
 public:
  void write(const Variant& variant) {
    number(variant.fits_any_shape);
    list(variant.keywords, [&](const std::string& name) { word(name); });
    list(variant.specs, [&](const Spec& spec) {
      word(name_of(spec.dtype));
      numbers(spec.shape);
    });
    list(variant.script.constants, [&](const Array& constant) { word(name_for(constant)); });
    list(variant.script.steps, [&](const Script::Instruction& step) {
      text += '\n';
      word(step.recipe.op);
      numbers(step.sources);
      list(step.recipe.attributes, [&](const Attribute& value) { attribute(value); });
    });
    numbers(variant.script.outputs);
    text += '\n';
  }

  void number(Index value) { text += std::to_string(value) + ' '; }

  std::string text;
  NamedArrays tensors;

 private:
  void word(const std::string& value) { text += std::to_string(value.size()) + ' ' + value + ' '; }
  void list(const auto& items, const auto& write_item) {
    number(std::ssize(items));
    for (const auto& item : items) write_item(item);
  }
  void numbers(const auto& values) {
    list(values, [&](Index value) { number(value); });
  }
  void attribute(const Attribute& value) {
    number(static_cast<Index>(value.index()));
    if (const auto* shape = std::get_if<Shape>(&value)) return numbers(*shape);
    const auto* real = std::get_if<double>(&value);
    number(real != nullptr ? std::bit_cast<Index>(*real) : std::get<Index>(value));
  }
  // An array that several traces capture is stored once.
  std::string name_for(const Array& constant) {
    const auto [entry, is_new] = names_.emplace(constant.id(), std::to_string(names_.size()));
    if (is_new) tensors.emplace(entry->second, constant);
    return entry->second;
  }

  std::map<std::uintptr_t, std::string> names_;
};

class Decoder {
 public:
  Decoder(const std::string& path, std::string_view text, const NamedArrays& tensors)
      : path_(path), text_(text), tensors_(tensors) {}

  std::vector<Variant> variants() {
    return list<std::vector<Variant>>([&] { return variant(); });
  }

 private:
  void check(bool condition) const {
    require<FileError>(condition, "import_function", "'{}' is damaged: its traces cannot be read",
                       path_);
  }
  Index number() {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \n"), text_.size()));
    Index value = 0;
    const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), value);
    check(error == std::errc());
    text_.remove_prefix(end - text_.data());
    return value;
  }
  // Every item takes at least one character, which bounds what a count can allocate.
  Index count() {
    const Index value = number();
    check(value >= 0 && value < std::ssize(text_));
    return value;
  }
  std::string word() {
    const Index length = count();
    std::string value(text_.substr(1, length));
    text_.remove_prefix(length + 1);
    return value;
  }
  template <class List>
  List list(const auto& read_item) {
    List items;
    for (Index left = count(); left > 0; --left) items.push_back(read_item());
    return items;
  }
  template <class List>
  List numbers() {
    return list<List>([&] { return number(); });
  }
  Attribute attribute() {
    const Index kind = number();
    check(kind >= 0 && kind <= 2);
    if (kind == 2) return numbers<Shape>();
    return kind == 1 ? Attribute(std::bit_cast<double>(number())) : Attribute(number());
  }
  Spec spec() {
    const std::string name = word();
    int dtype = 0;
    while (dtype < dtype_count && name != name_of(static_cast<Dtype>(dtype))) ++dtype;
    check(dtype < dtype_count);
    return {numbers<Shape>(), static_cast<Dtype>(dtype)};
  }
  Array constant() {
    const auto found = tensors_.find(word());
    check(found != tensors_.end());
    return found->second;
  }
  Script::Instruction step() {
    Script::Instruction read;
    read.recipe.op = word();
    read.sources = numbers<std::vector<Index>>();
    read.recipe.attributes = list<std::vector<Attribute>>([&] { return attribute(); });
    return read;
  }
  Variant variant() {
    Variant read;
    read.fits_any_shape = number() != 0;
    read.keywords = list<std::vector<std::string>>([&] { return word(); });
    read.specs = list<std::vector<Spec>>([&] { return spec(); });
    read.script.constants = list<Arrays>([&] { return constant(); });
    read.script.steps = list<std::vector<Script::Instruction>>([&] { return step(); });
    read.script.outputs = numbers<std::vector<Index>>();
    read.script.fold_constants(std::ssize(read.specs));
    for (Array& constant : read.script.constants) constant = snapshot(constant);
    return read;
  }

  const std::string& path_;
  std::string_view text_;
  const NamedArrays& tensors_;
};

// MLX's own files start with its version, such as "0.32.2", behind that text's length.
void refuse_if_from_mlx(const std::string& path) {
  const InputFile file("import_function", path);
  struct {
    std::uint64_t length;
    char text[8];
  } start{};
  if (file.size() < std::ssize(start.text) + 8) return;
  file.read(&start, 0, sizeof start);
  const bool is_version =
      start.length < 64 && start.text[0] >= '0' && start.text[0] <= '9' && start.text[1] == '.';
  require<FileError>(
      !is_version, "import_function",
      "'{}' was exported by MLX, whose format is its own; export the function again with Treadle",
      path);
}

}  // namespace

struct FunctionExporter::Contents {
  bool shapeless;
  std::string metadata;
  std::vector<Variant> variants;
};

FunctionExporter::FunctionExporter(bool shapeless, std::string metadata)
    : contents_(new Contents{shapeless, std::move(metadata), {}}) {}
FunctionExporter::~FunctionExporter() = default;
FunctionExporter::FunctionExporter(FunctionExporter&&) noexcept = default;
FunctionExporter& FunctionExporter::operator=(FunctionExporter&&) noexcept = default;

void FunctionExporter::add(const KeywordFunction& function, const Arrays& args,
                           const NamedArrays& kwargs) {
  const FlatCall call(args, kwargs);
  TracedCall traced = trace_call(function, call, contents_->shapeless);
  traced.graph.freeze_constants();
  Script script = traced.graph.script();
  script.unfold_constants(std::ssize(call.arguments));
  const bool fits_any_shape = traced.fits_any_shape && !traced.has_shown_lengths;
  contents_->variants.push_back(
      {call.keywords, specs_of(call.arguments), fits_any_shape, std::move(script)});
}

void FunctionExporter::save(const std::string& path) const {
  Encoder encoder;
  encoder.number(std::ssize(contents_->variants));
  for (const Variant& variant : contents_->variants) encoder.write(variant);
  write_safetensors(
      "export_function", path, encoder.tensors,
      {{version_key, version}, {traces_key, encoder.text}, {user_key, contents_->metadata}});
}

ImportedFunction import_function(const std::string& path) {
  const char* op = "import_function";
  refuse_if_from_mlx(path);
  Safetensors file = load_safetensors(path);
  require<FileError>(file.metadata.contains(version_key), op,
                     "'{}' holds arrays but no exported function", path);
  require<FileError>(file.metadata[version_key] == version, op,
                     "'{}' has format version {}, and this Treadle reads version {}", path,
                     file.metadata[version_key], version);
  auto variants = std::make_shared<const std::vector<Variant>>(
      Decoder(path, file.metadata[traces_key], file.arrays).variants());
  const auto run = [op, variants](const Arrays& args, const NamedArrays& kwargs) {
    const FlatCall call(args, kwargs);
    std::string known;
    for (const Variant& variant : *variants) {
      if (variant.accepts(call.arguments, call.keywords)) return variant.script.run(call.arguments);
    }
    for (const Variant& variant : *variants) {
      known += "\n  " + describe(variant.specs, variant.keywords) +
               (variant.fits_any_shape ? ", with any lengths" : "");
    }
    fail(op, "the function was not exported for {}, only for:{}",
         describe(specs_of(call.arguments), call.keywords), known);
  };
  return {run, file.metadata[user_key]};
}

}  // namespace treadle
