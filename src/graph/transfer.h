#pragma once

// Reading on the host what may lie on a GPU. Each function waits for the value, and throws the
// error if computing it has failed. The array must be ready.

#include "graph/node.h"

namespace treadle {

/// `array`, or the same value with the same strides in host memory.
Array on_host(const Array& array);
/// Where the host can read the first element for as long as `array` lives.
const char* host_address(const Node& array);

}  // namespace treadle
