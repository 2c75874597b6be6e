// Runs `fast.cuda_kernel` natively. Metal kernels are left to the CPU.

#include "ops/custom_kernel.h"

#include <algorithm>
#include <cstring>

#include "backends/cuda/backend.h"
#include "jit/tokens.h"
#include "runtime/system.h"

namespace treadle::cuda {
namespace {

namespace fs = std::filesystem;
using Part = KernelArgument::Part;
using Kind = jit::Parameter::Kind;

constexpr std::size_t most_axes = 10;  // As in the preamble.
constexpr const char* preamble = R"(#include "custom.cuh"
template <class T>
struct TreadleAxes {
  T values[10];
  const T* data() const { return values; }
  operator const T*() const { return values; }
};
)";

// The options that find the runtime's headers and CCCL's, which those include; or none. Both come
// from one toolkit. PyTorch's wheels have only the first.
std::vector<std::string> include_options() {
  const auto holds = [](const fs::path& folder, const char* header) {
    std::error_code ignored;
    return folder.is_absolute() && fs::exists(folder / header, ignored);
  };
  const fs::path& library = driver().nvrtc_folder;
  for (const fs::path& runtime :
       {library / "../include", library / "../../cuda_runtime/include",
        fs::path(environment("CUDA_HOME")) / "include", fs::path("/usr/local/cuda/include")}) {
    if (!holds(runtime, "cooperative_groups.h")) continue;
    for (const fs::path& cccl : {runtime / "cccl", runtime, runtime / "../../cuda_cccl/include"}) {
      if (holds(cccl, "cuda/std/cstdint")) return {"-I" + runtime.native(), "-I" + cccl.native()};
    }
  }
  return {};
}

std::string text_of(const jit::Source& source, const std::string& name) {
  std::string members;
  std::string bindings;
  for (const auto& [argument, value] : source.template_arguments) {
    const auto* dtype = std::get_if<Dtype>(&value);
    const std::string number = std::visit([](auto x) { return std::to_string(int(x)); }, value);
    bindings += dtype != nullptr
                    ? "typename " + argument + " = " + jit::type_name(*dtype) + ", "
                    : (value.index() == 0 ? "bool " : "int ") + argument + " = " + number + ", ";
  }
  std::string parameters;
  std::string passed;
  for (const auto& [parameter, kind, dtype] : source.parameters) {
    const std::string element = jit::type_name(dtype);
    const std::string type = kind == Kind::axis_list ? "TreadleAxes<" + element + ">"
                             : kind == Kind::scalar  ? element
                             : kind == Kind::output  ? element + "*"
                                                     : "const " + element + "*";
    members += "  alignas(8) " + type + " " + parameter + ";\n";
    parameters += (parameters.empty() ? "" : ", ") +
                  (kind == Kind::axis_list ? "const " + type + "&" : type) + " " + parameter;
    passed += (passed.empty() ? "given." : ", given.") + parameter;
  }
  return preamble + ("#line 1 \"header\"\n" + source.header) + "\n\n#line 1 \"signature\"\n" +
         "template <" + bindings + "typename = void>\n__forceinline__ void treadle_body(" +
         parameters + ") {\n{\n#line 1 \"source\"\n" + source.body +
         "\n\n}\n}\n#line 1 \"entry\"\n" + "struct TreadleGiven {\n" + members +
         "};\nextern \"C\" __global__ void " + name +
         "(const __grid_constant__ TreadleGiven given) {\n  treadle_body(" + passed + ");\n}\n";
}

const Kernel& kernel_for(const KernelVariant& variant) {
  static auto& known = *new std::unordered_map<std::string, Kernel>;
  if (variant.on_gpu != nullptr) return *static_cast<const Kernel*>(variant.on_gpu);
  static const auto& options = *new std::vector(include_options());
  if (options.empty()) throw Unsupported();
  const jit::Source& source = variant.source;
  require<std::runtime_error>(source.shared_bytes <= driver().most_shared_bytes, "cuda_kernel",
                              "kernel '{}' asks for {} bytes of shared memory, and the GPU has {}",
                              source.name, source.shared_bytes, driver().most_shared_bytes);
  const std::string name =
      "custom_kernel" + (jit::is_identifier("_" + source.name) ? "_" + source.name : "");
  const std::string text = text_of(source, name);
  const std::string key = std::to_string(source.shared_bytes) + text;
  if (!known.contains(key)) {
    known[key] = {
        compile("cuda_kernel", name, text, options, static_cast<int>(source.shared_bytes)).function,
        false};
  }
  variant.on_gpu = &known[key];
  return known[key];
}

template <class T>
void append_axes(std::vector<Word>& words, const Shape& values) {
  if (values.size() > most_axes) throw Unsupported();
  T list[most_axes] = {};
  constexpr std::size_t count = most_axes * sizeof(T) / sizeof(Word);
  std::ranges::transform(values, list, [](Index value) { return static_cast<T>(value); });
  words.resize(words.size() + count);
  std::memcpy(&*(words.end() - count), list, sizeof list);
}

void custom_kernel(const KernelCall& op, const Call& call) {
  const auto& definition = *op.definition;
  if (definition.language != jit::Language::cuda) throw Unsupported();
  const Kernel& compiled = kernel_for(*op.variant);
  std::vector<View> inputs;
  for (const Array& input : call.inputs) {
    // Kernels keep offsets in unsigned variables, so they get no negative strides.
    const View view = on_device(node(input));
    const bool keeps_layout = !definition.text.ensure_row_contiguous &&
                              std::ranges::none_of(view.strides, [](Index s) { return s < 0; });
    inputs.push_back(keeps_layout ? view : dense(view));
  }
  const auto& [wanted, group] = std::pair(op.launch.grid, op.launch.threadgroup);
  Index sides[3];
  Index blocks[3];
  for (int axis = 0; axis < 3; ++axis) {
    sides[axis] = std::max<Index>(1, std::min(group[axis], wanted[axis]));
    blocks[axis] = ceil_div(wanted[axis], sides[axis]);
  }
  if (sides[2] > 64) throw Unsupported();

  std::vector<View> outputs;
  for (const Array& output : call.outputs) {
    // The last block may run past the grid, and many kernels then write past their output.
    const Index spare = wanted[0] % sides[0] != 0 ? sides[0] * sides[1] * sides[2] : 0;
    outputs.push_back(allocate_on_device(node(output), spare));
    if (op.launch.init_value)
      copy_into(outputs.back(), node(Array(*op.launch.init_value, output.dtype())));
  }
  if (blocks[0] * blocks[1] * blocks[2] == 0) return;

  Launch launch;
  std::vector<Word> words;
  for (const auto& [part, array] : op.variant->arguments) {
    switch (part) {
      case Part::input: words.push_back(reinterpret_cast<Word>(launch.reads(inputs[array]))); break;
      case Part::shape: append_axes<int>(words, inputs[array].shape); break;
      case Part::strides: append_axes<Index>(words, inputs[array].strides); break;
      case Part::ndim: words.push_back(inputs[array].rank()); break;
      case Part::output:
        words.push_back(reinterpret_cast<Word>(launch.writes(outputs[array])));
        break;
    }
  }
  launch.run(
      {&compiled,
       {dimensions(blocks[0], blocks[1], blocks[2]), dimensions(sides[0], sides[1], sides[2]),
        static_cast<unsigned>(definition.shared_memory)}},
      words.data(), words.size() * sizeof(Word));
}

}  // namespace

void add_custom_kernel(Routines& routines) { routines.add<KernelCall, custom_kernel>(); }

}  // namespace treadle::cuda
