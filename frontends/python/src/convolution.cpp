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

constexpr const char* groups_text =
    "The parts that the channels are cut into. An output sees only the inputs of its part.";

template <class F>
void def_plain(nb::module_& m, const char* name, F function, Docstring doc) {
  doc.arg("stride", "The step between windows.")
      .arg("padding", "The zeros to add at both ends.")
      .arg("dilation", "The step between a window's elements.")
      .arg("groups", groups_text);
  def_op(m, name, function, doc, "input"_a, "weight"_a, "stride"_a = 1, "padding"_a = 0,
         "dilation"_a = 1, "groups"_a = 1);
}

template <class F>
void def_transposed(nb::module_& m, const char* name, F function, Docstring doc) {
  doc.arg("stride", "The step between the copies of neighbouring inputs.")
      .arg("padding", "What to cut from both ends of the result.")
      .arg("dilation", "The step between the weight's elements.")
      .arg("output_padding", "What to give back at the far end.")
      .arg("groups", groups_text);
  def_op(m, name, function, doc, "input"_a, "weight"_a, "stride"_a = 1, "padding"_a = 0,
         "dilation"_a = 1, "output_padding"_a = 0, "groups"_a = 1);
}

}  // namespace

void bind_convolution(nb::module_& core) {
  def_plain(
      core, "conv1d", conv1d,
      Docstring("Slides a weight, unflipped, along signals.")
          .arg("input", "Of shape (batch, length, channels).")
          .arg("weight", "Of shape (outputs, length, channels / groups).")
          .returns("An array of shape (batch, windows, outputs).")
          .example(
              "signal, weight = mx.array([[[1.0], [2.0], [4.0]]]), mx.array([[[-1.0], [1.0]]])")
          .example("mx.conv1d(signal, weight).tolist()", "[[[1.0], [2.0]]]"));
  def_plain(
      core, "conv2d", conv2d,
      Docstring(
          "Slides a weight, unflipped, over images. A size is one integer, or one for each axis.")
          .arg("input", "Of shape (batch, height, width, channels).")
          .arg("weight", "Of shape (outputs, height, width, channels / groups).")
          .returns("An array of shape (batch, new height, new width, outputs).")
          .example(
              "mx.conv2d(mx.ones((1, 8, 8, 3)), mx.ones((16, 3, 3, 3)), stride=2, padding=1).shape",
              "(1, 4, 4, 16)"));
  def_plain(core, "conv3d", conv3d,
            Docstring("Slides a weight, unflipped, through volumes. A size is one integer, or one "
                      "for each axis.")
                .arg("input", "Of shape (batch, depth, height, width, channels).")
                .arg("weight", "Of shape (outputs, depth, height, width, channels / groups).")
                .returns("An array of shape (batch, new depth, new height, new width, outputs)."));
  def_transposed(
      core, "conv_transpose1d", conv_transpose1d,
      Docstring("Adds up a copy of the weight for each position of the input, times its value.")
          .arg("input", "Of shape (batch, length, channels).")
          .arg("weight", "Of shape (outputs, length, channels / groups).")
          .returns("An array of shape (batch, new length, outputs).")
          .example("mx.conv_transpose1d(mx.array([[[1.0], [2.0]]]), mx.ones((1, 2, 1)), "
                   "stride=2).tolist()",
                   "[[[1.0], [1.0], [2.0], [2.0]]]"));
  def_transposed(
      core, "conv_transpose2d", conv_transpose2d,
      Docstring("`conv_transpose1d` along two axes. A size is one integer, or one for each.")
          .arg("input", "Of shape (batch, height, width, channels).")
          .arg("weight", "Of shape (outputs, height, width, channels / groups).")
          .returns("An array of shape (batch, new height, new width, outputs)."));
  def_transposed(
      core, "conv_transpose3d", conv_transpose3d,
      Docstring("`conv_transpose1d` along three axes. A size is one integer, or one for each.")
          .arg("input", "Of shape (batch, depth, height, width, channels).")
          .arg("weight", "Of shape (outputs, depth, height, width, channels / groups).")
          .returns("An array of shape (batch, new depth, new height, new width, outputs)."));
  def_op(core, "conv_general", general,
         Docstring("A convolution over one to three axes. A size is one integer, or one for each.")
             .arg("input", "Of shape (batch, positions..., channels).")
             .arg("weight", "Of shape (outputs, window..., channels / groups).")
             .arg("stride", "The step between windows.")
             .arg("padding",
                  "The zeros at both ends, or a pair of lists for before and after. A negative "
                  "number crops.")
             .arg("kernel_dilation", "The step between a window's elements.")
             .arg("input_dilation", "The step between the inputs, with zeros in between.")
             .arg("groups", groups_text)
             .arg("flip", "Whether to reverse the window along each axis.")
             .returns("An array of shape (batch, new positions..., outputs)."),
         "input"_a, "weight"_a, "stride"_a = 1, "padding"_a = 0, "kernel_dilation"_a = 1,
         "input_dilation"_a = 1, "groups"_a = 1, "flip"_a = false);
  def_op(core, "convolve", convolve,
         Docstring("The convolution of two vectors, as in NumPy.")
             .arg("a", "One vector.")
             .arg("v", "The other.")
             .arg("mode",
                  "'full' keeps every overlap, 'same' as many as the longer vector has elements, "
                  "and 'valid' the complete ones.")
             .returns("A vector.")
             .example("mx.convolve(mx.array([1.0, 2.0]), mx.array([1.0, 10.0]))",
                      "array([1, 12, 20], dtype=float32)"),
         "a"_a, "v"_a, "mode"_a = "full");
}

}  // namespace treadle::python
