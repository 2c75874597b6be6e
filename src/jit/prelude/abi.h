#pragma once

// What the executor and a compiled kernel share. The library includes this file, and it also starts
// every kernel's prelude, so it includes nothing.

namespace treadle::jit::abi {

using Word = unsigned long;

inline constexpr unsigned simd_width = 32;

struct Triple {
  unsigned x, y, z;
};

struct Launch {
  void* const* arguments;
  Triple threads;
  Triple groups;
  Triple group_size;
};

/// Where a thread stands in its grid.
struct Place {
  Launch launch;
  Triple group;
  Triple group_size;  ///< Smaller than the launch's at the grid's far edges.
  Triple in_group;
  Triple in_grid;
  unsigned index;  ///< In the group, with x fastest.
  Word rank;       ///< In the grid, group by group.
};

/// Steps through a box, with x fastest.
inline void step_within(Triple& position, const Triple& size) {
  if (++position.x < size.x) return;
  position.x = 0;
  if (++position.y < size.y) return;
  position.y = 0;
  ++position.z;
}

inline Triple position_of(Word index, const Triple& size) {
  return {unsigned(index % size.x), unsigned(index / size.x % size.y),
          unsigned(index / size.x / size.y)};
}

/// The place of the first thread of `group`, which is the grid's group number `index`.
inline Place start_of(const Launch& launch, const Triple& group, Word index) {
  const Triple full = launch.group_size;
  const Triple origin{group.x * full.x, group.y * full.y, group.z * full.z};
  const auto least = [](unsigned a, unsigned b) { return a < b ? a : b; };
  const Triple size{least(full.x, launch.threads.x - origin.x),
                    least(full.y, launch.threads.y - origin.y),
                    least(full.z, launch.threads.z - origin.z)};
  return {launch, group, size, {}, origin, 0, index * full.x * full.y * full.z};
}

/// Moves `count` threads on in the group.
inline void pass_threads(Place& place, unsigned count) {
  const Triple size = place.group_size;
  const Triple old = place.in_group;
  Triple at{old.x + count, old.y, old.z};
  for (; at.x >= size.x; at.x -= size.x) ++at.y;
  for (; at.y >= size.y; at.y -= size.y) ++at.z;
  place.in_group = at;
  place.in_grid = {place.in_grid.x - old.x + at.x, place.in_grid.y - old.y + at.y,
                   place.in_grid.z - old.z + at.z};
  place.index += count;
  place.rank += count;
}

/// A suspended flow of control.
struct Context {
  void* stack;
  void* frame;
  void (*code)();
};

/// Suspends the caller into `from` and resumes `to`. Every register counts as overwritten, so the
/// compiler saves just the live ones.
[[gnu::always_inline]] inline void transfer(Context* from, Context* to) {
  // clang-format off
#if defined(__x86_64__)
  asm volatile(
      "lea 1f(%%rip), %%rax\n mov %%rsp, (%0)\n mov %%rbp, 8(%0)\n mov %%rax, 16(%0)\n"
      "mov (%1), %%rsp\n mov 8(%1), %%rbp\n jmp *16(%1)\n 1:"
      : "+D"(from), "+S"(to)
      :
      : "memory", "cc", "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
        "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
        "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"
#if defined(__AVX512F__)
        , "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25",
        "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4", "k5",
        "k6", "k7"
#endif
  );
#else
  register Context* saved asm("x0") = from;
  register Context* resumed asm("x1") = to;
  asm volatile(  // The hint marks a branch target.
      "adr x16, 1f\n mov x2, sp\n stp x2, x29, [%0]\n str x16, [%0, 16]\n"
      "ldp x2, x29, [%1]\n ldr x16, [%1, 16]\n mov sp, x2\n br x16\n 1: hint #36"
      : "+r"(saved), "+r"(resumed)
      :
      : "memory", "cc", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
        "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
        "x27", "x28", "x30", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10",
        "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23",
        "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31");
#endif
  // clang-format on
}

/// One level of a thread's nested branches, loops and calls. The steps from the outermost level
/// inwards order threads as running in lockstep would: a branch comes before what follows it, and a
/// turn of a loop before the next.
struct Level {
  Level* outer;
  Word step;
  Word outer_hash;

  constexpr Word hash() const { return (outer_hash + step + 1) * 0x9e3779b97f4a7c15; }
};

enum class Wait : unsigned char { finished, simd_call, barrier, polling };
/// Turns of a loop that watches an atomic, after which other threads get to run.
inline constexpr Word turns_per_poll = 128;

/// A kernel's thread that runs as a fiber.
struct Thread {
  Context context;
  Context* next;  ///< What runs once this waits.
  Wait wait;
  bool has_progressed;  ///< It changed an atomic, or has only begun to poll.
  int site;             ///< Of the wait: twice the line, plus one unless that is in the header.
  Word path;            ///< The hash of `level` at the wait.
  Level* level;
  /// Carries out a SIMD-group call for the `lanes` whose bits are in `active`.
  void (*combine)(Thread* const* lanes, unsigned active);
  void* operands;
  Place place;
};

/// The size and the alignment of a fiber's stack.
inline constexpr Word stack_bytes = 256 << 10;

/// The thread whose stack holds `address`. It lies near the top, at a distance that varies so that
/// neighbouring stacks use different cache sets.
inline Thread* thread_at(const void* address) {
  const Word stack = reinterpret_cast<Word>(address) / stack_bytes;
  return reinterpret_cast<Thread*>((stack + 1) * stack_bytes - 256 - stack % simd_width * 2176);
}
static_assert(sizeof(Thread) <= 256);

/// A kernel exports one of these two. The first runs the groups from `first` up to `last`.
using LoopEntry = void (*)(const Launch& launch, Word first, Word last);
/// Runs the stack's thread, and again for its new place whenever it is resumed after finishing.
using FiberEntry = void (*)();

}  // namespace treadle::jit::abi
