#include "treadle/ops/convolution.h"

#include <nanobind/stl/variant.h>

#include "bindings.h"

namespace treadle::python {
namespace {

using BothEnds = std::pair<Shape, Shape>;
// Two plain numbers are the padding of two axes, and so `Shape` is tried first.
using Padding = std::variant<Shape, BothEnds>;

Array general(const Array& input, const Array& weight, const Shape& stride, const Padding& padding,
              const Shape& kernel_dilation, const Shape& input_dilation, Index groups, bool flip,
              Stream s) {
  const Shape* same = std::get_if<Shape>(&padding);
  const BothEnds ends = same != nullptr ? BothEnds(*same, *same) : std::get<BothEnds>(padding);
  const auto or_default = [](const Shape& values, Index usual) {
    return values.empty() ? Shape{usual} : values;
  };
  return conv_general(input, weight,
                      {or_default(stride, 1), or_default(ends.first, 0), or_default(ends.second, 0),
                       or_default(kernel_dilation, 1), or_default(input_dilation, 1), groups, flip},
                      s);
}

template <class F>
void def_plain(nb::module_& m, const char* name, F function, const char* doc) {
  def_op(m, name, function, doc, "input"_a, "weight"_a, "stride"_a = 1, "padding"_a = 0,
         "dilation"_a = 1, "groups"_a = 1);
}

template <class F>
void def_transposed(nb::module_& m, const char* name, F function, const char* doc) {
  def_op(m, name, function, doc, "input"_a, "weight"_a, "stride"_a = 1, "padding"_a = 0,
         "dilation"_a = 1, "output_padding"_a = 0, "groups"_a = 1);
}

}  // namespace

void bind_convolution(nb::module_& core) {
  def_plain(core, "conv1d", conv1d,
            "Slides a weight of (outputs, length, channels / groups), unflipped, over an input of "
            "(batch, length, channels).");
  def_plain(core, "conv2d", conv2d,
            "Slides a weight of (outputs, height, width, channels / groups), unflipped, over an "
            "input of (batch, height, width, channels).");
  def_plain(core, "conv3d", conv3d,
            "Slides a weight of (outputs, depth, height, width, channels / groups), unflipped, "
            "over an input of (batch, depth, height, width, channels).");
  def_transposed(core, "conv_transpose1d", conv_transpose1d,
                 "Adds a copy of the weight for each input position, `stride` apart. Then "
                 "`padding` is cut from both ends, and `output_padding` is given back at the far "
                 "one. The layouts are those of `conv1d`.");
  def_transposed(core, "conv_transpose2d", conv_transpose2d,
                 "`conv_transpose1d` along two axes, with the layouts of `conv2d`.");
  def_transposed(core, "conv_transpose3d", conv_transpose3d,
                 "`conv_transpose1d` along three axes, with the layouts of `conv3d`.");
  def_op(core, "conv_general", general,
         "A channels-last convolution over one to three axes. `padding` may be a pair of lists, "
         "for before and after, and crops where it is negative. `input_dilation` puts zeros "
         "between the inputs, and `flip` reverses the weight's spatial axes.",
         "input"_a, "weight"_a, "stride"_a = 1, "padding"_a = 0, "kernel_dilation"_a = 1,
         "input_dilation"_a = 1, "groups"_a = 1, "flip"_a = false);
  def_op(core, "convolve", convolve,
         "NumPy's convolution of two vectors. The modes are 'full', 'same' and 'valid'.", "a"_a,
         "v"_a, "mode"_a = "full");
}

}  // namespace treadle::python
