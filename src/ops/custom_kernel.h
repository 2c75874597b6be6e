#pragma once

#include <map>

#include "jit/kernel.h"
#include "ops/rules.h"
#include "treadle/custom_kernel.h"

namespace treadle {

/// What a kernel's parameter receives.
struct KernelArgument {
  enum class Part : std::uint8_t { input, shape, strides, ndim, output };
  Part part;
  std::size_t array;  ///< Among the outputs for `output`, and else among the inputs.
};

/// A kernel for one set of dtypes and template arguments.
struct KernelVariant {
  ~KernelVariant() { delete compiled.load(); }
  /// Compiles it at the first call.
  const jit::Kernel& on_cpu() const;

  jit::Source source;
  std::vector<KernelArgument> arguments;
  mutable std::atomic<const jit::Kernel*> compiled = nullptr;
  /// Belongs to the GPU's back end.
  mutable const void* on_gpu = nullptr;
};

/// One launch of a custom kernel. Its result is always a tuple.
struct KernelCall final : Primitive {
  const char* name() const override { return "CustomKernel"; }
  Recipe recipe(const Site& site) const override;
  Arrays decompose(const Inputs& inputs) const override;

  std::shared_ptr<const fast::CustomKernel::Definition> definition;
  std::shared_ptr<const KernelVariant> variant;
  fast::KernelLaunch launch;
};

/// One launch of a GPU's machine code. Its result is always a tuple.
struct PrecompiledCall final : Primitive {
  const char* name() const override { return "PrecompiledKernel"; }
  Arrays decompose(const Inputs& inputs) const override;

  fast::PrecompiledKernel kernel;
  std::vector<Scalar> scalars;
  fast::KernelLaunch launch;
};

struct fast::CustomKernel::Definition {
  KernelSource text;
  jit::Language language;
  bool atomic_outputs;
  MathMode math_mode;
  Index shared_memory;

  mutable std::mutex mutex = {};
  mutable std::map<std::string, std::shared_ptr<const KernelVariant>> variants = {};
};

}  // namespace treadle
