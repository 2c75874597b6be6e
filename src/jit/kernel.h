#pragma once

// Metal and CUDA source, compiled and run on the CPU. It knows no arrays, only pointers.

#include <array>
#include <span>
#include <stdexcept>

#include "jit/source.h"
#include "jit/translation.h"

namespace treadle::jit {

struct Grid {
  /// Metal runs just these threads. CUDA rounds up to whole groups.
  std::array<Index, 3> threads;
  /// Cut to `threads` where it is longer.
  std::array<Index, 3> group;
};

/// Throws `std::invalid_argument` for a grid that no GPU would run.
void check_grid(const char* op, const Grid& grid);

/// Whether each SIMD group lies in one row of its threadgroup, and starts at a multiple of 32 there
/// and in the grid.
bool fills_simd_groups(const Grid& grid, Language language);

/// A kernel touched memory that the process does not have.
class MemoryFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Kernel {
 public:
  /// Compiles the source, or finds it in the cache. Throws `std::runtime_error`.
  explicit Kernel(const Source& source);

  /// Runs every thread, with the groups spread over the thread pool. There is an argument for each
  /// parameter, and no output overlaps another argument. Throws `MemoryFault`, and
  /// `std::runtime_error` for a deadlock or a division by zero.
  void run(const Grid& grid, std::span<void* const> arguments) const;

  /// The generated C++, without its prelude.
  const std::string& code() const { return code_; }

 private:
  Language language_;
  std::string name_;
  std::string code_;
  Fibers fibers_;
  bool ignores_groups_;
  void* entry_;
};

}  // namespace treadle::jit
