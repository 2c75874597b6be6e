// Convolution in groups that are too small to fill a vector with their outputs.

#include "backends/cpu/convolution.h"
#include "kernels/small_groups.h"

namespace treadle::cpu {
namespace {

// The weight as the kernels take it.
template <class T>
class TurnedWeight {
 public:
  explicit TurnedWeight(const Phase& phase)
      : phase_(phase),
        group_(static_cast<int>(phase.group_channels)),
        lanes_(kernels::small_group_kernels().of<T>().lanes),
        width_(lanes_ / group_ * group_) {}

  int group() const { return group_; }
  Index size() const { return ceil_div(phase_.outputs(), width_) * phase_.depth() * lanes_; }

  /// Calls `f(here, in_weight)` with both places of each element.
  template <class F>
  void for_each(const F& f) const {
    Index at = 0;
    for (Index first = 0; first < phase_.outputs(); first += width_) {
      const Index count = std::min<Index>(width_, phase_.outputs() - first);
      Index places[kernels::largest_small_group][kernels::widest_vector];
      for (int turn = 0; turn < group_; ++turn) {
        for (int lane = 0; lane < count; ++lane) {
          places[turn][lane] =
              (first + kernels::partner(lane, turn, group_)) * phase_.output_stride +
              lane % group_ * phase_.channel_stride;
        }
      }
      for (Index tap = 0; tap < tap_count(phase_.windows); ++tap) {
        const Index start = phase_.weight_offset(tap);
        for (int turn = 0; turn < group_; ++turn, at += lanes_) {
          for (int lane = 0; lane < count; ++lane) f(at + lane, start + places[turn][lane]);
        }
      }
    }
  }

 private:
  const Phase& phase_;
  int group_;
  int lanes_;
  int width_;
};

}  // namespace

template <class T>
bool has_small_groups(const Phase& phase) {
  constexpr Index most_taps = 256;  // They are one plain sum.
  const Index size = phase.group_channels;
  const int lanes = kernels::small_group_kernels().of<T>().lanes;
  return phase.groups > 1 && size == phase.group_outputs && size > 1 &&
         size <= std::min(lanes, kernels::largest_small_group) &&
         tap_count(phase.windows) <= most_taps;
}

template <class T>
void convolve_small_groups(const Phase& phase, T* result, const T* input, const T* weight) {
  const TurnedWeight<T> turned(phase);
  const auto pack = [&](T* packed) {
    std::fill_n(packed, turned.size(), 0);
    turned.for_each([&](Index here, Index there) { packed[here] = weight[there]; });
  };
  Scratch scratch;
  const Buffer kept = kept_weight<T>(phase, PackingKind::small_groups, 0, turned.size(), pack);
  T* packed = kept ? reinterpret_cast<T*>(kept.data()) : scratch.take<T>(turned.size());
  if (!kept) pack(packed);
  convolve_by_lines(phase, turned.size() / 4, [&](Index start, const kernels::LineWindows& line) {
    kernels::small_group_kernels().of<T>().convolve(result + start, input, line, packed,
                                                    tap_count(phase.windows), turned.group());
  });
}

template <class T>
void small_groups_weight_gradient(const Phase& phase, T* gradient, const T* input,
                                  const T* cotangent) {
  const TurnedWeight<T> turned(phase);
  Scratch scratch;
  const auto add = [&](T* sums, Index start, const kernels::LineWindows& line) {
    kernels::small_group_kernels().of<T>().weight_gradient(
        sums, input, line, cotangent + start, tap_count(phase.windows), turned.group());
  };
  const T* sums = sum_by_lines<T>(phase, turned.size(), scratch, add);
  turned.for_each([&](Index here, Index there) { gradient[there] = sums[here]; });
}

template bool has_small_groups<float>(const Phase&);
template bool has_small_groups<double>(const Phase&);
template void convolve_small_groups(const Phase&, float*, const float*, const float*);
template void convolve_small_groups(const Phase&, double*, const double*, const double*);
template void small_groups_weight_gradient(const Phase&, float*, const float*, const float*);
template void small_groups_weight_gradient(const Phase&, double*, const double*, const double*);

}  // namespace treadle::cpu
