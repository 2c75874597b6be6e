#pragma once

// A program as calls of kernels, each of which is one pass over a tile. It knows no memory.

#include "graph/program.h"
#include "kernels/kernels.h"

namespace treadle::cpu {

/// One instruction, or a chain of several.
struct Pass {
  kernels::Loop compute = nullptr;  ///< Null for a chain.
  kernels::Loop round = nullptr;
  std::uint8_t operands[3] = {};  ///< A chain starts from the first.
  int first_link = 0;
  int link_count = 0;
  int last_instruction = 0;

  /// Only a chain takes values that are columns.
  void run(char* out, Index out_stride, const kernels::LaneRows* values, const kernels::Link* links,
           Index rows, Index columns) const;
};

class Translation {
 public:
  static constexpr int unused = -1;

  struct Options {
    /// For outputs that are read as lanes. Otherwise storing them does the rounding.
    bool rounds_outputs = false;
    /// Even a single instruction, for which a plain loop is faster on plain rows.
    bool always_chains = false;
  };
  Translation(const Program& program, std::size_t inputs, const Options& options);

  SmallVector<Pass, 16> passes;
  SmallVector<kernels::Link, 32> links;
  /// For each value, the last instruction that reads it.
  SmallVector<int, 32> last_use;

 private:
  bool is_read(int instruction) const;
  bool add_links(int instruction, int value);
  void add_pass(int first_instruction);

  const Program& program_;
  int inputs_;
  Options options_;
};

}  // namespace treadle::cpu
