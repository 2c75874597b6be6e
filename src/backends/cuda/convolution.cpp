// A convolution is a matmul with the image's patches, which are written out a piece at a time.

#include "ops/nn/convolution.h"

#include <algorithm>

#include "backends/cuda/backend.h"
#include "backends/cuda/windows.h"
#include "base/element.h"

namespace treadle::cuda {
namespace {

class Patches {
 public:
  Patches(const ConvOptions& options, const Node& image, const Shape& weight, const Shape& result)
      : image_(dense(on_device(image))),
        windows_(windows_between(image.shape, result)),
        rank_(static_cast<int>(options.stride.size())),
        group_channels_(weight.back()),
        pixels_(element_count(part(result, 0, -1))) {
    if (image.size == 0 || pixels_ == 0) throw Unsupported();
    const Index depth = element_count(part(weight, 1));
    bool is_image = depth == group_channels_ && part(image.shape, 0, -1) == part(result, 0, -1);
    for (int i = 0; i < rank_; ++i) {
      WindowAxis& axis = windows_.axes[3 - rank_ + i];
      const Index dilation = options.kernel_dilation[i];
      axis.taps = divisor(weight[i + 1]);
      axis.stride = divisor(options.stride[i]);
      axis.spread = divisor(options.input_dilation[i]);
      axis.step = options.flip ? -dilation : dilation;
      axis.start = (options.flip ? (weight[i + 1] - 1) * dilation : 0) - options.padding_before[i];
      is_image &= axis.start == 0 && axis.stride.value == 1 && axis.spread.value == 1;
    }
    const Index pixel_bytes = options.groups * depth * image_.item_size();
    piece_ = is_image ? pixels_ : std::clamp<Index>(scratch_bytes() / pixel_bytes, 1, pixels_);
    held_ = is_image ? by_group(image_, options.groups)
                     : temporary({options.groups, piece_, depth}, image_.dtype);
  }

  /// A row-major, channels-last array as (groups, pixels, channels of a group).
  static View by_group(const View& array, Index groups) {
    const Index channels = array.length(-1);
    return array.with({groups, array.size() / channels, channels / groups},
                      {channels / groups, channels, 1});
  }

  Index pixels() const { return pixels_; }
  Index piece() const { return piece_; }

  /// (groups, pixels, depth), for a piece of the pixels.
  View from(Index first) const {
    if (held_.block == image_.block) return held_;
    View patches =
        held_.reshaped({held_.length(0), std::min(piece_, pixels_ - first), held_.length(2)});
    const int widest = widest_pack(image_.item_size());
    const int width = group_channels_ % widest == 0 ? widest : 1;
    Launch launch;
    launch.run(kernel("windows", "gather_patches", {unit_name(image_.item_size()), width, rank_}),
               threads(patches.size() / width),
               PatchParameters{launch.reads(image_), launch.writes(patches), windows_,
                               divisor(group_channels_), divisor(patches.length(1)),
                               image_.length(-1), first, patches.size()});
    return patches;
  }

 private:
  View image_;
  Windows windows_;
  int rank_;
  Index group_channels_;
  Index pixels_;
  Index piece_ = 0;
  View held_;
};

// (groups, outputs of a group, depth).
View filters(const View& weight, Index groups) {
  return weight.reshaped({groups, weight.length(0) / groups, weight.size() / weight.length(0)});
}

void convolution(const Convolution& op, const Call& call) {
  const Index groups = op.options.groups;
  const Patches patches(op.options, call.in(0), call.in(1).shape, call.out().shape);
  const View weight = filters(dense(on_device(call.in(1))), groups).transposed();
  const View out = Patches::by_group(allocate_on_device(call.out()), groups);
  for (Index first = 0; first < patches.pixels(); first += patches.piece())
    multiply(out.slice(1, first, patches.piece()), patches.from(first), weight);
}

void weight_gradient(const ConvolutionWeightGradient& op, const Call& call) {
  const Index groups = op.options.groups;
  const Patches patches(op.options, call.in(0), call.out().shape, call.in(1).shape);
  const View cotangent = Patches::by_group(dense(on_device(call.in(1))), groups);
  const View out = filters(allocate_on_device(call.out()), groups);
  const bool sums_pieces = patches.piece() < patches.pixels() && is_half(out.dtype);
  const View sums = sums_pieces ? temporary(out.shape, lane_dtype(out.dtype)) : out;
  for (Index first = 0; first < patches.pixels(); first += patches.piece()) {
    multiply(sums, cotangent.slice(1, first, patches.piece()).transposed(), patches.from(first),
             {1, first > 0 ? 1.0 : 0.0});
  }
  if (sums_pieces) copy_into(out, sums);
}

}  // namespace

void add_convolution(Routines& routines) {
  routines.add<Convolution, convolution>();
  routines.add<ConvolutionWeightGradient, weight_gradient>();
}

}  // namespace treadle::cuda
