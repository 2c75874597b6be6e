// CUDA's barriers, warp functions and cooperative groups.

#if TREADLE_FIBERS

TREADLE_INLINE void __syncthreads(TREADLE_SITE) {
  treadle::jit::wait_for(treadle::jit::abi::Wait::barrier, site);
}
inline int __syncthreads_count(int vote, TREADLE_SITE) {
  static thread_local int votes;
  votes = 0;
  __syncthreads(site);
  votes += vote != 0;
  __syncthreads(site);
  const int count = votes;
  __syncthreads(site);
  return count;
}
inline int __syncthreads_or(int vote, TREADLE_SITE) { return __syncthreads_count(vote, site) > 0; }
inline int __syncthreads_and(int vote, TREADLE_SITE) { return !__syncthreads_or(!vote, site); }

TREADLE_INLINE void __syncwarp(uint = ~0U, TREADLE_SITE) { treadle::jit::meet_lanes(site); }
inline uint __activemask(TREADLE_SITE) { return treadle::jit::ballot(true, site); }
inline uint __ballot_sync(uint mask, int vote, TREADLE_SITE) {
  return treadle::jit::ballot(vote, site) & mask;
}
inline int __any_sync(uint mask, int vote, TREADLE_SITE) {
  return __ballot_sync(mask, vote, site) != 0;
}
inline int __all_sync(uint mask, int vote, TREADLE_SITE) { return !__any_sync(mask, !vote, site); }

// `source` is a lane of the caller's run of `width`, from its lane `own` and the argument `n`.
#define TREADLE_SHUFFLE(name, source)                                               \
  template <class T>                                                                \
  TREADLE_INLINE T name(uint, T x, uint n, uint width = warpSize, TREADLE_SITE) {   \
    const uint lane = treadle::jit::this_lane(), own = lane % width, from = source; \
    return treadle::jit::shuffle(x, from < width ? lane - own + from : lane, site); \
  }
TREADLE_SHUFFLE(__shfl_sync, n % width)
TREADLE_SHUFFLE(__shfl_up_sync, own - n)
TREADLE_SHUFFLE(__shfl_down_sync, own + n)
TREADLE_SHUFFLE(__shfl_xor_sync, own ^ n)

namespace treadle::jit {

/// The fold of the active lanes in `mask`, which may differ from lane to lane.
template <class Fold, class T>
T fold_masked(uint mask, T value, int site) {
  struct Part {
    uint mask;
    T given, total;
  };
  return together(Part{mask, value, value}, site,
                  [](Gathered<Part> all) {
                    all.for_each([&](uint i) {
                      const Gathered<Part> others{all.lanes, all.active & all[i].mask & ~(1U << i)};
                      others.for_each(
                          [&](uint j) { all[i].total = Fold()(all[i].total, all[j].given); });
                    });
                  })
      .total;
}

}  // namespace treadle::jit

#define TREADLE_REDUCE(name, Fold)                                       \
  template <class T>                                                     \
  T __reduce_##name##_sync(uint mask, T x, TREADLE_SITE) {               \
    return treadle::jit::fold_masked<treadle::jit::Fold>(mask, x, site); \
  }
// clang-format off
TREADLE_REDUCE(add, Add) TREADLE_REDUCE(max, Larger) TREADLE_REDUCE(min, Smaller)
TREADLE_REDUCE(and, And) TREADLE_REDUCE(or, Or) TREADLE_REDUCE(xor, Xor)
// clang-format on

#endif

        namespace cooperative_groups {

  struct thread_block {
    treadle::jit::abi::Place place;

    uint thread_rank() const { return place.index; }
    uint size() const { return place.group_size.x * place.group_size.y * place.group_size.z; }
    uint num_threads() const { return size(); }
    dim3 group_index() const { return place.group; }
    dim3 thread_index() const { return place.in_group; }
    dim3 dim_threads() const { return place.group_size; }
    dim3 group_dim() const { return place.group_size; }
#if TREADLE_FIBERS
    void sync(TREADLE_SITE) const { __syncthreads(site); }
#endif
  };

  struct grid_group {
    treadle::jit::abi::Place place;

    ulong thread_rank() const { return place.rank; }
    ulong block_rank() const { return place.rank / thread_block{place}.size(); }
    ulong size() const { return num_blocks() * thread_block{place}.size(); }
    ulong num_threads() const { return size(); }
    ulong num_blocks() const { return ulong(dim_blocks().x) * dim_blocks().y * dim_blocks().z; }
    dim3 block_index() const { return place.group; }
    dim3 dim_blocks() const { return place.launch.groups; }
    template <bool Supported = false>
    void sync() const {
      static_assert(Supported, "a barrier across the whole grid is not supported");
    }
  };

#define this_grid() grid_group{TREADLE_HERE}
#define this_thread_block() \
  thread_block { TREADLE_HERE }

#if TREADLE_FIBERS

  template <uint Size, class Parent = void>
  struct thread_block_tile {
    static_assert(Size <= 32 && (Size & (Size - 1)) == 0,
                  "a tile has 1, 2, 4, 8, 16 or 32 threads");
    uint parent_rank, parent_size;

    uint thread_rank() const { return parent_rank % Size; }
    static constexpr uint size() { return Size; }
    static constexpr uint num_threads() { return Size; }
    uint meta_group_rank() const { return parent_rank / Size; }
    uint meta_group_size() const { return ceildiv(parent_size, Size); }

    void sync(TREADLE_SITE) const { __syncwarp(~0U, site); }
    auto shfl(auto x, uint n, TREADLE_SITE) const { return __shfl_sync(~0U, x, n, Size, site); }
    auto shfl_up(auto x, uint n, TREADLE_SITE) const {
      return __shfl_up_sync(~0U, x, n, Size, site);
    }
    auto shfl_down(auto x, uint n, TREADLE_SITE) const {
      return __shfl_down_sync(~0U, x, n, Size, site);
    }
    auto shfl_xor(auto x, uint n, TREADLE_SITE) const {
      return __shfl_xor_sync(~0U, x, n, Size, site);
    }
    uint ballot(int vote, TREADLE_SITE) const {
      const uint first = treadle::jit::this_lane() - thread_rank();
      return __ballot_sync(~0U, vote, site) >> first & ((1UL << Size) - 1);
    }
    int any(int vote, TREADLE_SITE) const { return ballot(vote, site) != 0; }
    int all(int vote, TREADLE_SITE) const { return ballot(!vote, site) == 0; }
  };

  template <uint Size>
  thread_block_tile<Size> tiled_partition(const auto& parent) {
    return {parent.thread_rank(), parent.size()};
  }
  void sync(const auto& group, TREADLE_SITE) { group.sync(site); }

  // clang-format off
template <class T> struct plus : treadle::jit::Add {};
template <class T> struct less : treadle::jit::Smaller {};
template <class T> struct greater : treadle::jit::Larger {};
template <class T> struct bit_and : treadle::jit::And {};
template <class T> struct bit_or : treadle::jit::Or {};
template <class T> struct bit_xor : treadle::jit::Xor {};
  // clang-format on

  template <uint Size, class T, class Fold>
  T reduce(thread_block_tile<Size>, T x, Fold fold, TREADLE_SITE) {
    return treadle::jit::fold_lanes<Size>(x, fold, site);
  }
  template <uint Size, class T, class Fold = plus<T>>
  T inclusive_scan(thread_block_tile<Size>, T x, Fold fold = {}, TREADLE_SITE) {
    return treadle::jit::scan_lanes<Size, true, 0>(x, fold, site);
  }
  template <uint Size, class T, class Fold = plus<T>>
  T exclusive_scan(thread_block_tile<Size>, T x, Fold fold = {}, TREADLE_SITE) {
    return treadle::jit::scan_lanes<Size, false, 0>(x, fold, site);
  }

#endif

}  // namespace cooperative_groups

namespace cg = cooperative_groups;
