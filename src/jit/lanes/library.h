#pragma once

// The functions that a kernel can call: the language's meetings, and its header's own.

#include "jit/lanes/tree.h"
#include "jit/source.h"

namespace treadle::jit::lanes {

/// A SIMD-group call, as `prelude/lanes.h` has it.
struct Meeting {
  std::string callee;
  bool is_uniform = false;  ///< All lanes get the same result.
};
std::optional<Meeting> find_meeting(std::string_view name, Language language);

/// Positions in the header of a function that waits.
struct Helper {
  int first;
  int name;
  int body;
};

struct Header {
  Tokens tokens;
  std::map<std::string, Helper, std::less<>> helpers = {};
  std::string rest = {};  ///< The text without the helpers.
  Definitions definitions = {};
};

/// Throws `Unproven` unless all that waits or knows its thread there can be inlined.
Header read_header(Tokens tokens, const Names& waiting, Language language);

}  // namespace treadle::jit::lanes
