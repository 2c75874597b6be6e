#pragma once

#include <string>

namespace treadle::python {

/// The calling thread's innermost Python line outside Treadle's own modules, such as its layers.
/// It is empty if the thread does not hold the GIL.
std::string current_line();

}  // namespace treadle::python
