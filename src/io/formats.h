#pragma once

// Telling what a file is, by its name and by its first bytes.

#include <bit>
#include <string>

#include "treadle/io.h"

namespace treadle {

static_assert(std::endian::native == std::endian::little, "numbers are written as they are stored");

/// For a safetensors or GGUF header and a zip directory. It is the safetensors format's own limit.
inline constexpr Index most_header_bytes = 100'000'000;

/// Without the dot.
const char* extension_of(FileFormat format);
std::string with_extension(const std::string& path, FileFormat format);

/// What the bytes seem to be instead of `expected`, such as "a GGUF file", or else an empty string.
std::string describe_impostor(const ByteReader& reader, std::optional<FileFormat> expected);

}  // namespace treadle
