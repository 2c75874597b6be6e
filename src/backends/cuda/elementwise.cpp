#include <algorithm>

#include "backends/cuda/backend.h"
#include "backends/cuda/programs.h"

namespace treadle::cuda {
namespace {

bool is_on_complex_numbers(const Program::Instruction& instruction) {
  return is_complex(instruction.dtype) || is_complex(instruction.operand_dtype);
}

void run_program(const Program& program, const Call& call) {
  if (std::ranges::any_of(program.instructions, is_on_complex_numbers)) {
    if (program.instructions.size() > 1 || program.instructions[0].fn != Fn::full)
      throw Unsupported();
    return copy_into(allocate_on_device(call.out()), call.in());
  }
  SmallVector<Source, 6> sources;
  for (const Array& input : call.inputs) {
    sources.push_back(source_for(node(input), call.out().shape));
    View& view = sources.back().view;
    if (input.size() == call.out().size && is_transposed(view)) view = dense_copy(view, view.dtype);
  }
  // A thread reads all its inputs before it writes, so any of them can make room.
  SmallVector<View, 3> outputs;
  for (const Array& output : call.outputs) {
    const auto fits = [&](const Array& input) {
      return input.size() == output.size() && input.itemsize() == output.itemsize() &&
             is_donatable_on_device(input) && is_row_major(input.shape(), node(input).strides);
    };
    const auto donor = std::ranges::find_if(call.inputs, fits);
    outputs.push_back(donor != call.inputs.end() ? overwrite_or_allocate(node(output), *donor)
                                                 : allocate_on_device(node(output)));
  }
  launch_program(program, sources, outputs);
}

}  // namespace

void add_elementwise(Routines& routines) { routines.add<Program, run_program>(true); }

}  // namespace treadle::cuda
