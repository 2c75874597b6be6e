#include "ops/custom_kernel.h"

#include <algorithm>

#include "backends/cpu/backend.h"

namespace treadle::cpu {
namespace {

using Part = KernelArgument::Part;

// An input as the kernel sees it.
struct KernelInput {
  Buffer copy;
  char* data;
  SmallVector<int, 6> shape;
  Strides strides;
  int ndim;
};

// With `has_margins`, a copy with unused memory on both sides.
KernelInput prepare(const Node& in, bool needs_row_major, bool has_margins) {
  KernelInput input{{}, in.data, {}, in.strides, static_cast<int>(in.shape.size())};
  for (const Index length : in.shape) input.shape.push_back(static_cast<int>(length));
  // Kernels keep offsets in unsigned variables, so they get no negative strides.
  const bool is_usable = needs_row_major
                             ? is_row_major(in.shape, in.strides)
                             : std::ranges::none_of(in.strides, [](Index s) { return s < 0; });
  if (needs_row_major || !is_usable || has_margins) input.strides = row_major_strides(in.shape);
  if (is_usable && !has_margins) return input;
  const Index bytes = in.size * item_size(in);
  const Index margin = has_margins ? round_up(bytes + (Index{1} << 20), 64) : 0;
  input.copy = Buffer::allocate_scratch(bytes + 2 * margin + 1);
  input.data = input.copy.data() + margin;
  if (in.size > 0) copy_into(input.data, input.strides, in.shape, in);
  return input;
}

void prepare_output(Node& out, const KernelCall& op) {
  // CUDA's last block may run past the grid. A GPU's allocator forgives that, and so does this.
  const auto& [grid, group] = std::pair(op.launch.grid, op.launch.threadgroup);
  const bool overruns = op.definition->language == jit::Language::cuda && grid[0] > group[0] &&
                        grid[0] % group[0] != 0;
  const Index spare = overruns ? group[0] * group[1] * group[2] : out.size == 0;
  out.buffer = Buffer::allocate((out.size + spare) * item_size(out));
  out.data = out.buffer.data();
  out.strides = row_major_strides(out.shape);
  if (op.launch.init_value && out.size > 0)
    copy_into(out.data, out.strides, out.shape, node(Array(*op.launch.init_value, out.dtype)));
}

void launch(const KernelCall& op, const Call& call, bool has_margins) {
  std::vector<KernelInput> inputs;
  for (const Array& input : call.inputs)
    inputs.push_back(prepare(node(input), op.definition->text.ensure_row_contiguous, has_margins));
  for (const Array& output : call.outputs) prepare_output(node(output), op);
  std::vector<void*> arguments;
  for (const auto& [part, array] : op.variant->arguments) {
    switch (part) {
      case Part::input: arguments.push_back(inputs[array].data); break;
      case Part::shape: arguments.push_back(inputs[array].shape.data()); break;
      case Part::strides: arguments.push_back(inputs[array].strides.data()); break;
      case Part::ndim: arguments.push_back(&inputs[array].ndim); break;
      case Part::output: arguments.push_back(call.out(array).data); break;
    }
  }
  op.variant->on_cpu().run({op.launch.grid, op.launch.threadgroup}, arguments);
}

void custom_kernel(const KernelCall& op, const Call& call) {
  try {
    launch(op, call, false);
  } catch (const jit::MemoryFault&) {
    // Kernels often read a little past an array and then discard the value.
    launch(op, call, true);
  }
}

}  // namespace

void add_custom_kernel(Routines& routines) { routines.add<KernelCall, custom_kernel>(); }

}  // namespace treadle::cpu
