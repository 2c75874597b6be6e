// Losses whose targets are class numbers.

#include "families/loss.h"
#include "graph.h"
#include "ops/loss/losses.h"
#include "ops/reduce/folding.h"
#include "ops/shape/places.h"

namespace treadle::torch {
namespace {

Array class_weights(const Tensor& weight, const Tensor& self, Index classes) {
  require(weight.numel() == classes, "there must be a weight for each of {} classes, got sizes {}",
          classes, weight.sizes());
  require_same_dtype(self.array(), weight.array());
  require(!weight.requires_grad() || !is_grad_enabled(), "a loss has no derivative by its weights");
  return flatten(weight.array());
}

// The targets of scores with `dims` dimensions, whose classes lie along dimension 1.
class Labels {
 public:
  Labels(int dims, const Tensor& self, const Tensor& target, const Tensor& weight,
         Index ignore_index)
      : classes_(target.array()) {
    require(self.dim() == dims, "the input must have {} dimensions, got sizes {}", dims,
            self.sizes());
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

// A margin loss takes a vector or a number for one example.
Shape as_examples(const Tensor& self) {
  require_floating(self);
  require(self.dim() <= 2 && (self.dim() == 0 || self.size(-1) > 0),
          "the input must be a vector or a matrix with a class, got sizes {}", self.sizes());
  return {self.dim() == 2 ? self.size(0) : 1, self.dim() == 0 ? 1 : self.size(-1)};
}

// The gradient of the reduced losses that `losses` makes of the rows of `self`.
Tensor margin_gradient(const Tensor& grad, const Tensor& self, Index reduction,
                       FunctionRef<Array(const Array& rows)> losses) {
  const Shape sizes = as_examples(self);
  const Shape result = reduction_of(reduction) == Reduction::none ? Shape{sizes[0]} : Shape{};
  require(grad.numel() == count_of(result), "a gradient of sizes {} does not match the loss",
          grad.sizes());
  return compute({grad, self}, [&](const Array& g, const Array& x) {
    require_same_dtype(x, g);
    return pull_back([&](const Array& a) { return reduced(losses(reshape(a, sizes)), reduction); },
                     x, reshape(g, result));
  });
}

// The lists of classes in `target`, without the columns that come after the ends of all.
Array label_lists(const Tensor& self, const Tensor& target) {
  const Shape sizes = as_examples(self);
  require_int64(target.array());
  require(target.sizes() == self.sizes() ||
              (self.dim() < 2 && target.dim() < 2 && target.numel() == self.numel()),
          "the target must have sizes {}, got {}", self.sizes(), target.sizes());
  const std::vector<Index> labels = target.array().to_vector<Index>();
  Index width = 0;
  for (Index i = 0; i < std::ssize(labels); ++i) {
    require(labels[i] >= -1 && labels[i] < sizes[1], "target {} is out of bounds for {} classes",
            labels[i], sizes[1]);
    if (labels[i] >= 0 && i % sizes[1] == width) ++width;
  }
  return sliced_along(reshape(target.array(), sizes), 1, {.stop = width});
}

}  // namespace

Tensor ops::class_likelihood(int dims, const Tensor& self, const Tensor& target,
                             const Tensor& weight, Index reduction, Index ignore_index) {
  const Labels labels(dims, self, target, weight, ignore_index);
  const Reduction kind = reduction_of(reduction);
  return compute({self}, [&](const Array& x) {
    Array each = labels.losses(x);
    if (kind == Reduction::none) return each;
    if (kind == Reduction::sum) return sum(each);
    if (labels.are_alike() || x.size() == 0) return mean(each);
    // With no weight at all, the loss is zero.
    const Dtype wide = is_half(x.dtype()) ? Dtype::float32 : x.dtype();
    const Array total = labels.total_weight(wide);
    return astype(sum(astype(each, wide)) / where(total == 0, 1, total), x.dtype());
  });
}

Tensor ops::class_likelihood_backward(int dims, const Tensor& grad_output, const Tensor& self,
                                      const Tensor& target, const Tensor& weight, Index reduction,
                                      Index ignore_index, const Tensor& total_weight) {
  const Labels labels(dims, self, target, weight, ignore_index);
  const Reduction kind = reduction_of(reduction);
  require(total_weight.numel() == 1, "the total weight must be one number, got sizes {}",
          total_weight.sizes());
  const Array origin = zeros(self.sizes(), self.dtype());
  const Shape examples = labels.losses(origin).shape();
  const bool is_each = kind == Reduction::none;
  require(is_each ? grad_output.sizes() == examples : grad_output.numel() == 1,
          "a gradient of sizes {} does not match the loss", grad_output.sizes());
  return compute({grad_output}, [&](const Array& g) {
    require_same_dtype(origin, g);
    Array each = g;
    if (!is_each) {
      const Array total = astype(reshape(total_weight.array(), {}), g.dtype());
      const Array scale = kind == Reduction::mean ? 1 / total : ones_like(total);
      each = broadcast_to(reshape(g, {}) * where(total > 0, scale, 0), examples);
    }
    return pull_back([&](const Array& x) { return labels.losses(x); }, origin, each);
  });
}

Tensor ops::multi_margin_loss_backward(const Tensor& grad_output, const Tensor& self,
                                       const Tensor& target, const Scalar& p, const Scalar& margin,
                                       const Tensor& weight, Index reduction) {
  require(p.real() == 1 || p.real() == 2, "p must be 1 or 2, got {}", p);
  require(target.dim() <= 1, "the target must be a vector, got sizes {}", target.sizes());
  const Index classes = as_examples(self)[1];
  const Array labels = flatten(checked_positions(target.array(), classes));
  return margin_gradient(grad_output, self, reduction, [&](const Array& rows) {
    const Array each = nn::losses::multi_margin_loss(rows, labels, p.real(), margin.real());
    return weight.is_defined() ? each * take(class_weights(weight, self, classes), labels) : each;
  });
}

Tensor ops::multilabel_margin_loss(const Tensor& self, const Tensor& target, Index reduction) {
  const Array labels = label_lists(self, target);
  return compute({self}, [&](const Array& x) {
    const Array each = nn::losses::multilabel_margin_loss(reshape(x, as_examples(self)), labels);
    return reduced(x.ndim() == 2 ? each : squeeze(each), reduction);
  });
}

Tensor ops::multilabel_margin_loss_backward(const Tensor& grad_output, const Tensor& self,
                                            const Tensor& target, Index reduction,
                                            const Tensor& is_target) {
  require(is_target.sizes() == target.sizes(), "is_target must have sizes {}, got {}",
          target.sizes(), is_target.sizes());
  const Array labels = label_lists(self, target);
  return margin_gradient(grad_output, self, reduction, [&](const Array& rows) {
    return nn::losses::multilabel_margin_loss(rows, labels);
  });
}

}  // namespace treadle::torch
