// Runs `fast.cuda_kernel` and `precompiled_cuda_kernel`. Metal kernels are left to the CPU.

#include "ops/custom_kernel.h"

#include <algorithm>
#include <bit>
#include <cmath>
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

void check_shared_bytes(const char* op, const std::string& name, Index bytes) {
  require<std::runtime_error>(bytes <= driver().most_shared_bytes, op,
                              "kernel '{}' asks for {} bytes of shared memory, and the GPU has {}",
                              name, bytes, driver().most_shared_bytes);
}

const Kernel& kernel_for(const KernelVariant& variant) {
  static auto& known = *new std::unordered_map<std::string, Kernel>;
  if (variant.on_gpu != nullptr) return *static_cast<const Kernel*>(variant.on_gpu);
  static const auto& options = *new std::vector(include_options());
  if (options.empty()) throw Unsupported();
  const jit::Source& source = variant.source;
  check_shared_bytes("cuda_kernel", source.name, source.shared_bytes);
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

std::vector<View> input_views(const Call& call, bool ensure_row_contiguous) {
  std::vector<View> inputs;
  for (const Array& input : call.inputs) {
    // Kernels keep offsets in unsigned variables, so they get no negative strides.
    const View view = on_device(node(input));
    const bool keeps_layout =
        !ensure_row_contiguous && std::ranges::none_of(view.strides, [](Index s) { return s < 0; });
    inputs.push_back(keeps_layout ? view : dense(view));
  }
  return inputs;
}

// Whole blocks that cover the launch's threads. Throws `Unsupported` if no grid has that many.
Grid grid_of(const fast::KernelLaunch& launch, Index shared_bytes) {
  Index sides[3];
  Index blocks[3];
  for (int axis = 0; axis < 3; ++axis) {
    sides[axis] = std::max<Index>(1, std::min(launch.threadgroup[axis], launch.grid[axis]));
    blocks[axis] = ceil_div(launch.grid[axis], sides[axis]);
  }
  if (sides[2] > 64) throw Unsupported();
  const bool is_empty = std::ranges::count(launch.grid, 0) > 0;
  return {is_empty ? dimensions(0) : dimensions(blocks[0], blocks[1], blocks[2]),
          dimensions(sides[0], sides[1], sides[2]), static_cast<unsigned>(shared_bytes)};
}

std::vector<View> output_views(const Call& call, const fast::KernelLaunch& launch,
                               const api::Dimensions& block) {
  // The last block may run past the grid, and many kernels then write past their output.
  const Index spare = launch.grid[0] % block.x != 0 ? block.x * block.y * block.z : 0;
  std::vector<View> outputs;
  for (const Array& output : call.outputs) {
    outputs.push_back(allocate_on_device(node(output), spare));
    if (launch.init_value)
      copy_into(outputs.back(), node(Array(*launch.init_value, output.dtype())));
  }
  return outputs;
}

void custom_kernel(const KernelCall& op, const Call& call) {
  const auto& definition = *op.definition;
  if (definition.language != jit::Language::cuda) throw Unsupported();
  const Kernel& compiled = kernel_for(*op.variant);
  const Grid grid = grid_of(op.launch, definition.shared_memory);
  const std::vector<View> inputs = input_views(call, definition.text.ensure_row_contiguous);
  const std::vector<View> outputs = output_views(call, op.launch, grid.threads);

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
  launch.run({&compiled, grid}, words.data(), words.size() * sizeof(Word));
}

constexpr const char* precompiled_op = "precompiled_cuda_kernel";

// Where a parameter lies among a launch's bytes.
struct Slot {
  std::size_t offset = 0;
  std::size_t size = 0;
};

struct LoadedKernel {
  Kernel kernel;
  std::vector<Slot> parameters;
};

std::vector<Slot> parameters_of(Handle function) {
  std::vector<Slot> slots;
  while (true) {
    Slot slot;
    const api::Status status =
        driver().cuFuncGetParamInfo(function, slots.size(), &slot.offset, &slot.size);
    if (status == api::invalid_value) return slots;  // It has no more.
    check(status, "read a kernel's parameters");
    slots.push_back(slot);
  }
}

const LoadedKernel& loaded(const fast::PrecompiledKernel& given) {
  static auto& known = *new std::unordered_map<std::string, LoadedKernel>;
  const std::string key = std::to_string(given.shared_memory) + ' ' + given.name + ' ' + given.code;
  if (const auto found = known.find(key); found != known.end()) return found->second;
  check_shared_bytes(precompiled_op, given.name, given.shared_memory);
  const Handle function =
      load(given.name, given.code, static_cast<int>(given.shared_memory)).function;
  return known[key] = {{function, false}, parameters_of(function)};
}

// A parameter of `size` bytes with that value, in the low bytes; or nothing if it holds no such.
std::optional<Word> encoded(const Scalar& value, std::size_t size) {
  if (value.kind() == Scalar::Kind::real) {
    if (size == sizeof(float))
      return std::bit_cast<std::uint32_t>(static_cast<float>(value.real()));
    if (size == sizeof(double)) return std::bit_cast<Word>(value.real());
    return std::nullopt;
  }
  if (size > sizeof(Word)) return std::nullopt;
  // The parameter may be signed or unsigned.
  const double range = std::ldexp(1, static_cast<int>(8 * size));
  const bool fits = size == sizeof(Word) || (value.real() >= -range / 2 && value.real() < range);
  return fits ? std::optional<Word>(value.bits()) : std::nullopt;
}

void precompiled_kernel(const PrecompiledCall& op, const Call& call) {
  const auto& [kernel, parameters] = loaded(op.kernel);
  const std::string& name = op.kernel.name;
  require(parameters.size() == call.inputs.size() + call.outputs.size() + op.scalars.size(),
          precompiled_op, "kernel '{}' has {} parameters, got {} inputs, {} outputs and {} scalars",
          name, parameters.size(), call.inputs.size(), call.outputs.size(), op.scalars.size());
  Grid grid;
  try {
    grid = grid_of(op.launch, op.kernel.shared_memory);
  } catch (const Unsupported&) {
    fail(precompiled_op,
         "a launch has at most 65535 blocks along y or z, and 64 threads along a "
         "block's z; got the grid {} and the threadgroup {}",
         Shape(op.launch.grid.begin(), op.launch.grid.end()),
         Shape(op.launch.threadgroup.begin(), op.launch.threadgroup.end()));
  }

  Launch launch;
  std::vector<Word> values;
  const auto add_pointer = [&](const void* data) {
    const std::size_t size = parameters[values.size()].size;
    require(size == sizeof data, precompiled_op,
            "parameter {} of kernel '{}' has {} bytes, so it is no pointer to an array",
            values.size(), name, size);
    values.push_back(reinterpret_cast<Word>(data));
  };
  for (const View& input : input_views(call, op.kernel.ensure_row_contiguous))
    add_pointer(launch.reads(input));
  for (const View& output : output_views(call, op.launch, grid.threads))
    add_pointer(launch.writes(output));
  for (const Scalar& scalar : op.scalars) {
    const std::size_t size = parameters[values.size()].size;
    const std::optional<Word> value = encoded(scalar, size);
    if (!value) {
      fail(precompiled_op, "parameter {} of kernel '{}' has {} bytes, and cannot hold {}",
           values.size(), name, size, scalar.real());
    }
    values.push_back(*value);
  }

  std::vector<char> bytes(parameters.back().offset + parameters.back().size);
  for (std::size_t i = 0; i < values.size(); ++i)
    std::memcpy(&bytes[parameters[i].offset], &values[i], parameters[i].size);
  launch.run({&kernel, grid}, bytes.data(), bytes.size());
}

}  // namespace

void add_custom_kernel(Routines& routines) {
  routines.add<KernelCall, custom_kernel>();
  routines.add<PrecompiledCall, precompiled_kernel>(true);
}

}  // namespace treadle::cuda
