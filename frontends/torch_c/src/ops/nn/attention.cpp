#include "families/attention.h"

#include <cmath>
#include <numeric>

#include "families/random.h"
#include "ops/nn/images.h"
#include "treadle/extension/attention.h"

namespace treadle::torch {
namespace {

/// The sizes before (heads, length, features), if there are any.
Shape batch_of(const Array& x) {
  return {x.shape().begin(), x.shape().end() - std::min(x.ndim(), 3)};
}

/// The operands as the engine takes them: (batch, heads, length, features), in one dtype.
class Attending {
 public:
  /// `in` has the query, the key, the value and the mask.
  Attending(const Operands& in, std::optional<double> scale, bool shares_heads)
      : batch_(
            broadcast_shapes(batch_of(in[0]), broadcast_shapes(batch_of(in[1]), batch_of(in[2])))),
        rank_(std::max({in[0].ndim(), in[1].ndim(), in[2].ndim()})),
        dtype_(in[0].dtype()),
        scale_(scale.value_or(1 / std::sqrt(static_cast<double>(in[0].shape(-1))))),
        q_(merged(in[0])),
        k_(merged(in[1])),
        v_(merged(in[2])) {
    const Index key_heads = std::lcm(k_.shape(1), v_.shape(1));
    const Index heads = std::max(q_.shape(1), key_heads);
    for (const Index own : {q_.shape(1), k_.shape(1), v_.shape(1)}) {
      require(own > 0 && (shares_heads ? q_.shape(1) % own == 0 : own == 1 || own == heads),
              "the heads do not match, got sizes {}, {} and {}", in[0].shape(), in[1].shape(),
              in[2].shape());
    }
    q_ = repeat(q_, heads / q_.shape(1), 1);
    k_ = repeat(k_, key_heads / k_.shape(1), 1);
    v_ = repeat(v_, key_heads / v_.shape(1), 1);
    if (const OptionalArray& mask = in.optional(3)) {
      require(mask->dtype() == Dtype::bool_ || is_floating(mask->dtype()),
              "the mask must be bool or floating, got {}", mask->dtype());
      mask_ = mask->ndim() > 3 ? merged(*mask) : *mask;
      q_ = astype(q_, promote_types(dtype_, mask->dtype()));
    }
  }

  Array attend(bool is_causal) {
    if (is_causal && mask_) mask_later_keys();
    if (!is_causal || mask_) return restored(by_engine(q_, k_, v_, {.mask = mask_}));
    // PyTorch lines up the first query with the first key, and the engine the last ones.
    const Index shared = std::min(q_.shape(2), k_.shape(2));
    const auto start = [&](const Array& x) { return split_at(x, {shared}, 2)[0]; };
    Arrays parts{by_engine(start(q_), start(k_), start(v_), {.causal = true})};
    if (shared < q_.shape(2)) parts.push_back(by_engine(split_at(q_, {shared}, 2)[1], k_, v_, {}));
    return restored(concatenate(parts, 2));
  }

  Array weights() const { return attention_weights(q_, k_, scale_, {.mask = mask_}); }

  Array attend_with_dropout(bool is_causal, double p) {
    if (is_causal) mask_later_keys();
    const Array all = weights();
    const Array kept = ops::dropout(Tensor(ones_like(all)), p, true).array();
    return restored(matmul(all * kept, repeat(v_, q_.shape(1) / v_.shape(1), 1)));
  }

  /// With the dimensions and the dtype of the arguments.
  Array restored(const Array& y) const {
    const Array x = astype(y, dtype_);
    return rank_ > 3 ? unflatten(x, 0, batch_) : squeeze(x, rank_ == 2 ? Axes{0, 1} : Axes{0});
  }

 private:
  /// Puts into the mask that a query sees no key after its own number.
  void mask_later_keys() {
    const Array is_seen = tril(ones({q_.shape(2), k_.shape(2)}, Dtype::bool_));
    if (!mask_) {
      mask_ = is_seen;
    } else {
      mask_ = mask_->dtype() == Dtype::bool_ ? *mask_ & is_seen : where(is_seen, *mask_, -HUGE_VAL);
    }
  }
  Array merged(const Array& x) const {
    const Shape last = lengths_in((x.ndim() == 2 ? expand_dims(x, 0) : x).shape(), 3);
    Shape whole = batch_;
    whole.append(last.begin(), last.end());
    return reshape(broadcast_to(x, whole), {count_of(batch_), last[0], last[1], last[2]});
  }
  Array by_engine(const Array& q, const Array& k, const Array& v,
                  const fast::AttentionOptions& options) const {
    return fast::scaled_dot_product_attention(q, k, v, scale_, options);
  }

  Shape batch_;
  int rank_;
  Dtype dtype_;
  double scale_;
  Array q_;
  Array k_;
  Array v_;
  OptionalArray mask_;
};

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value) {
  require_floating(query);
  require(key.dtype() == query.dtype() && value.dtype() == query.dtype(),
          "the query, the key and the value must have one dtype, got {}, {} and {}", query.dtype(),
          key.dtype(), value.dtype());
  require(std::min({query.dim(), key.dim(), value.dim()}) >= 2,
          "each input must be (..., length, features), got sizes {}, {} and {}", query.sizes(),
          key.sizes(), value.sizes());
}

}  // namespace

Tensor ops::scaled_dot_product_attention(const Tensor& query, const Tensor& key,
                                         const Tensor& value, const Tensor& attn_mask,
                                         double dropout_p, bool is_causal,
                                         std::optional<double> scale, bool enable_gqa) {
  check_operands(query, key, value);
  return compute({query, key, value, attn_mask}, [&](const Operands& in) {
    Attending attending(in, scale, enable_gqa);
    return dropout_p == 0 ? attending.attend(is_causal)
                          : attending.attend_with_dropout(is_causal, dropout_p);
  });
}

Tensor ops::_attention_weights(const Tensor& query, const Tensor& key, const Tensor& attn_mask) {
  check_operands(query, key, key);
  return compute({query, key, key, attn_mask}, [](const Operands& in) {
    const Attending attending(in, std::nullopt, false);
    return attending.restored(attending.weights());
  });
}

}  // namespace treadle::torch
