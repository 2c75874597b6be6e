#pragma once

// Strided windows on `memory`, an array of any shape that stands for its row-major elements. All
// are made of differentiable ops.

#include "geometry.h"
#include "treadle/array.h"

namespace treadle::torch {

Array read_window(const Array& memory, const Geometry& window);
/// `memory` with `values` in the window. It costs only the bytes written if nothing else holds
/// `memory` when it is evaluated.
Array write_window(const Array& memory, const Geometry& window, const Array& values);
/// The adjoint of `read_window`: zeros of `memory_shape`, with `values` added in the window.
Array spread(const Array& values, const Geometry& window, const Shape& memory_shape);

/// The parts of complex numbers along a new last axis, and the reverse.
Array as_real(const Array& z);
Array as_complex(const Array& parts);

}  // namespace treadle::torch
