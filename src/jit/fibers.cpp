#include "jit/fibers.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <ctime>
#include <new>
#include <span>
#include <string>
#include <utility>

#include "treadle/error.h"

namespace treadle::jit {
namespace {

using abi::simd_width;
using abi::Thread;
using abi::Wait;
using abi::Word;

/// A bit for each lane of a SIMD group.
using Mask = unsigned;

/// The processor time after which threads that poll, with nothing changing, count as stuck.
constexpr double patience_seconds = 2;

// The stacks that one thread of the pool keeps. They have no guard pages, since a large pool would
// run out of mappings; the compiler bounds each frame instead.
class Stacks {
 public:
  Stacks() = default;
  Stacks(const Stacks&) = delete;
  Stacks& operator=(const Stacks&) = delete;
  ~Stacks() { release(); }

  /// The first of `count` adjacent stacks.
  char* reserve(Word count) {
    const Word bytes = (count + 1) * abi::stack_bytes;
    if (bytes > bytes_) {
      release();
      void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
      if (memory == MAP_FAILED)
        throw OutOfMemory("[custom_kernel] no memory for the threads' stacks");
      madvise(memory, bytes, MADV_NOHUGEPAGE);  // A page or two of each stack is used.
      memory_ = static_cast<char*>(memory);
      bytes_ = bytes;
    }
    return memory_ + -reinterpret_cast<Word>(memory_) % abi::stack_bytes;
  }

 private:
  void release() {
    if (bytes_ > 0) munmap(memory_, bytes_);
    bytes_ = 0;
  }

  char* memory_ = nullptr;
  Word bytes_ = 0;
};

struct SimdGroup {
  Thread* lanes[simd_width];
  Mask ready;
  Mask at_call;
  Mask at_barrier;
  Mask polling;

  Thread& first(Mask among) const { return *lanes[std::countr_zero(among)]; }
  template <class F>
  void for_each(Mask among, F f) const {
    for (; among != 0; among &= among - 1) f(first(among), among & -among);
  }
};

int depth_of(const abi::Level* level) {
  int depth = 0;
  for (; level != nullptr; level = level->outer) ++depth;
  return depth;
}

// By the outermost level at which the steps differ. Equal if one lies within the other.
std::strong_ordering compare_steps(const Thread& a, const Thread& b) {
  const abi::Level* x = a.level;
  const abi::Level* y = b.level;
  int excess = depth_of(x) - depth_of(y);
  for (; excess > 0; --excess) x = x->outer;
  for (; excess < 0; ++excess) y = y->outer;
  std::strong_ordering order = std::strong_ordering::equal;
  for (; x != nullptr; x = x->outer, y = y->outer) {
    if (x->step != y->step) order = x->step <=> y->step;
  }
  return order;
}

// Whether a GPU would reach the wait of `a` before that of `b`.
bool comes_before(const Thread& a, const Thread& b) {
  if (a.path == b.path) return a.site < b.site;
  const std::strong_ordering order = compare_steps(a, b);
  return std::is_eq(order) ? depth_of(a.level) > depth_of(b.level) : std::is_lt(order);
}

std::string site_of(const Thread& thread) {
  return "line " + std::to_string(thread.site / 2) +
         (thread.site % 2 == 0 ? " of the header" : " of the source");
}

double processor_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

class Scheduler {
 public:
  Scheduler(abi::FiberEntry entry, unsigned fibers, char* stacks,
            const std::atomic<bool>& is_abandoned)
      : entry_(entry), fibers_(fibers), stacks_(stacks), is_abandoned_(is_abandoned) {}

  void run(abi::Place place) {
    const unsigned threads = place.group_size.x * place.group_size.y * place.group_size.z;
    const unsigned stride = simd_width / fibers_;
    // A SIMD group that finishes with no barrier leaves its fibers to the next.
    unsigned kept = 0;
    while (place.index < threads) {
      SimdGroup& group = simd_group(kept);
      const Mask lanes = ~Mask{0} >> (simd_width - std::min(fibers_, threads - place.index));
      group.for_each(lanes, [&](Thread& thread, Mask /*bit*/) {
        thread.place = place;
        abi::pass_threads(place, stride);
      });
      advance(group, lanes);
      kept += (group.at_barrier | group.polling) != 0;
    }
    has_progressed_ = true;
    const std::span<SimdGroup> waiting(groups_, kept);
    while (!is_abandoned_.load(std::memory_order_relaxed) &&
           (poll(waiting) || pass_barrier(waiting))) {
    }
  }

 private:
  SimdGroup& simd_group(unsigned number) {
    if (number < started_) return groups_[number];
    SimdGroup& group = groups_[started_++] = {};
    for (unsigned lane = 0; lane < fibers_; ++lane) {
      Thread* thread = abi::thread_at(stacks_ + (number * fibers_ + lane) * abi::stack_bytes);
      group.lanes[lane] = new (thread) Thread{};
      auto* top = reinterpret_cast<void**>(thread) - 2;
#if defined(__x86_64__)
      *--top = nullptr;  // The return address that a function expects.
#endif
      thread->context = {top, nullptr, entry_};
    }
    return group;
  }

  // Each lane passes control straight to the next.
  [[gnu::noinline]] void resume(SimdGroup& group, Mask lanes) {
    abi::Context* first = nullptr;
    abi::Context** link = &first;
    group.for_each(lanes, [&](Thread& thread, Mask /*bit*/) {
      *link = &thread.context;
      link = &thread.next;
    });
    *link = &own_;
    abi::transfer(&own_, first);
    Mask by_wait[4] = {};
    const Wait usual = group.first(lanes).wait;
    Mask unusual = 0;
    group.for_each(lanes, [&](const Thread& thread, Mask bit) {
      if (thread.wait == usual) return;
      by_wait[static_cast<int>(thread.wait)] |= bit;
      unusual |= bit;
    });
    by_wait[static_cast<int>(usual)] = lanes & ~unusual;
    group.at_call = (group.at_call & ~lanes) | by_wait[static_cast<int>(Wait::simd_call)];
    group.at_barrier = (group.at_barrier & ~lanes) | by_wait[static_cast<int>(Wait::barrier)];
    group.polling = (group.polling & ~lanes) | by_wait[static_cast<int>(Wait::polling)];
    has_progressed_ |= by_wait[static_cast<int>(Wait::finished)] != 0;
  }

  // Resumes `lanes`, carries out the next SIMD-group call, and gives the lanes that it frees.
  Mask step(SimdGroup& group, Mask lanes) {
    resume(group, lanes);
    lanes = group.at_call != 0 ? next_call(group) : 0;
    if (lanes != 0) group.first(lanes).combine(group.lanes, lanes);
    return lanes;
  }

  // Steps until only other threads can help.
  void advance(SimdGroup& group, Mask lanes) {
    while (lanes != 0) lanes = step(group, lanes);
  }

  // The lanes at the earliest call, or none if it must wait for a lane that polls.
  static Mask next_call(const SimdGroup& group) {
    const Thread* earliest = &group.first(group.at_call);
    Mask lanes = 0;
    group.for_each(group.at_call, [&](const Thread& thread, Mask bit) {
      if (thread.path == earliest->path && thread.site == earliest->site &&
          thread.combine == earliest->combine) {
        lanes |= bit;
      } else if (comes_before(thread, *earliest)) {
        earliest = &thread;
        lanes = bit;
      }
    });
    group.for_each(group.polling, [&](const Thread& thread, Mask /*bit*/) {
      if (comes_before(thread, *earliest)) lanes = 0;
    });
    group.for_each(group.at_barrier, [&](const Thread& thread, Mask /*bit*/) {
      if (!std::is_lt(compare_steps(thread, *earliest))) return;
      throw Deadlock("some lanes of a SIMD group wait at the barrier in " + site_of(thread) +
                     ", and the others wait for them at the SIMD-group call in " +
                     site_of(*earliest));
    });
    return lanes;
  }

  // False if no thread polls.
  bool poll(std::span<SimdGroup> waiting) {
    const auto polling = std::ranges::find_if(waiting, &SimdGroup::polling);
    if (polling == waiting.end()) return false;
    for (const SimdGroup& group : waiting) {
      for (Thread* thread : group.lanes)
        has_progressed_ |= std::exchange(thread->has_progressed, false);
    }
    const double now = processor_seconds();
    if (std::exchange(has_progressed_, false)) last_progress_ = now;
    if (now - last_progress_ > patience_seconds) {
      throw Deadlock("the loop in " + site_of(polling->first(polling->polling)) +
                     " waits for an atomic that no running thread changes; a threadgroup cannot "
                     "wait for another");
    }
    for (SimdGroup& group : waiting) advance(group, group.polling);
    return true;
  }

  // False if every thread has finished.
  bool pass_barrier(std::span<SimdGroup> waiting) {
    const Thread* first = nullptr;
    for (const SimdGroup& group : waiting) {
      group.for_each(group.at_barrier, [&](const Thread& thread, Mask /*bit*/) {
        if (first == nullptr) first = &thread;
        if (thread.path == first->path && thread.site == first->site) return;
        throw Deadlock("the threads of one threadgroup wait at different barriers, in " +
                       site_of(*first) + " and in " + site_of(thread));
      });
    }
    // The groups take turns. Kernels that lack a barrier count on a GPU's groups keeping abreast.
    for (SimdGroup& group : waiting) group.ready = group.at_barrier;
    while (std::ranges::any_of(waiting, &SimdGroup::ready)) {
      for (SimdGroup& group : waiting) {
        if (group.ready != 0) group.ready = step(group, group.ready);
      }
    }
    return first != nullptr;
  }

  abi::FiberEntry entry_;
  unsigned fibers_;  // For each SIMD group.
  char* stacks_;
  const std::atomic<bool>& is_abandoned_;
  abi::Context own_{};
  SimdGroup groups_[most_group_threads / simd_width];
  unsigned started_ = 0;
  bool has_progressed_ = false;
  double last_progress_ = 0;
};

}  // namespace

void run_fibers(abi::FiberEntry entry, bool has_lane_loops, const abi::Launch& launch, Word first,
                Word last, const std::atomic<bool>& is_abandoned) {
  thread_local Stacks stacks;
  const Word threads = Word{launch.group_size.x} * launch.group_size.y * launch.group_size.z;
  const unsigned fibers = has_lane_loops ? 1 : simd_width;
  const Word simd_groups = (threads + simd_width - 1) / simd_width;
  Scheduler scheduler(entry, fibers, stacks.reserve(simd_groups * fibers), is_abandoned);
  abi::Triple group = abi::position_of(first, launch.groups);
  for (Word number = first; number < last && !is_abandoned; ++number) {
    scheduler.run(abi::start_of(launch, group, number));
    abi::step_within(group, launch.groups);
  }
}

}  // namespace treadle::jit
