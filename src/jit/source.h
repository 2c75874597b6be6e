#pragma once

// A kernel as its author wrote it.

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle::jit {

enum class Language : std::uint8_t { metal, cuda };
enum class Math : std::uint8_t { safe, relaxed, fast };

/// The name that errors show.
constexpr const char* op_name(Language language) {
  return language == Language::metal ? "metal_kernel" : "cuda_kernel";
}

/// Each is passed as one pointer.
struct Parameter {
  enum class Kind : std::uint8_t {
    input,
    scalar,  ///< One element, seen by reference.
    output,
    atomic_output,
    axis_list,  ///< One element for each axis of an array.
  };

  std::string name;
  Kind kind;
  Dtype dtype;
};

/// An `int` holds any index into so many bytes, with room to spare.
inline constexpr Index most_short_bytes = (Index{1} << 31) - (Index{1} << 26);

using TemplateArgument = std::pair<std::string, std::variant<bool, int, Dtype>>;

struct Source {
  Language language = Language::metal;
  std::string name;
  std::string header;
  std::string body;
  std::vector<Parameter> parameters = {};
  std::vector<TemplateArgument> template_arguments = {};
  Math math = Math::safe;
  Index shared_bytes = 0;  ///< Of CUDA's `extern __shared__` array.
  bool is_optimized = true;
  /// What every launch guarantees, so that lanes can run as vectors. See `fills_simd_groups`.
  bool fills_simd_groups = false;
  /// Every array lies within `most_short_bytes`.
  bool has_short_arrays = false;
};

/// What both languages call a dtype.
std::string type_name(Dtype dtype);

}  // namespace treadle::jit
