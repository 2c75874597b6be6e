#include "treadle/custom_kernel.h"

#include <map>

#include "bindings.h"
#include "treadle/profile.h"

namespace treadle::python {
namespace {

using Names = std::vector<std::string>;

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

Arrays call(const fast::CustomKernel& kernel, const nb::typed<nb::sequence, ArrayLike>& inputs,
            std::vector<Shape> output_shapes, std::vector<Dtype> output_dtypes, const Shape& grid,
            const Shape& threadgroup,
            const std::optional<std::vector<std::pair<std::string, nb::object>>>& templates,
            std::optional<double> init_value, bool verbose, nb::handle stream) {
  if (as_array(inputs) != nullptr) throw nb::type_error("[custom_kernel] inputs must be a list");
  Arrays arrays;
  for (const nb::handle input : inputs) {
    const Array* array = as_array(input);
    arrays.push_back(array != nullptr ? *array : nb::cast<Array>(nb::type<Array>()(input)));
  }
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

}  // namespace

void bind_custom_kernel(nb::module_& core) {
  const auto none = nb::none();
  auto m = nb::borrow<nb::module_>(core.attr("fast"));
  nb::class_<fast::CustomKernel>(m, "_Kernel", "What `metal_kernel` and `cuda_kernel` give.")
      .def("__call__", call, nb::kw_only(), "inputs"_a, "output_shapes"_a, "output_dtypes"_a,
           "grid"_a, "threadgroup"_a, "template"_a = none, "init_value"_a = none,
           "verbose"_a = false, "stream"_a = none,
           "The outputs of `grid` threads, in groups of `threadgroup`. `template` pairs names with "
           "bools, ints or dtypes. `init_value` fills the outputs first, and `verbose` prints the "
           "generated source.");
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
      "A kernel that runs on the CPU, from the body of a Metal function. The source is trusted "
      "code, and its first call needs a C++ compiler.");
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
      "As `metal_kernel`, for CUDA. The grid counts threads, and is rounded up to whole blocks.");

  auto metal = nb::borrow<nb::module_>(core.attr("metal"));
  metal.def(
      "start_capture",
      [](nb::handle path) {
        const auto bytes = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(path));
        const std::string name(bytes.c_str(), bytes.size());
        without_gil([&] { start_capture(name); });
      },
      "path"_a,
      "Starts to record a profile, which `stop_capture` writes to `path` as a Chrome trace.");
  metal.def(
      "stop_capture", [] { without_gil([] { stop_capture(); }); },
      "Ends the capture, if there is one, and writes its trace.");
}

}  // namespace treadle::python
