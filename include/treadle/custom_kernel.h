#pragma once

// Kernels written in Metal or CUDA, run on the CPU. Their source is trusted code: it is compiled
// to native code and runs in this process. docs/custom-kernels.md gives the supported subset.

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::fast {

struct KernelSource {
  std::string name;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  /// The body of the kernel's function. Its signature is generated.
  std::string source;
  /// What stands before that function.
  std::string header = {};
  /// If false, an input keeps its layout, which `NAME_shape` and `NAME_strides` describe.
  bool ensure_row_contiguous = true;
};

/// The last two let a division become a multiplication and ignore the sign of zero. `fast` also
/// defines `__FAST_MATH__`.
enum class MathMode : std::uint8_t { safe, relaxed, fast };

using TemplateArgument = std::pair<std::string, std::variant<bool, int, Dtype>>;

struct KernelLaunch {
  std::vector<Shape> output_shapes;
  std::vector<Dtype> output_dtypes;
  /// In threads, for CUDA too.
  std::array<Index, 3> grid = {1, 1, 1};
  /// At most 1024 threads.
  std::array<Index, 3> threadgroup = {1, 1, 1};
  std::vector<TemplateArgument> template_arguments = {};
  /// Fills the outputs first. Without it, what the kernel does not write is arbitrary.
  std::optional<double> init_value = std::nullopt;
  /// Prints the generated source to standard output.
  bool verbose = false;
};

/// A cheap handle that any thread may call.
class CustomKernel {
 public:
  struct Definition;
  explicit CustomKernel(std::shared_ptr<const Definition> definition)
      : definition_(std::move(definition)) {}

  /// The lazy outputs. The first call with given dtypes and template arguments compiles the kernel
  /// or finds it in the cache, and throws `std::runtime_error` if neither succeeds.
  Arrays operator()(const Arrays& inputs, const KernelLaunch& launch, Stream s = {}) const;

 private:
  std::shared_ptr<const Definition> definition_;
};

/// With `atomic_outputs`, the outputs are arrays of `atomic<T>`.
CustomKernel metal_kernel(KernelSource source, bool atomic_outputs = false,
                          MathMode math_mode = MathMode::safe);
/// `shared_memory` is the bytes of each block's `extern __shared__` array.
CustomKernel cuda_kernel(KernelSource source, Index shared_memory = 0);

struct PrecompiledKernel {
  /// The kernel's symbol in `code`.
  std::string name;
  /// PTX, a cubin or a fatbin.
  std::string code;
  Index shared_memory = 0;
  bool ensure_row_contiguous = false;
};

/// The lazy outputs of a kernel whose parameters are a pointer for each input, a pointer for each
/// output, and `scalars`. Each scalar takes the width of its parameter. Throws `std::runtime_error`
/// unless `s` is on an NVIDIA GPU.
Arrays precompiled_cuda_kernel(PrecompiledKernel kernel, const Arrays& inputs,
                               std::vector<Scalar> scalars, const KernelLaunch& launch,
                               Stream s = {});

}  // namespace treadle::fast
TREADLE_PUBLIC_END
