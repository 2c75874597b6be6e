#pragma once

// Gives each name of the source its variable.

#include "jit/lanes/tree.h"
#include "jit/source.h"

namespace treadle::jit::lanes {

/// The names that one function's blocks declare, the innermost last.
using Blocks = std::vector<std::map<std::string, Variable*, std::less<>>>;

/// Makes the variables of `tree`. Those for the kernel's arguments and positions are declared in
/// `preamble`, on their first use.
class Variables {
 public:
  Variables(const Source& source, Tree& tree, Block& preamble);

  /// `hint` becomes a part of its unique name.
  Variable& add(const std::string& hint);

  bool is_argument(std::string_view name) const;
  /// Null if `name` is a template argument that is no `int`.
  Variable* argument(const std::string& name);

  bool is_position(std::string_view name) const;
  bool has_axes(std::string_view position) const;
  /// `axis` is "x", "y" or "z", or empty for the whole.
  Variable& position(const std::string& name, const std::string& axis);

 private:
  Variable& declare(const std::string& hint, const std::string& type, const std::string& value);
  Variable& new_position(const std::string& name, const std::string& axis);

  const Source& source_;
  Tree& tree_;
  Block& preamble_;
  std::map<std::string, Variable*> known_;
};

}  // namespace treadle::jit::lanes
