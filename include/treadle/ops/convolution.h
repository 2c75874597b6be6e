#pragma once

// Convolutions of floating, channels-last arrays. An input is (batch, spatial..., channels) and a
// weight is (outputs, spatial..., channels / groups). A list of numbers has one for each spatial
// axis, or one for all. The weight is not flipped unless that is stated.
//
// A 3x3 convolution of stride one with 16 or more channels and outputs may use Winograd's
// algorithm, unless it is float64 or TREADLE_EXACT is set. Each output still depends on its own
// window alone, and small integers stay exact.

#include <string_view>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

struct ConvOptions {
  Shape stride = {1};
  /// Zeros around the dilated input. A negative number crops it.
  Shape padding_before = {0};
  Shape padding_after = {0};
  /// The distance between neighbours of the weight, and of the input; zeros lie between.
  Shape kernel_dilation = {1};
  Shape input_dilation = {1};
  /// Each of this many equal parts of the outputs sees only its own part of the channels.
  Index groups = 1;
  /// Reverses the weight's spatial axes.
  bool flip = false;
};

/// A convolution over one to three spatial axes.
Array conv_general(const Array& input, const Array& weight, const ConvOptions& options = {},
                   Stream s = {});

Array conv1d(const Array& input, const Array& weight, Index stride = 1, Index padding = 0,
             Index dilation = 1, Index groups = 1, Stream s = {});
Array conv2d(const Array& input, const Array& weight, const Shape& stride = {1},
             const Shape& padding = {0}, const Shape& dilation = {1}, Index groups = 1,
             Stream s = {});
Array conv3d(const Array& input, const Array& weight, const Shape& stride = {1},
             const Shape& padding = {0}, const Shape& dilation = {1}, Index groups = 1,
             Stream s = {});

// Each input position adds a copy of the weight to the result, `stride` after the last. Then
// `padding` is cut from both ends, and `output_padding` is given back at the far one.

Array conv_transpose1d(const Array& input, const Array& weight, Index stride = 1, Index padding = 0,
                       Index dilation = 1, Index output_padding = 0, Index groups = 1,
                       Stream s = {});
Array conv_transpose2d(const Array& input, const Array& weight, const Shape& stride = {1},
                       const Shape& padding = {0}, const Shape& dilation = {1},
                       const Shape& output_padding = {0}, Index groups = 1, Stream s = {});
Array conv_transpose3d(const Array& input, const Array& weight, const Shape& stride = {1},
                       const Shape& padding = {0}, const Shape& dilation = {1},
                       const Shape& output_padding = {0}, Index groups = 1, Stream s = {});

/// NumPy's `convolve` of two vectors. The modes are "full", "same" and "valid".
Array convolve(const Array& a, const Array& v, std::string_view mode = "full", Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
