#include "backends/cpu/backend.h"

#include <sys/utsname.h>

#include "backends/cpu/joined.h"
#include "treadle/memory.h"
#include "treadle/runtime.h"

namespace treadle::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend() {
    for (const auto add : {add_attention,      add_bags,       add_convolution, add_copies,
                           add_custom_kernel,  add_distances,  add_elementwise, add_fft,
                           add_gated_delta,    add_generators, add_hadamard,    add_indexing,
                           add_linalg,         add_matmul,     add_moments,     add_normalization,
                           add_partial_matmul, add_path_sums,  add_pooling,     add_quantized,
                           add_recurrence,     add_reductions, add_softmax,     add_sorting,
                           add_special}) {
      add(routines_);
    }
  }
  int device_count() const override { return 1; }
  DeviceProperties properties() const override {
    utsname system{};
    uname(&system);
    return {processor_name(), system.machine, system_memory()};
  }
  bool run(const Call& call) const override {
    routines_.run(call);
    return true;
  }
  bool run_together(std::span<const Call> calls) const override { return run_joined(calls); }

 private:
  Routines routines_;
};

// Ahead of the constructors of a program that is linked into the same image.
__attribute__((constructor(101))) void register_cpu() {
  register_backend(DeviceType::cpu, new CpuBackend);
}

}  // namespace

void Routines::run(const Call& call) const {
  const auto found = table_.find(&typeid(call.primitive));
  require<std::logic_error>(found != table_.end(), call.primitive.name(),
                            "the CPU has no routine for this op");
  const auto [run, reads] = found->second;
  if (reads != Reads::row_by_row || std::ranges::none_of(call.inputs, is_transposed, node))
    return run(call);
  Inputs inputs;
  for (const Array& in : call.inputs)
    inputs.push_back(is_transposed(node(in)) ? dense_copy(node(in), in.shape()) : in);
  run({call.primitive, inputs, call.outputs});
}

}  // namespace treadle::cpu
