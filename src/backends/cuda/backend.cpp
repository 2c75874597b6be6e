#include "backends/cuda/backend.h"

#include <algorithm>

#include "backends/cuda/exit.h"

namespace treadle::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  CudaBackend() {
    for (const auto add :
         {add_attention, add_convolution, add_copies, add_custom_kernel, add_elementwise,
          add_generators, add_indexing, add_matmul, add_normalization, add_pooling, add_quantized,
          add_reductions, add_softmax, add_sorting}) {
      add(routines_);
    }
  }

  int device_count() const override {
    if (!driver().absence.empty()) return 0;
    watch_for_exit();  // Each thread asks this before it makes an op for the GPU.
    return 1;
  }
  std::string absence() const override { return notable_absence(); }
  DeviceProperties properties() const override { return driver().properties; }

  bool run(const Call& call) const override {
    const Routines::Routine* routine = routines_.find(call);
    if (routine == nullptr || is_forked()) return false;
    try {
      Gpu::run(routine->run, call);
    } catch (const Unsupported&) {
      for (const Array& output : call.outputs) node(output).buffer = {};
      return false;
    }
    return true;
  }

  void submit() const noexcept override {
    if (!is_forked()) Gpu::instance().submit();
  }
  void wait() const noexcept override {
    if (!is_forked()) Gpu::instance().wait_for_all();
  }
  std::exception_ptr take_unreported() const override {
    return is_forked() ? nullptr : Gpu::instance().take_unreported();
  }

 private:
  Routines routines_;
};

// Ahead of the constructors of a program that is linked into the same image.
__attribute__((constructor(101))) void register_cuda() {
  register_backend(DeviceType::gpu, new CudaBackend);
}

}  // namespace

const Routines::Routine* Routines::find(const Call& call) const {
  const auto found = table_.find(&typeid(call.primitive));
  if (found == table_.end()) return nullptr;
  const auto has_complex = [](std::span<const Array> arrays) {
    return std::ranges::any_of(arrays, is_complex, &Array::dtype);
  };
  const bool is_usable =
      found->second.takes_any_dtype || !(has_complex(call.inputs) || has_complex(call.outputs));
  return is_usable ? &found->second : nullptr;
}

}  // namespace treadle::cuda
