#pragma once

#include "treadle/io.h"

namespace treadle {

/// `save_safetensors` to exactly this path.
void write_safetensors(const char* op, const std::string& path, const NamedArrays& arrays,
                       const Metadata& metadata);

}  // namespace treadle
