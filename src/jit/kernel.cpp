#include "jit/kernel.h"

#include "base/error.h"
#include "jit/compiler.h"
#include "jit/faults.h"
#include "jit/fibers.h"
#include "runtime/team.h"

namespace treadle::jit {
namespace {

using Extent = std::array<Index, 3>;

Shape shape_of(const Extent& extent) { return {extent[0], extent[1], extent[2]}; }
abi::Triple triple_of(const Extent& extent) {
  return {static_cast<unsigned>(extent[0]), static_cast<unsigned>(extent[1]),
          static_cast<unsigned>(extent[2])};
}

}  // namespace

void check_grid(const char* op, const Grid& grid) {
  constexpr Index longest = (Index{1} << 31) - most_group_threads;
  double threads = 1;
  double group_threads = 1;
  for (int axis = 0; axis < 3; ++axis) {
    require(grid.threads[axis] >= 0 && grid.threads[axis] <= longest, op,
            "each length of the grid must be from 0 to {}, got {}", longest,
            shape_of(grid.threads));
    require(grid.group[axis] > 0 || (grid.group[axis] == 0 && grid.threads[axis] == 0), op,
            "each length of the threadgroup must be positive, got {}", shape_of(grid.group));
    threads *= static_cast<double>(grid.threads[axis]);
    group_threads *= static_cast<double>(grid.group[axis]);
  }
  require(group_threads <= most_group_threads, op, "a threadgroup has at most {} threads, got {}",
          most_group_threads, shape_of(grid.group));
  require(threads <= 0x1p48, op, "a grid has at most 2^48 threads, got {}", shape_of(grid.threads));
}

bool fills_simd_groups(const Grid& grid, Language language) {
  const Index width = std::min(grid.group[0], grid.threads[0]);
  const bool has_one_row = grid.group[1] == 1 && grid.group[2] == 1;
  const bool has_short_rows = language == Language::metal && grid.threads[0] % abi::simd_width != 0;
  return width % abi::simd_width == 0 && (has_one_row || !has_short_rows);
}

Kernel::Kernel(const Source& source) : language_(source.language), name_(source.name) {
  std::optional<Translation> translation = translate_to_lane_loops(source);
  try {
    if (translation) entry_ = compile_and_load(source, *translation);
  } catch (const CompileError&) {
    // The loops assert what only a compiler can tell. The source's own errors show again below.
    translation.reset();
  }
  if (!translation) {
    translation = translate(source);
    entry_ = compile_and_load(source, *translation);
  }
  fibers_ = translation->fibers;
  ignores_groups_ = translation->ignores_groups;
  code_ = std::move(translation->code);
}

void Kernel::run(const Grid& grid, std::span<void* const> arguments) const {
  const char* op = op_name(language_);
  check_grid(op, grid);
  auto [threads, group] = grid;
  if (threads[0] == 0 || threads[1] == 0 || threads[2] == 0) return;
  // Longer rows cost less for each thread.
  if (ignores_groups_) group[0] *= std::clamp<Index>(threads[0] / (256 * group[0]), 1, 64);
  Extent groups{};
  for (int axis = 0; axis < 3; ++axis) {
    group[axis] = std::min(group[axis], threads[axis]);
    groups[axis] = ceil_div(threads[axis], group[axis]);
    if (language_ == Language::cuda) threads[axis] = groups[axis] * group[axis];
  }
  const abi::Launch launch{arguments.data(), triple_of(threads), triple_of(groups),
                           triple_of(group)};

  const FaultTrap trap;
  std::atomic<bool> is_abandoned = false;
  const auto run_groups = [&](Index first, Index last) {
    const int signal = trap.run([&] {
      if (fibers_ == Fibers::none)
        return reinterpret_cast<abi::LoopEntry>(entry_)(launch, first, last);
      try {
        run_fibers(reinterpret_cast<abi::FiberEntry>(entry_), fibers_ == Fibers::for_simd_groups,
                   launch, first, last, is_abandoned);
      } catch (const Deadlock& deadlock) {
        is_abandoned = true;
        fail<std::runtime_error>(op, "kernel '{}' is in a deadlock, and would wait forever: {}",
                                 name_, deadlock.what());
      }
    });
    if (signal == 0) return;
    is_abandoned = true;
    require<std::runtime_error>(signal != SIGFPE, op, "kernel '{}' divides an integer by zero",
                                name_);
    fail<MemoryFault>(op, "kernel '{}' reads or writes out of the bounds of its arrays", name_);
  };
  constexpr Index unknown_cost = Index{1} << 16;  // Any group may be worth a task of its own.
  parallel_ranges(groups[0] * groups[1] * groups[2], unknown_cost, run_groups);
}

}  // namespace treadle::jit
