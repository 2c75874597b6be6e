// How threads run, wait and exchange values. The generated source defines TREADLE_FIBERS.

namespace treadle::jit {

TREADLE_INLINE abi::Thread& this_thread() { return *abi::thread_at(__builtin_frame_address(0)); }

/// A last parameter, which receives `Thread::site`.
#define TREADLE_SITE int site = 2 * __builtin_LINE() + (__builtin_FILE()[0] != 'h')

TREADLE_INLINE void wait_for(abi::Wait wait, int site) {
  abi::Thread& thread = this_thread();
  thread.wait = wait;
  thread.site = site;
  thread.path = thread.level->hash();
  abi::transfer(&thread.context, thread.next);
}

template <class Body>
[[noreturn]] TREADLE_INLINE void run_fiber(Body body) {
  abi::Thread& thread = this_thread();
  for (;;) {
    abi::Level outermost{};
    thread.level = &outermost;
    body(thread.place);
    wait_for(abi::Wait::finished, 0);
  }
}

// These two work on the values of `all`'s active lanes, in place.

/// Folds each run of `Width` as a tree, neighbours first.
template <uint Width, class T, class Fold, class All>
TREADLE_INLINE void fold_active(All&& all) {
  T partial[abi::simd_width];
  uint present = all.active;
  all.for_each([&](uint i) { partial[i] = all[i]; });
#pragma GCC unroll 5
  for (uint gap = 1; gap < Width; gap *= 2) {
#pragma GCC unroll 16
    for (uint i = 0; i < abi::simd_width; i += 2 * gap) {
      if ((present >> (i + gap) & 1) == 0) continue;
      partial[i] = present >> i & 1 ? T(Fold()(partial[i], partial[i + gap])) : partial[i + gap];
      present |= 1U << i;
    }
  }
  all.for_each([&](uint i) { all[i] = partial[i / Width * Width]; });
}

/// Gives each the fold of the earlier lanes in its run of `Width`, and of its own value if
/// `Inclusive`. With none, that is `Empty`.
template <uint Width, bool Inclusive, int Empty, class T, class Fold, class All>
TREADLE_INLINE void scan_active(All&& all) {
  T total(Empty);
  uint run = abi::simd_width;
  all.for_each([&](uint i) {
    const bool is_first = run != i / Width;
    const T before = is_first ? T(Empty) : total;
    total = is_first ? all[i] : T(Fold()(total, all[i]));
    all[i] = Inclusive ? total : before;
    run = i / Width;
  });
}

#if TREADLE_FIBERS

/// Keeps `Thread::level`. The translator opens one for each statement, branch, turn of a loop and
/// function in which a thread may wait.
class Scope {
 public:
  enum Kind { part, turn, polling_turn, call };

  /// The parts of one level have rising `number`s.
  TREADLE_INLINE constexpr explicit Scope(Kind kind, abi::Word number = 0, TREADLE_SITE) {
    if (!std::is_constant_evaluated()) open(kind, number, site);
  }
  TREADLE_INLINE constexpr ~Scope() {
    if (!std::is_constant_evaluated()) close();
  }

 private:
  TREADLE_INLINE void open(Kind kind, abi::Word number, int site) {
    abi::Thread& thread = this_thread();
    abi::Level& outer = *thread.level;
    if (kind != call) outer.step = kind == part ? 2 * number + 1 : outer.step + 1;
    step_after_ = outer.step + (kind != call);
    level_ = {&outer, 0, outer.hash()};
    thread.level = &level_;
    const abi::Word turns = step_after_ / 2;
    if (kind == polling_turn && turns % abi::turns_per_poll == 0) {
      thread.has_progressed |= turns == abi::turns_per_poll;
      wait_for(abi::Wait::polling, site);
    }
  }
  TREADLE_INLINE void close() {
    level_.outer->step = step_after_;
    this_thread().level = level_.outer;
  }

  abi::Level level_{};
  abi::Word step_after_ = 0;
};

#define TREADLE_SCOPE(...)                                                              \
  if (::treadle::jit::Scope treadle_scope(::treadle::jit::Scope::__VA_ARGS__); false) { \
  } else
#define TREADLE_STATEMENT TREADLE_SCOPE(part, __COUNTER__)
#define TREADLE_CALL ::treadle::jit::Scope treadle_call(::treadle::jit::Scope::call);

/// The operands of one SIMD-group call, by lane.
template <class Operands>
struct Gathered {
  abi::Thread* const* lanes;
  uint active;

  bool has(uint i) const { return i < abi::simd_width && (active >> i & 1) != 0; }
  Operands& operator[](uint i) const { return *static_cast<Operands*>(lanes[i]->operands); }
  template <class F>
  TREADLE_INLINE void for_each(F f) const {
    for (uint left = active; left != 0; left &= left - 1) f(uint(__builtin_ctz(left)));
  }
};

/// Waits for the lanes that make the same call. Then `Combine` runs once, on all their operands.
template <class Operands, class Combine>
TREADLE_INLINE Operands together(Operands operands, int site, Combine /*combine*/) {
  abi::Thread& thread = this_thread();
  thread.operands = &operands;
  thread.combine = [](abi::Thread* const* lanes, uint active) {
    Combine()(Gathered<Operands>{lanes, active});
  };
  wait_for(abi::Wait::simd_call, site);
  return operands;
}

TREADLE_INLINE uint this_lane() { return this_thread().place.index % abi::simd_width; }

/// The bits of the active lanes whose `vote` is true.
TREADLE_INLINE uint ballot(bool vote, int site) {
  return together(uint(vote), site, [](Gathered<uint> votes) {
    uint bits = 0;
    votes.for_each([&](uint i) { bits |= votes[i] << i; });
    votes.for_each([&](uint i) { votes[i] = bits; });
  });
}

TREADLE_INLINE void meet_lanes(int site) {
  together(0, site, [](Gathered<int> /*nothing*/) {});
}

/// The value of lane `source`, or the caller's own if that lane takes no part.
template <class T>
TREADLE_INLINE T shuffle(T value, uint source, int site) {
  struct Exchange {
    T given;
    uint source;
    T taken;
  };
  return together(Exchange{value, source, value}, site,
                  [](Gathered<Exchange> all) {
                    all.for_each([&](uint i) {
                      if (all.has(all[i].source)) all[i].taken = all[all[i].source].given;
                    });
                  })
      .taken;
}

template <uint Width, class T, class Fold>
TREADLE_INLINE T fold_lanes(T value, Fold /*fold*/, int site) {
  return together(Wide<T>(value), site,
                  [](Gathered<Wide<T>> all) { fold_active<Width, Wide<T>, Fold>(all); });
}

template <uint Width, bool Inclusive, int Empty, class T, class Fold>
TREADLE_INLINE T scan_lanes(T value, Fold /*fold*/, int site) {
  return together(Wide<T>(value), site, [](Gathered<Wide<T>> all) {
    scan_active<Width, Inclusive, Empty, Wide<T>, Fold>(all);
  });
}

#else

/// Runs each thread of the groups from `first` up to `last`. The innermost loop counts positions in
/// the grid, since the compiler vectorises only indices that it knows not to wrap.
template <class Body>
TREADLE_INLINE void run_loop(const abi::Launch launch, abi::Word first, abi::Word last, Body body) {
  abi::Triple group = abi::position_of(first, launch.groups);
  for (abi::Word number = first; number < last; ++number, abi::step_within(group, launch.groups)) {
    const abi::Place start = abi::start_of(launch, group, number);
    const abi::Triple size = start.group_size;
    const abi::Triple origin = start.in_grid;
    for (uint z = 0; z < size.z; ++z) {
      for (uint y = 0; y < size.y; ++y) {
        asm volatile("");  // Keeps the compiler from swapping this loop with the next.
        const uint row = (z * size.y + y) * size.x;
        const abi::Word rank = start.rank + row - origin.x;
        for (int at = origin.x & INT_MAX, end = origin.x + size.x; at < end; ++at) {
          const uint x = at;
          body(abi::Place{launch,
                          group,
                          size,
                          {x - origin.x, y, z},
                          {x, origin.y + y, origin.z + z},
                          row + x - origin.x,
                          rank + x});
        }
      }
    }
  }
}

#endif

struct Add {
  auto operator()(auto a, auto b) const { return a + b; }
};
struct Multiply {
  auto operator()(auto a, auto b) const { return a * b; }
};
struct Larger {
  auto operator()(auto a, auto b) const { return functions::max(a, b); }
};
struct Smaller {
  auto operator()(auto a, auto b) const { return functions::min(a, b); }
};
struct And {
  auto operator()(auto a, auto b) const { return a & b; }
};
struct Or {
  auto operator()(auto a, auto b) const { return a | b; }
};
struct Xor {
  auto operator()(auto a, auto b) const { return a ^ b; }
};

template <class T>
using BitsOf = std::conditional_t<
    sizeof(T) == 1, uchar,
    std::conditional_t<sizeof(T) == 2, ushort, std::conditional_t<sizeof(T) == 4, uint, ulong>>>;

template <class T>
TREADLE_INLINE T load_atomically(const volatile T* address) {
  return bit_cast<T>(
      __atomic_load_n(reinterpret_cast<const volatile BitsOf<T>*>(address), __ATOMIC_ACQUIRE));
}

/// Replaces the value by `change` of it, and gives the old one.
template <class T, class Change>
TREADLE_INLINE T change_atomically(volatile T* address, Change change) {
  auto* bits = reinterpret_cast<volatile BitsOf<T>*>(address);
  for (BitsOf<T> old = __atomic_load_n(bits, __ATOMIC_ACQUIRE);;) {
    const auto changed = bit_cast<BitsOf<T>>(T(change(bit_cast<T>(old))));
    if (changed == old) return bit_cast<T>(old);
    if (__atomic_compare_exchange_n(bits, &old, changed, true, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE)) {
#if TREADLE_FIBERS
      this_thread().has_progressed = true;
#endif
      return bit_cast<T>(old);
    }
  }
}

}  // namespace treadle::jit
