#include "treadle/custom_kernel.h"

#include <map>

#include "bindings.h"
#include "treadle/profile.h"

namespace treadle::python {
namespace {

using Names = std::vector<std::string>;
using KernelInputs = nb::typed<nb::sequence, ArrayLike>;

template <class... Values>
[[noreturn]] void refuse(const char* pattern, const Values&... values) {
  throw std::invalid_argument(nb::str(pattern).format(values...).c_str());
}

fast::MathMode math_mode_of(const std::optional<nb::dict>& options) {
  const std::map<std::string, fast::MathMode> modes = {{"safe", fast::MathMode::safe},
                                                       {"relaxed", fast::MathMode::relaxed},
                                                       {"fast", fast::MathMode::fast}};
  fast::MathMode mode = fast::MathMode::safe;
  for (const auto [key, value] : options.value_or(nb::dict())) {
    if (!key.equal(nb::str("math_mode")))
      refuse("[metal_kernel] the only compile option is 'math_mode', got {!r}", key);
    const auto found = modes.find(nb::str(value).c_str());
    if (found == modes.end())
      refuse("[metal_kernel] math_mode must be 'safe', 'relaxed' or 'fast', got {!r}", value);
    mode = found->second;
  }
  return mode;
}

fast::TemplateArgument template_argument(const std::string& name, nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return {name, nb::cast<bool>(value)};
  if (nb::isinstance<DtypeObject>(value)) return {name, nb::cast<DtypeObject>(value).dtype};
  int number = 0;
  if (PyIndex_Check(value.ptr()) == 0 || !nb::try_cast(value, number)) {
    refuse(
        "[custom_kernel] the template argument '{}' must be a bool, a 32-bit int or a Dtype, got "
        "{!r}",
        name, value);
  }
  return {name, number};
}

std::array<Index, 3> extent_of(const char* role, const Shape& lengths) {
  if (lengths.size() != 3)
    refuse("[custom_kernel] the {} must have three lengths, got {}", role, lengths);
  return {lengths[0], lengths[1], lengths[2]};
}

Stream stream_of(nb::handle stream) {
  if (stream.is_none()) return {};
  std::exception_ptr error;
  const std::optional<Stream> given = as_stream(stream, error);
  if (error) std::rethrow_exception(error);
  if (!given) throw nb::type_error("[custom_kernel] the stream must be a Stream or a Device");
  return *given;
}

Arrays arrays_of(const KernelInputs& inputs) {
  if (as_array(inputs) != nullptr) throw nb::type_error("[custom_kernel] inputs must be a list");
  Arrays arrays;
  for (const nb::handle input : inputs) {
    const Array* array = as_array(input);
    arrays.push_back(array != nullptr ? *array : nb::cast<Array>(nb::type<Array>()(input)));
  }
  return arrays;
}

Arrays call(const fast::CustomKernel& kernel, const KernelInputs& inputs,
            std::vector<Shape> output_shapes, std::vector<Dtype> output_dtypes, const Shape& grid,
            const Shape& threadgroup,
            const std::optional<std::vector<std::pair<std::string, nb::object>>>& templates,
            std::optional<double> init_value, bool verbose, nb::handle stream) {
  const Arrays arrays = arrays_of(inputs);
  fast::KernelLaunch launch{std::move(output_shapes),
                            std::move(output_dtypes),
                            extent_of("grid", grid),
                            extent_of("threadgroup", threadgroup),
                            {},
                            init_value,
                            verbose};
  if (templates) {
    for (const auto& [name, value] : *templates)
      launch.template_arguments.push_back(template_argument(name, value));
  }
  const Stream s = stream_of(stream);
  Arrays outputs;
  without_gil([&] { outputs = kernel(arrays, launch, s); });  // It may run the compiler.
  return outputs;
}

Arrays call_precompiled(std::string name, const nb::bytes& code, const KernelInputs& inputs,
                        std::vector<Shape> output_shapes, std::vector<Dtype> output_dtypes,
                        std::vector<Scalar> scalars, const Shape& grid, const Shape& threadgroup,
                        Index shared_memory, std::optional<double> init_value,
                        bool ensure_row_contiguous, nb::handle stream) {
  const fast::KernelLaunch launch{.output_shapes = std::move(output_shapes),
                                  .output_dtypes = std::move(output_dtypes),
                                  .grid = extent_of("grid", grid),
                                  .threadgroup = extent_of("threadgroup", threadgroup),
                                  .init_value = init_value};
  return fast::precompiled_cuda_kernel(
      {std::move(name), {code.c_str(), code.size()}, shared_memory, ensure_row_contiguous},
      arrays_of(inputs), std::move(scalars), launch, stream_of(stream));
}

}  // namespace

void bind_custom_kernel(nb::module_& core) {
  const auto none = nb::none();
  auto m = nb::borrow<nb::module_>(core.attr("fast"));
  nb::class_<fast::CustomKernel>(m, "_Kernel", "What `metal_kernel` and `cuda_kernel` give.")
      .def("__call__", call, nb::kw_only(), "inputs"_a, "output_shapes"_a, "output_dtypes"_a,
           "grid"_a, "threadgroup"_a, "template"_a = none, "init_value"_a = none,
           "verbose"_a = false, "stream"_a = none,
           Docstring("Launches the kernel.")
               .arg("inputs", "An array or a number for each input name.")
               .arg("output_shapes", "The shape of each output.")
               .arg("output_dtypes", "The dtype of each.")
               .arg("grid", "The threads along x, y and z.")
               .arg("threadgroup", "The threads of a group along each, at most 1024 in all.")
               .arg("template", "Pairs of a name and a bool, an int or a dtype.")
               .arg("init_value",
                    "What fills the outputs first. Without it, what is not written is arbitrary.")
               .arg("verbose", "Whether to print the generated source.")
               .stream()
               .returns("A list of the outputs.")
               .c_str());
  m.def(
      "metal_kernel",
      [](std::string name, Names input_names, Names output_names, std::string source,
         std::string header, bool ensure_row_contiguous, bool atomic_outputs,
         const std::optional<nb::dict>& compile_options) {
        return fast::metal_kernel({std::move(name), std::move(input_names), std::move(output_names),
                                   std::move(source), std::move(header), ensure_row_contiguous},
                                  atomic_outputs, math_mode_of(compile_options));
      },
      "name"_a, "input_names"_a, "output_names"_a, "source"_a, "header"_a = "",
      "ensure_row_contiguous"_a = true, "atomic_outputs"_a = false, "compile_options"_a = none,
      Docstring("Defines a kernel in Metal, which runs on the CPU.\n\nThe source is trusted code, "
                "and its first call needs a C++ compiler.")
          .arg("name", "What errors call it.")
          .arg("input_names", "What the source calls the inputs.")
          .arg("output_names", "What it calls the outputs.")
          .arg("source", "The body of the kernel's function.")
          .arg("header", "What stands before that function.")
          .arg("ensure_row_contiguous",
               "If False, an input keeps its layout, which `NAME_shape` and `NAME_strides` "
               "describe.")
          .arg("atomic_outputs", "Whether the outputs are arrays of `atomic<T>`.")
          .arg("compile_options", "A dict whose 'math_mode' is 'safe', 'relaxed' or 'fast'.")
          .returns("The kernel. Call it with `inputs`, `output_shapes`, `output_dtypes`, `grid` "
                   "and `threadgroup`.")
          .example("source = 'uint i = thread_position_in_grid.x; y[i] = 2 * x[i];'")
          .example("double = mx.fast.metal_kernel('double', ['x'], ['y'], source)")
          .c_str());
  m.def(
      "cuda_kernel",
      [](std::string name, Names input_names, Names output_names, std::string source,
         std::string header, bool ensure_row_contiguous, Index shared_memory) {
        return fast::cuda_kernel({std::move(name), std::move(input_names), std::move(output_names),
                                  std::move(source), std::move(header), ensure_row_contiguous},
                                 shared_memory);
      },
      "name"_a, "input_names"_a, "output_names"_a, "source"_a, "header"_a = "",
      "ensure_row_contiguous"_a = true, "shared_memory"_a = 0,
      Docstring("As `metal_kernel`, for CUDA. It runs natively on a GPU, and otherwise on the "
                "CPU.\n\nThe grid counts threads, and is rounded up to whole blocks.")
          .arg("name", "What errors call it.")
          .arg("input_names", "What the source calls the inputs.")
          .arg("output_names", "What it calls the outputs.")
          .arg("source", "The body of the kernel's function.")
          .arg("header", "What stands before that function.")
          .arg("ensure_row_contiguous",
               "If False, an input keeps its layout, which `NAME_shape` and `NAME_strides` "
               "describe.")
          .arg("shared_memory", "The bytes of each block's `extern __shared__` array.")
          .returns("The kernel, which is called as that of `metal_kernel` is.")
          .c_str());
  m.def("precompiled_cuda_kernel", call_precompiled, nb::kw_only(), "name"_a, "compiled_source"_a,
        "inputs"_a, "output_shapes"_a, "output_dtypes"_a, "scalars"_a, "grid"_a, "threadgroup"_a,
        "shared_memory"_a = 0, "init_value"_a = none, "ensure_row_contiguous"_a = false,
        "stream"_a = none,
        Docstring("Launches a kernel that is compiled already. It needs an NVIDIA GPU.\n\nIts "
                  "parameters are a pointer for each input, a pointer for each output, and the "
                  "scalars. The code is trusted.")
            .arg("name", "The kernel's symbol.")
            .arg("compiled_source", "PTX, a cubin or a fatbin.")
            .arg("inputs", "Arrays, or numbers that stand for 0-d arrays.")
            .arg("output_shapes", "The shape of each output.")
            .arg("output_dtypes", "The dtype of each.")
            .arg("scalars", "Bools, ints and floats. Each takes the width of its parameter.")
            .arg("grid", "The threads along x, y and z, which are rounded up to whole blocks.")
            .arg("threadgroup", "The threads of a block along each, at most 1024 in all.")
            .arg("shared_memory", "The bytes of each block's dynamic shared memory.")
            .arg("init_value",
                 "What fills the outputs first. Without it, what is not written is arbitrary.")
            .arg("ensure_row_contiguous",
                 "Whether inputs in another layout are first copied to row-major memory.")
            .stream()
            .returns("A list of the outputs.")
            .c_str());

  auto metal = nb::borrow<nb::module_>(core.attr("metal"));
  metal.def(
      "start_capture",
      [](nb::handle path) {
        const auto bytes = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(path));
        const std::string name(bytes.c_str(), bytes.size());
        without_gil([&] { start_capture(name); });
      },
      "path"_a,
      Docstring("Starts to record a profile.")
          .arg("path", "Where `stop_capture` writes it, as a Chrome trace.")
          .c_str());
  metal.def(
      "stop_capture", [] { without_gil([] { stop_capture(); }); },
      "Ends the capture, if there is one, and writes its trace.");
}

}  // namespace treadle::python
