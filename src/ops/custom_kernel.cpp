#include "ops/custom_kernel.h"

#include <algorithm>
#include <cstdio>
#include <unordered_set>

#include "jit/tokens.h"
#include "runtime/system.h"

namespace treadle {
namespace {

using fast::CustomKernel;
using fast::KernelLaunch;
using fast::KernelSource;
using Definition = CustomKernel::Definition;
using Part = KernelArgument::Part;

constexpr Index most_shared_memory = Index{1} << 20;

void check_names(const char* op, const KernelSource& text,
                 const std::vector<fast::TemplateArgument>& template_arguments) {
  jit::Names seen;
  const auto check = [&](const std::string& name) {
    require(jit::is_identifier(name), op,
            "the name of an input, output or template argument must be an identifier, got '{}'",
            name);
    require(seen.insert(name).second, op, "kernel '{}' has two arguments named '{}'", text.name,
            name);
  };
  for (const std::string& name : text.input_names) check(name);
  for (const std::string& name : text.output_names) check(name);
  for (const fast::TemplateArgument& argument : template_arguments) check(argument.first);
}

// All of a kernel's text, with a zero byte after each piece.
std::string flattened(const KernelSource& text) {
  std::string all = text.name + '\0' + text.header + '\0' + text.source + '\0';
  for (const std::string& name : text.input_names) all += name + '\0';
  for (const std::string& name : text.output_names) all += name + '\0';
  return all;
}

// The kernels that this process has defined itself.
struct KnownKernels {
  std::mutex mutex;
  std::unordered_set<std::string> texts;
};
KnownKernels& known_kernels() {
  static auto* const known = new KnownKernels;
  return *known;
}

void check_shared_memory(const char* op, Index bytes) {
  require(bytes >= 0 && bytes <= most_shared_memory, op,
          "shared_memory must be from 0 to {} bytes, got {}", most_shared_memory, bytes);
}

CustomKernel define(KernelSource text, jit::Language language, bool atomic_outputs,
                    fast::MathMode math_mode, Index shared_memory) {
  const char* op = jit::op_name(language);
  require(!text.output_names.empty(), op, "kernel '{}' must have at least one output", text.name);
  check_names(op, text, {});
  for (const std::string* part : {&text.name, &text.header, &text.source})
    require(part->find('\0') == std::string::npos, op,
            "a kernel's name, header and source must hold no zero byte");
  check_shared_memory(op, shared_memory);
  const std::lock_guard lock(known_kernels().mutex);
  known_kernels().texts.insert(flattened(text));
  return CustomKernel(std::shared_ptr<const Definition>(
      new Definition{std::move(text), language, atomic_outputs, math_mode, shared_memory}));
}

void check_counts(const char* op, const KernelSource& text, const Arrays& inputs,
                  const KernelLaunch& launch) {
  require(inputs.size() == text.input_names.size(), op,
          "kernel '{}' has {} input_names, got {} inputs", text.name, text.input_names.size(),
          inputs.size());
  const std::size_t outputs = text.output_names.size();
  require(launch.output_shapes.size() == outputs && launch.output_dtypes.size() == outputs, op,
          "kernel '{}' has {} output_names, got {} output_shapes and {} output_dtypes", text.name,
          outputs, launch.output_shapes.size(), launch.output_dtypes.size());
}

void check_threads(const char* op, const KernelLaunch& launch) {
  jit::check_grid(op, {launch.grid, launch.threadgroup});
  const bool has_threads = std::ranges::count(launch.grid, 0) == 0;
  for (const Shape& shape : launch.output_shapes) {
    require(checked_count(op, shape) == 0 || has_threads || launch.init_value, op,
            "the grid {} has no threads to write an output of shape {}",
            Shape(launch.grid.begin(), launch.grid.end()), shape);
  }
}

std::vector<Spec> output_specs(const KernelLaunch& launch) {
  std::vector<Spec> specs;
  for (std::size_t i = 0; i < launch.output_shapes.size(); ++i)
    specs.push_back({launch.output_shapes[i], launch.output_dtypes[i]});
  return specs;
}

[[noreturn]] void refuse_derivative(const char* op, const std::string& name) {
  fail(op, "kernel '{}' has no derivative; give it one with custom_function", name);
}

bool is_scalar(const Definition& definition, const Array& input) {
  return definition.language == jit::Language::metal && input.ndim() == 0;
}

bool fills_simd_groups(const Definition& definition, const KernelLaunch& launch) {
  return jit::fills_simd_groups({launch.grid, launch.threadgroup}, definition.language);
}

// An input that keeps its layout may span any number of bytes.
bool has_short_arrays(const Definition& definition, const Arrays& inputs,
                      const KernelLaunch& launch) {
  const auto is_short = [](const Shape& shape, Dtype dtype) {
    return checked_count("custom_kernel", shape) <=
           jit::most_short_bytes / static_cast<Index>(size_of(dtype));
  };
  bool are_short = definition.text.ensure_row_contiguous;
  for (const Array& input : inputs) are_short &= is_short(input.shape(), input.dtype());
  for (std::size_t i = 0; i < launch.output_shapes.size(); ++i)
    are_short &= is_short(launch.output_shapes[i], launch.output_dtypes[i]);
  return are_short;
}

// All that the generated source depends on, beside the definition.
std::string variant_key(const Definition& definition, const Arrays& inputs,
                        const KernelLaunch& launch) {
  std::string key = {static_cast<char>(fills_simd_groups(definition, launch)),
                     static_cast<char>(has_short_arrays(definition, inputs, launch))};
  for (const Array& input : inputs)
    key += static_cast<char>(2 * static_cast<int>(input.dtype()) + is_scalar(definition, input));
  for (const Dtype dtype : launch.output_dtypes) key += static_cast<char>(dtype);
  for (const auto& [name, value] : launch.template_arguments) {
    key += name + static_cast<char>(value.index());
    key +=
        std::visit([](auto held) { return std::to_string(static_cast<int>(held)); }, value) + ' ';
  }
  return key;
}

std::shared_ptr<const KernelVariant> new_variant(const Definition& definition, const Arrays& inputs,
                                                 const KernelLaunch& launch) {
  using Kind = jit::Parameter::Kind;
  const KernelSource& text = definition.text;
  check_names(jit::op_name(definition.language), text, launch.template_arguments);
  jit::Source source{.language = definition.language,
                     .name = text.name,
                     .header = text.header,
                     .body = text.source,
                     .template_arguments = launch.template_arguments,
                     .math = static_cast<jit::Math>(definition.math_mode),
                     .shared_bytes = definition.shared_memory,
                     .fills_simd_groups = fills_simd_groups(definition, launch),
                     .has_short_arrays = has_short_arrays(definition, inputs, launch)};
  std::vector<KernelArgument> arguments;
  const auto add = [&](const std::string& name, Kind kind, Dtype dtype, KernelArgument argument) {
    source.parameters.push_back({name, kind, dtype});
    arguments.push_back(argument);
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Kind kind = is_scalar(definition, inputs[i]) ? Kind::scalar : Kind::input;
    add(text.input_names[i], kind, inputs[i].dtype(), {Part::input, i});
  }
  for (std::size_t i = 0; i < text.output_names.size(); ++i) {
    const Kind kind = definition.atomic_outputs ? Kind::atomic_output : Kind::output;
    add(text.output_names[i], kind, launch.output_dtypes[i], {Part::output, i});
  }
  const auto add_if_used = [&](const char* suffix, Kind kind, Dtype dtype,
                               KernelArgument argument) {
    const std::string name = text.input_names[argument.array] + suffix;
    const bool is_taken =
        std::ranges::count(source.parameters, name, &jit::Parameter::name) > 0 ||
        std::ranges::count(launch.template_arguments, name, &fast::TemplateArgument::first) > 0;
    if (!is_taken && text.source.find(name) != std::string::npos) add(name, kind, dtype, argument);
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    add_if_used("_shape", Kind::axis_list, Dtype::int32, {Part::shape, i});
    add_if_used("_strides", Kind::axis_list, Dtype::int64, {Part::strides, i});
    add_if_used("_ndim", Kind::scalar, Dtype::int32, {Part::ndim, i});
  }
  return std::shared_ptr<const KernelVariant>(
      new KernelVariant{std::move(source), std::move(arguments)});
}

std::shared_ptr<const KernelVariant> variant_for(const Definition& definition, const Arrays& inputs,
                                                 const KernelLaunch& launch) {
  const std::string key = variant_key(definition, inputs, launch);
  const std::lock_guard lock(definition.mutex);
  std::shared_ptr<const KernelVariant>& variant = definition.variants[key];
  if (!variant) variant = new_variant(definition, inputs, launch);
  return variant;
}

// A recipe holds text as a list of bytes.
Attribute text_attribute(const std::string& text) {
  Shape bytes;
  for (const unsigned char byte : text) bytes.push_back(byte);
  return bytes;
}

class RecipeReader {
 public:
  explicit RecipeReader(const Ingredients& in) : in_(in) {}

  int integer() { return in_.integer(next_++); }
  int below(int count) {
    const int value = integer();
    require(value >= 0 && value < count, "custom_kernel", "the attribute {} is out of range",
            value);
    return value;
  }
  double real() { return in_.real(next_++); }
  Dtype dtype() { return in_.dtype(next_++); }
  const Shape& shape() { return in_.shape(next_++); }
  std::string text() {
    std::string read;
    for (const Index byte : shape()) read += static_cast<char>(byte);
    return read;
  }
  std::array<Index, 3> extent() {
    const Shape& lengths = shape();
    require(lengths.size() == 3, "custom_kernel", "a grid has three lengths, got {}", lengths);
    return {lengths[0], lengths[1], lengths[2]};
  }

 private:
  const Ingredients& in_;
  std::size_t next_ = 0;
};

// A file may say anything, and a kernel can do anything.
void require_trusted(const KernelSource& text) {
  const std::lock_guard lock(known_kernels().mutex);
  require<std::runtime_error>(
      known_kernels().texts.contains(flattened(text)) || environment_flag("TREADLE_TRUST_KERNELS"),
      "import_function",
      "the function holds the custom kernel '{}', which would run as native code; if you trust the "
      "file, set TREADLE_TRUST_KERNELS=1",
      text.name);
}

const Builder custom_kernel_builder("custom_kernel", [](const Ingredients& in) -> Arrays {
  RecipeReader read(in);
  const Arrays inputs = in.inputs();
  KernelSource text{read.text(), {}, {}, read.text(), read.text(), read.integer() != 0};
  const auto language = static_cast<jit::Language>(read.below(2));
  const bool atomic_outputs = read.integer() != 0;
  const auto math_mode = static_cast<fast::MathMode>(read.below(3));
  const int shared_memory = read.integer();
  KernelLaunch launch{{}, {}, read.extent(), read.extent()};
  if (read.integer() != 0) launch.init_value = read.real();
  for (std::size_t i = 0; i < inputs.size(); ++i) text.input_names.push_back(read.text());
  for (int left = read.integer(); left > 0; --left) {
    text.output_names.push_back(read.text());
    launch.output_shapes.push_back(read.shape());
    launch.output_dtypes.push_back(read.dtype());
  }
  for (int left = read.integer(); left > 0; --left) {
    auto& value = launch.template_arguments.emplace_back(read.text(), false).second;
    switch (read.below(3)) {
      case 0: value = read.integer() != 0; break;
      case 1: value = read.integer(); break;
      default: value = read.dtype();
    }
  }
  require_trusted(text);
  return define(std::move(text), language, atomic_outputs, math_mode, shared_memory)(inputs,
                                                                                     launch);
});

}  // namespace

// Two threads may both compile it, so that neither holds a lock for that long.
const jit::Kernel& KernelVariant::on_cpu() const {
  const jit::Kernel* known = compiled.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  auto fresh = std::make_unique<const jit::Kernel>(source);
  return compiled.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

Recipe KernelCall::recipe(const Site& /*site*/) const {
  const KernelSource& text = definition->text;
  std::vector<Attribute> all = {text_attribute(text.name),
                                text_attribute(text.source),
                                text_attribute(text.header),
                                Index{text.ensure_row_contiguous},
                                static_cast<Index>(definition->language),
                                Index{definition->atomic_outputs},
                                static_cast<Index>(definition->math_mode),
                                definition->shared_memory,
                                Shape(launch.grid.begin(), launch.grid.end()),
                                Shape(launch.threadgroup.begin(), launch.threadgroup.end()),
                                Index{launch.init_value.has_value()}};
  if (launch.init_value) all.emplace_back(*launch.init_value);
  for (const std::string& input : text.input_names) all.push_back(text_attribute(input));
  all.emplace_back(std::ssize(text.output_names));
  for (std::size_t i = 0; i < text.output_names.size(); ++i) {
    all.insert(all.end(), {text_attribute(text.output_names[i]), launch.output_shapes[i],
                           attribute(launch.output_dtypes[i])});
  }
  all.emplace_back(std::ssize(launch.template_arguments));
  for (const auto& [parameter, value] : launch.template_arguments) {
    all.insert(all.end(), {text_attribute(parameter), static_cast<Index>(value.index()),
                           std::visit([](auto held) { return static_cast<Index>(held); }, value)});
  }
  return {"custom_kernel", std::move(all)};
}

Arrays KernelCall::decompose(const Inputs& /*inputs*/) const {
  refuse_derivative(jit::op_name(definition->language), definition->text.name);
}

Arrays PrecompiledCall::decompose(const Inputs& /*inputs*/) const {
  refuse_derivative("precompiled_cuda_kernel", kernel.name);
}

Arrays fast::CustomKernel::operator()(const Arrays& inputs, const KernelLaunch& launch,
                                      Stream s) const {
  const char* op = jit::op_name(definition_->language);
  check_counts(op, definition_->text, inputs, launch);
  check_threads(op, launch);
  auto call = std::make_shared<KernelCall>();
  call->definition = definition_;
  call->variant = variant_for(*definition_, inputs, launch);
  call->launch = launch;
  for (const auto& [part, array] : call->variant->arguments) {
    if (part != Part::shape) continue;
    const Shape& shape = inputs[array].shape();
    require(std::ranges::all_of(shape, std::in_range<int, Index>), op,
            "'{}_shape' holds 32-bit lengths, got {}", definition_->text.input_names[array], shape);
  }
  const bool is_native =
      definition_->language == jit::Language::cuda && s.device().type == DeviceType::gpu;
  // Compiling now shows a fault at the line that has it.
  const std::string& code = is_native ? definition_->text.source : call->variant->on_cpu().code();
  if (launch.verbose) {
    std::printf("Generated source code for `%s`:\n%s", definition_->text.name.c_str(),
                code.c_str());
    std::fflush(stdout);
  }
  return make_arrays(output_specs(launch), std::move(call), Inputs(inputs.begin(), inputs.end()),
                     s);
}

CustomKernel fast::metal_kernel(KernelSource source, bool atomic_outputs, MathMode math_mode) {
  return define(std::move(source), jit::Language::metal, atomic_outputs, math_mode, 0);
}

CustomKernel fast::cuda_kernel(KernelSource source, Index shared_memory) {
  return define(std::move(source), jit::Language::cuda, false, MathMode::safe, shared_memory);
}

Arrays fast::precompiled_cuda_kernel(PrecompiledKernel kernel, const Arrays& inputs,
                                     std::vector<Scalar> scalars, const KernelLaunch& launch,
                                     Stream s) {
  constexpr const char* op = "precompiled_cuda_kernel";
  require(!kernel.code.empty(), op, "kernel '{}' has no code", kernel.name);
  require(launch.template_arguments.empty(), op, "compiled code takes no template arguments");
  require(
      !launch.output_shapes.empty() && launch.output_shapes.size() == launch.output_dtypes.size(),
      op,
      "there must be an output, and a dtype for each; got {} output_shapes and {} output_dtypes",
      launch.output_shapes.size(), launch.output_dtypes.size());
  require(std::ranges::count(scalars, Scalar::Kind::complex, &Scalar::kind) == 0, op,
          "a scalar must be a bool, an integer or a real number, got a complex one");
  check_shared_memory(op, kernel.shared_memory);
  check_threads(op, launch);
  const bool has_gpu = is_available({DeviceType::gpu});
  require<std::runtime_error>(
      has_gpu && s.device().type == DeviceType::gpu, op,
      "kernel '{}' is code for an NVIDIA GPU, and {}; cuda_kernel runs CUDA source on the CPU too",
      kernel.name, has_gpu ? "the stream is the CPU's" : "none is in use");
  auto call = std::make_shared<PrecompiledCall>();
  call->kernel = std::move(kernel);
  call->scalars = std::move(scalars);
  call->launch = launch;
  return make_arrays(output_specs(launch), std::move(call), Inputs(inputs.begin(), inputs.end()),
                     s);
}

}  // namespace treadle
