#include "backends/cuda/programs.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "backends/cuda/launch.h"

namespace treadle::cuda {
namespace {

// Below this, more threads beat wider loads.
constexpr Index packed_from = 32768;
constexpr std::size_t most_words = 500;

enum class Access : char {
  immediate,
  dense,     ///< Its offset is the position.
  packed,    ///< The last axis is adjacent and aligned.
  repeated,  ///< The last axis has no stride.
  strided,
};

struct Operand {
  Dtype dtype;
  Access access;
};

// All that the text depends on, beside the program.
struct Form {
  int rank = 0;
  int width = 1;
  SmallVector<Operand, 16> operands;  // The sources, then the outputs.
};

// Merges the neighbouring axes that every view allows, and drops those of length one.
void merge_axes(std::span<View> views) {
  const Shape shape = views.back().shape;
  std::size_t kept = 0;
  Shape lengths;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool continues = kept > 0 && std::ranges::all_of(views, [&](const View& view) {
                             return view.strides[kept - 1] == view.strides[axis] * shape[axis];
                           });
    continues ? void(lengths.back() *= shape[axis]) : lengths.push_back(shape[axis]);
    kept = lengths.size();
    for (View& view : views) view.strides[kept - 1] = view.strides[axis];
  }
  if (kept == 0) lengths = {1};
  for (View& view : views) {
    view.shape = lengths;
    view.strides.resize(kept, 0);
    view.strides.resize(lengths.size(), 1);
  }
}

Access access_for(const View& view, int width) {
  if (view.block == nullptr) return Access::immediate;
  if (view.has_packs_of(width) && is_row_major(view.shape, view.strides)) return Access::dense;
  if (width == 1 || view.strides.back() == 0) return Access::repeated;
  return view.has_packs_of(width) ? Access::packed : Access::strided;
}

class Printer {
 public:
  Printer(const Program& program, const Form& form)
      : program_(program), form_(form), sources_(form.operands.size() - program.outputs.size()) {}

  std::string print() {
    const std::string width = std::to_string(form_.width);
    line("const Index position = thread_number() * " + width + ";");
    line("if (position >= p.words[0]) return;");
    line("const Coordinates<" + std::to_string(form_.rank) + "> at(position, p.words + 1);");
    next_word_ = 1 + (form_.rank - 1) * sizeof(Divisor) / sizeof(Word);
    for (std::size_t i = 0; i < sources_; ++i)
      line("const auto in" + std::to_string(i) + " = " + load(form_.operands[i]) + ";");
    for (std::size_t i = sources_; i < form_.operands.size(); ++i) {
      line("Pack<Lane<" + type(form_.operands[i]) + ">, " + width + "> out" + std::to_string(i) +
           ";");
    }
    line("#pragma unroll\nfor (int i = 0; i < " + width + "; ++i) {");
    print_instructions();
    line("}");
    for (std::size_t i = sources_; i < form_.operands.size(); ++i)
      line("store_lanes(" + address(form_.operands[i]) + ", out" + std::to_string(i) + ");");
    return "#include \"fused.cuh\"\nnamespace treadle::cuda {\nstruct Words { Index words[" +
           std::to_string(next_word_) + "]; };\ninline void fused(const Words& p) {\n" + body_ +
           "}\n}";
  }

 private:
  void line(const std::string& text) { body_ += text + '\n'; }
  static std::string type(const Operand& operand) { return type_name(operand.dtype); }
  static std::string value(std::size_t number) { return "v" + std::to_string(number); }
  std::string take_words(std::size_t count) {
    return std::to_string(std::exchange(next_word_, next_word_ + count));
  }

  std::string address(const Operand& operand) {
    if (operand.access == Access::dense)
      return "reinterpret_cast<" + type(operand) + "*>(p.words[" + take_words(1) + "]) + position";
    return "at.place<" + type(operand) + ">(p.words + " + take_words(1 + form_.rank) + ")";
  }

  std::string load(const Operand& operand) {
    if (operand.access == Access::immediate)
      return "immediate<" + type(operand) + ">(p.words[" + take_words(1) + "])";
    const std::string from = address(operand);
    const std::string width = "<" + std::to_string(form_.width) + ">(";
    if (operand.access == Access::repeated) return "*" + from;
    if (operand.access != Access::strided) return "load" + width + from + ")";
    return "load_strided" + width + from + ", p.words[" + std::to_string(next_word_ - 1) + "])";
  }

  void print_instructions() {
    for (std::size_t i = 0; i < sources_; ++i) {
      const Access access = form_.operands[i].access;
      const bool is_single = access == Access::immediate || access == Access::repeated;
      line("const auto " + value(i) + " = widen(in" + std::to_string(i) +
           (is_single ? ");" : "[i]);"));
    }
    for (std::size_t i = 0; i < program_.instructions.size(); ++i) {
      const auto& [fn, dtype, operand_dtype, operands] = program_.instructions[i];
      std::string call = std::string("lane::") + info(fn).op;
      for (int j = 0; j < info(fn).arity; ++j) call += (j == 0 ? "(" : ", ") + value(operands[j]);
      line("const auto " + value(sources_ + i) + " = rounded<" + type_name(dtype) + ">(" + call +
           "));");
    }
    for (std::size_t i = 0; i < program_.outputs.size(); ++i) {
      line("out" + std::to_string(sources_ + i) + "[i] = " + value(sources_ + program_.outputs[i]) +
           ";");
    }
  }

  const Program& program_;
  const Form& form_;
  std::size_t sources_;
  std::size_t next_word_ = 0;
  std::string body_;
};

const Kernel& kernel_for(const Program& program, const Form& form) {
  static auto& known = *new std::unordered_map<std::string, Kernel>;
  static auto& key = *new std::string;
  const auto append = [](const auto& list) {
    key += static_cast<char>(list.size());
    key.append(reinterpret_cast<const char*>(list.data()), list.size() * sizeof list[0]);
  };
  key = {static_cast<char>(form.rank), static_cast<char>(form.width)};
  append(form.operands);
  append(program.instructions);
  append(program.outputs);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  return known[key] = compile_function(Printer(program, form).print(), "fused", usual_threads, 0);
}

void launch_merged(const Program& program, std::span<const Source> sources, std::span<View> views,
                   int width) {
  const Shape& shape = views.back().shape;
  Form form{static_cast<int>(shape.size()), width, {}};
  SmallVector<Word, 64> words{static_cast<Word>(element_count(shape))};
  for (int axis = 1; axis < form.rank; ++axis) {
    const Divisor length = divisor(shape[axis]);
    for (const Word word : {Word(length.value), length.magic, Word(length.shift)})
      words.push_back(word);
  }
  Launch launch;
  for (std::size_t i = 0; i < views.size(); ++i) {
    const View& view = views[i];
    const Access access = access_for(view, width);
    form.operands.push_back({view.dtype, access});
    const void* data = i < sources.size() ? launch.reads(view) : launch.writes(view);
    words.push_back(access == Access::immediate ? sources[i].bits : reinterpret_cast<Word>(data));
    if (access > Access::dense) words.append(view.strides.begin(), view.strides.end());
  }
  if (words.size() > most_words) throw Unsupported();
  launch.run({&kernel_for(program, form), threads(element_count(shape) / width)}, words.data(),
             words.size() * sizeof(Word));
}

}  // namespace

Source source_for(const Node& in, const Shape& shape) {
  const bool is_single =
      std::ranges::all_of(Layout(in.shape, in.strides).strides,
                          [&](Index stride) { return stride == 0 || in.size == 1; });
  if (in.buffer.is_on_device() || !is_single) return {on_device(in).broadcast(shape)};
  Source source{{nullptr, nullptr, in.dtype, shape, Strides(shape.size(), 0)}};
  std::memcpy(&source.bits, in.data, size_of(in.dtype));
  return source;
}

void launch_program(const Program& program, std::span<const Source> sources,
                    std::span<const View> outputs) {
  const Index size = outputs[0].size();
  if (size == 0) return;
  SmallVector<View, 8> views;
  for (const Source& source : sources) views.push_back(source.view);
  views.append(outputs.begin(), outputs.end());
  merge_axes(views);

  Index narrowest = 8;
  for (const View& view : views) {
    if (view.block != nullptr) narrowest = std::min(narrowest, view.item_size());
  }
  const int width = size < packed_from ? 1 : widest_pack(narrowest);
  const Index length = views.back().shape.back();
  const Index tail = views.back().rank() == 1 ? length % width : 0;
  for (View& view : views) view.shape.back() -= tail;
  const bool has_packs = std::all_of(views.begin() + sources.size(), views.end(),
                                     [=](const View& out) { return out.has_packs_of(width); });
  launch_merged(program, sources, views, has_packs ? width : 1);
  if (tail == 0) return;
  for (View& view : views)
    view = view.with({tail}, view.strides, (length - tail) * view.strides[0]);
  launch_merged(program, sources, views, 1);
}

}  // namespace treadle::cuda
