#pragma once

#include <map>
#include <string>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

using NamedArrays = std::map<std::string, Array>;
using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  NamedArrays arrays;
  Metadata metadata;
};

/// Reads and checks the header now, and each array when it is evaluated. The file stays open until
/// then, so it may be replaced or removed meanwhile. Throws `FileError`.
Safetensors load_safetensors(const std::string& path);
/// Adds ".safetensors" to a path that lacks it. The file appears whole or not at all, and until
/// then an older one stays as it was. Throws `FileError`.
void save_safetensors(const std::string& path, const NamedArrays& arrays,
                      const Metadata& metadata = {});

}  // namespace treadle
TREADLE_PUBLIC_END
