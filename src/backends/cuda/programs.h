#pragma once

// Prints elementwise programs as CUDA, for the layouts of their operands, and launches them.

#include <span>

#include "backends/cuda/view.h"
#include "graph/program.h"

namespace treadle::cuda {

/// A view of the outputs' shape or, if the view has no memory, one element passed by value.
struct Source {
  View view;
  Word bits = 0;
};

Source source_for(const Node& in, const Shape& shape);

/// An output may have the memory of a source with the same layout.
void launch_program(const Program& program, std::span<const Source> sources,
                    std::span<const View> outputs);

}  // namespace treadle::cuda
