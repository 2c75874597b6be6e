// Losses whose targets are class numbers.

#include "families/loss.h"
#include "graph.h"
#include "ops/folding.h"
#include "ops/losses.h"
#include "ops/places.h"

namespace treadle::torch {
namespace {

Array class_weights(const Tensor& weight, const Tensor& self, Index classes) {
  require(weight.numel() == classes, "there must be a weight for each of {} classes, got sizes {}",
          classes, weight.sizes());
  require_same_dtype(self.array(), weight.array());
  require(!weight.requires_grad() || !is_grad_enabled(), "a loss has no derivative by its weights");
  return flatten(weight.array());
}

// The targets of scores whose classes lie along dimension 1.
class Labels {
 public:
  Labels(const Tensor& self, const Tensor& target, const Tensor& weight, Index ignore_index)
      : classes_(target.array()) {
    require_floating(self);
    require_int64(classes_);
    Shape expected = {self.size(0)};
    for (int dim = 2; dim < self.dim(); ++dim) expected.push_back(self.size(dim));
    require(target.sizes() == expected, "an input of sizes {} needs a target of sizes {}, got {}",
            self.sizes(), expected, target.sizes());
    const Index count = self.size(1);
    bool ignores_some = false;
    for (const Index label : classes_.to_vector<Index>()) {
      ignores_some = ignores_some || label == ignore_index;
      require(label == ignore_index || (label >= 0 && label < count),
              "target {} is out of bounds for {} classes", label, count);
    }
    if (ignores_some) {
      is_ignored_ = classes_ == ignore_index;
      classes_ = where(*is_ignored_, 0, classes_);
    }
    if (weight.is_defined()) weights_ = take(class_weights(weight, self, count), classes_);
  }

  bool are_alike() const { return !weights_ && !is_ignored_; }

  /// The weighted loss of each example.
  Array losses(const Array& x) const {
    const Array each = nn::losses::nll_loss(x, classes_, 1);
    return without_ignored(weights_ ? each * *weights_ : each);
  }

  Array total_weight(Dtype dtype) const {
    return sum(without_ignored(weights_ ? astype(*weights_, dtype) : ones_like(classes_, dtype)));
  }

 private:
  Array without_ignored(const Array& each) const {
    return is_ignored_ ? where(*is_ignored_, 0, each) : each;
  }

  Array classes_;
  OptionalArray is_ignored_;
  OptionalArray weights_;
};

Tensor likelihood_loss(const Tensor& self, const Labels& labels, Index code) {
  const Reduction reduction = reduction_of(code);
  return compute({self}, [&](const Array& x) {
    Array each = labels.losses(x);
    if (reduction == Reduction::none) return each;
    if (reduction == Reduction::sum) return sum(each);
    if (labels.are_alike() || x.size() == 0) return mean(each);
    // With no weight at all, the loss is zero.
    const Dtype wide = is_half(x.dtype()) ? Dtype::float32 : x.dtype();
    const Array total = labels.total_weight(wide);
    return astype(sum(astype(each, wide)) / where(total == 0, 1, total), x.dtype());
  });
}

Tensor likelihood_gradient(const Tensor& grad, const Tensor& self, const Labels& labels, Index code,
                           const Tensor& total_weight) {
  const Reduction reduction = reduction_of(code);
  require(total_weight.numel() == 1, "the total weight must be one number, got sizes {}",
          total_weight.sizes());
  const Array origin = zeros(self.sizes(), self.dtype());
  const Shape examples = labels.losses(origin).shape();
  const bool is_each = reduction == Reduction::none;
  require(is_each ? grad.sizes() == examples : grad.numel() == 1,
          "a gradient of sizes {} does not match the loss", grad.sizes());
  return compute({grad}, [&](const Array& g) {
    require_same_dtype(origin, g);
    Array each = g;
    if (!is_each) {
      const Array total = astype(reshape(total_weight.array(), {}), g.dtype());
      const Array scale = reduction == Reduction::mean ? 1 / total : ones_like(total);
      each = broadcast_to(reshape(g, {}) * where(total > 0, scale, 0), examples);
    }
    return pull_back([&](const Array& x) { return labels.losses(x); }, origin, each);
  });
}

void require_rows(const Tensor& self) {
  require(self.dim() == 2, "the input must have two dimensions, got sizes {}", self.sizes());
}

void require_images(const Tensor& self) {
  require(self.dim() == 4, "the input must have four dimensions, got sizes {}", self.sizes());
}

}  // namespace

Tensor ops::nll_loss(const Tensor& self, const Tensor& target, const Tensor& weight,
                     Index reduction, Index ignore_index) {
  require_rows(self);
  return likelihood_loss(self, {self, target, weight, ignore_index}, reduction);
}

Tensor ops::nll_loss2d(const Tensor& self, const Tensor& target, const Tensor& weight,
                       Index reduction, Index ignore_index) {
  require_images(self);
  return likelihood_loss(self, {self, target, weight, ignore_index}, reduction);
}

Tensor ops::nll_loss_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                              const Tensor& weight, Index reduction, Index ignore_index,
                              const Tensor& total_weight) {
  require_rows(self);
  return likelihood_gradient(grad_output, self, {self, target, weight, ignore_index}, reduction,
                             total_weight);
}

Tensor ops::nll_loss2d_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                                const Tensor& weight, Index reduction, Index ignore_index,
                                const Tensor& total_weight) {
  require_images(self);
  return likelihood_gradient(grad_output, self, {self, target, weight, ignore_index}, reduction,
                             total_weight);
}

}  // namespace treadle::torch
