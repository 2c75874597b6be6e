#pragma once

#include "backends/cuda/gpu.h"
#include "backends/cuda/view.h"

namespace treadle::cuda {

/// One command. It gets its pointers through `reads` and `writes`, which is how its place among the
/// others is known. An absent view gives null.
class Launch {
 public:
  template <class T = void>
  T* reads(const View& view) {
    if (view.block != nullptr) uses_.reads.push_back(view.block);
    return reinterpret_cast<T*>(view.data);
  }
  template <class T = void>
  T* writes(const View& view) {
    if (view.block != nullptr) uses_.writes.push_back(view.block);
    return reinterpret_cast<T*>(view.data);
  }

  template <class Parameters>
  void run(const Kernel& kernel, const Grid& grid, const Parameters& parameters) {
    static_assert(alignof(Parameters) == sizeof(Word));
    run({&kernel, grid}, &parameters, sizeof parameters);
  }
  void run(Command command, const void* parameters, std::size_t bytes) {
    if (command.grid.blocks.x > 0)
      Gpu::instance().add(std::move(command), parameters, bytes, uses_);
  }

 private:
  Uses uses_;
};

/// Throws `Unsupported` for more than a grid can have along x, y or z.
inline api::Dimensions dimensions(Index x, Index y = 1, Index z = 1) {
  if (x >= Index{1} << 31 || y > 65535 || z > 65535) throw Unsupported();
  return {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)};
}

/// At least `count` threads, in blocks of the usual size.
inline Grid threads(Index count) {
  return {dimensions(ceil_div(count, usual_threads)), {usual_threads}};
}

/// The power of two nearest above `value`, within the bounds.
inline int power_of_two(Index value, int least, int most) {
  int power = least;
  while (power < value && power < most) power *= 2;
  return power;
}

/// About as many threads as the GPU runs at once.
inline Index resident_threads() { return Index{2048} * driver().multiprocessors; }

inline constexpr int most_row_threads = 1024;

/// For the kernels of rows.cuh, on rows of `packs` loads. Few rows get more threads each.
inline Grid grid_for_rows(Index rows, Index packs) {
  const Index each = rows * packs <= resident_threads() ? 1 : 4;
  const int lanes = power_of_two(ceil_div(packs, each), warp_size, most_row_threads);
  const int height = lanes == warp_size ? 4 : 1;
  return {dimensions(ceil_div(rows, height)), dimensions(lanes, height)};
}

}  // namespace treadle::cuda
