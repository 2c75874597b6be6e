// The formulas behind `treadle.nn` that MLX lacks. Defaults and docstrings are the Python
// package's.

#include "adapters.h"
#include "treadle/treadle.h"

namespace treadle::python {
namespace {

Array grid_sample(const Array& x, const Array& grid, std::string_view mode,
                  std::string_view padding_mode, bool align_corners) {
  constexpr const char* op = "grid_sample";
  using nn::Interpolation;
  using nn::Surround;
  const auto interpolation = choice_named<Interpolation>(
      op, "mode", mode, {{"bilinear", Interpolation::linear}, {"nearest", Interpolation::nearest}});
  const auto surround = choice_named<Surround>(op, "padding_mode", padding_mode,
                                               {{"zeros", Surround::zeros},
                                                {"border", Surround::edge},
                                                {"reflection", Surround::reflection}});
  return nn::grid_sample(
      x, grid, {.mode = interpolation, .surround = surround, .align_corners = align_corners});
}

void bind_formulas(nb::module_& m) {
  m.def("affine_grid", &nn::affine_grid);
  m.def("attention_with_dropout", [](const Array& queries, const Array& keys, const Array& values,
                                     Index heads, const OptionalArray& mask, double p) {
    return nn::multi_head_attention(queries, keys, values, heads, {.mask = mask}, p);
  });
  m.def("gram_matrix", &nn::gram_matrix);
  m.def("grid_sample", grid_sample);
  m.def("limit_row_norms", &nn::limit_row_norms);
  m.def("standardize",
        [](const Array& x, const Axes& axes, const OptionalArray& weight, const OptionalArray& bias,
           double eps) { return nn::standardize(x, axes, weight, bias, eps).output; });
  m.def("fold_batch_norm",
        [](const Array& weight, const OptionalArray& bias, const Array& mean, const Array& variance,
           const OptionalArray& gamma, const OptionalArray& beta, double eps) {
          const auto folded = nn::fold_batch_norm(weight, bias, {mean, variance}, gamma, beta, eps);
          return std::pair(folded.weight, folded.bias);
        });
}

void bind_losses(nb::module_& m) {
  namespace losses = nn::losses;
  m.def("categorical_cross_entropy_terms", &losses::categorical_cross_entropy_terms);
  m.def("log_loss", &losses::log_loss);
  m.def("multi_margin_loss", &losses::multi_margin_loss);
  m.def("multilabel_margin_loss", &losses::multilabel_margin_loss);
  m.def("smoothed_targets", &losses::smoothed_targets);
  m.def("ctc_loss", [](const Array& log_probabilities, const Array& targets,
                       const Shape& input_lengths, const Shape& target_lengths, Index blank) {
    return losses::ctc_loss(log_probabilities, targets, input_lengths, target_lengths, blank)
        .losses;
  });
  m.def("yolo_loss",
        [](const Array& predictions, const Array& targets, const Array& anchors,
           double position_scale, double size_scale, double object_scale, double no_object_scale,
           double class_scale, double presence_overlap, double absence_overlap, bool rescores) {
          return losses::yolo_loss(predictions, targets, anchors,
                                   {.position_scale = position_scale,
                                    .size_scale = size_scale,
                                    .object_scale = object_scale,
                                    .no_object_scale = no_object_scale,
                                    .class_scale = class_scale,
                                    .presence_overlap = presence_overlap,
                                    .absence_overlap = absence_overlap,
                                    .rescores = rescores});
        });
}

}  // namespace

void bind_nn_functional(nb::module_& core) {
  auto m = nb::borrow<nb::module_>(core.attr("_nn"));
  bind_formulas(m);
  bind_losses(m);
}

}  // namespace treadle::python
