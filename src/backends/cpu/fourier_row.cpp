#include "backends/cpu/fourier_row.h"

#include <cmath>

#include "backends/cpu/fourier_bundle.h"
#include "runtime/team.h"

namespace treadle::cpu {
namespace {

using kernels::fourier_kernels;

const Complex64* as_complex(const float* pairs) {
  return reinterpret_cast<const Complex64*>(pairs);
}
Complex64* as_complex(float* pairs) { return reinterpret_cast<Complex64*>(pairs); }

// The greatest divisor that is no more than the square root.
Index lesser_side(Index length) {
  auto side = static_cast<Index>(std::sqrt(static_cast<double>(length)));
  while (length % side != 0) --side;
  return side;
}

// Calls `f(space, first, count)` for each bundle among `lines`.
template <class F>
void for_each_bundle(const BundlePlan& plan, Index lines, const F& f) {
  const Index lanes = fourier_kernels().lanes;
  parallel_ranges(ceil_div(lines, lanes), plan.cost(), [&](Index begin, Index end) {
    Scratch scratch;
    auto* space = scratch.take<float>(plan.space_floats());
    for (Index i = begin; i < end; ++i) f(space, i * lanes, std::min(lanes, lines - i * lanes));
  });
}

// Reads the row as a matrix. Its columns are transformed, twisted and written as rows, and then the
// columns of that are transformed in place.
class Matrix final : public RowPlan {
 public:
  Matrix(FourierKind kind, Index length)
      : height_(lesser_side(length)),
        width_(length / height_),
        first_(kind, height_),
        second_(kind, width_) {
    const Index lanes = fourier_kernels().lanes;
    const auto root = [&](Index turn) {
      return unit_root(is_inverse(kind) ? length - turn % length : turn, length);
    };
    for (Index column = 0; column < width_; column += lanes) {
      for (Index k = 0; k < height_; ++k) coarse_.push_back(root(k * column));
    }
    fine_.resize(2 * height_ * lanes);
    for (Index k = 0; k < height_; ++k) {
      for (Index lane = 0; lane < lanes; ++lane) {
        const Complex64 turn = root(k * lane);
        fine_[2 * k * lanes + lane] = turn.re;
        fine_[(2 * k + 1) * lanes + lane] = turn.im;
      }
    }
  }

  void run(float* out, const float* in, float scale) const override {
    const kernels::FourierKernels& kernels = fourier_kernels();
    for_each_bundle(first_, width_, [&](float* space, Index column, Index count) {
      first_.transform(space, in + 2 * column, {2 * width_, true}, count);
      kernels.twist(space, &coarse_[column / kernels.lanes * height_], fine_.data(), height_);
      first_.store(out + 2 * column * height_, {2 * height_, false}, count, space, 1);
    });
    for_each_bundle(second_, height_, [&](float* space, Index column, Index count) {
      second_.transform(space, out + 2 * column, {2 * height_, true}, count);
      second_.store(out + 2 * column, {2 * height_, true}, count, space, scale);
    });
  }

 private:
  Index height_;
  Index width_;
  BundlePlan first_;
  BundlePlan second_;
  std::vector<Complex64> coarse_;
  std::vector<float> fine_;
};

// For a length that makes no matrix of fair proportions.
class Convolution final : public RowPlan {
 public:
  Convolution(FourierKind kind, Index length)
      : chirp_(length, is_inverse(kind)),
        padded_(std::ssize(chirp_.response)),
        forward_(FourierKind::forward, padded_),
        inverse_(FourierKind::inverse, padded_) {
    std::vector<Complex64> spectrum(padded_);
    forward_.run(&spectrum[0].re, &chirp_.response[0].re, 1 / static_cast<float>(padded_));
    chirp_.response = std::move(spectrum);
  }

  void run(float* out, const float* in, float scale) const override {
    const Index length = std::ssize(chirp_.factors);
    Scratch scratch;
    auto* signal = scratch.take<float>(2 * padded_);
    auto* spectrum = scratch.take<float>(2 * padded_);
    modulate(signal, in, chirp_.factors);
    std::fill(signal + 2 * length, signal + 2 * padded_, 0);
    forward_.run(spectrum, signal, 1);
    modulate(spectrum, spectrum, chirp_.response);
    inverse_.run(signal, spectrum, scale);
    modulate(out, signal, chirp_.factors);
  }

 private:
  static void modulate(float* out, const float* in, const std::vector<Complex64>& factors) {
    const kernels::Loop multiply =
        kernels::active().elementwise->function(Fn::multiply, Dtype::complex64);
    parallel_ranges(std::ssize(factors), 4, [&](Index begin, Index end) {
      multiply(out + 2 * begin, in + 2 * begin, &factors[begin], nullptr, end - begin);
    });
  }

  Chirp chirp_;
  Index padded_;
  Matrix forward_;
  Matrix inverse_;
};

// A real transform of even length, as a complex one of half that length.
class Paired final : public RowPlan {
 public:
  Paired(FourierKind kind, Index length)
      : inverse_(is_inverse(kind)),
        half_(length / 2),
        complex_(plan_row(complex_kind(kind), half_)) {
    const Index lanes = fourier_kernels().lanes;
    for (Index k = 0; k < half_; k += lanes) coarse_.push_back(unpairing_turn(kind, k, length));
    for (Index k = 0; k < lanes; ++k) fine_.push_back(unit_root(inverse_ ? length - k : k, length));
  }

  void run(float* out, const float* in, float scale) const override {
    Scratch scratch;
    auto* pairs = scratch.take<float>(2 * half_ + 2);
    if (inverse_) {
      unpair(pairs, in, 1);
      pairs[0] = in[0] + in[2 * half_];
      pairs[1] = in[0] - in[2 * half_];
      complex_->run(out, pairs, scale);
    } else {
      complex_->run(pairs, in, 1);
      std::copy_n(pairs, 2, pairs + 2 * half_);
      unpair(out, pairs, scale / 2);
      out[2 * half_] = (pairs[0] - pairs[1]) * scale;
      out[2 * half_ + 1] = 0;
    }
  }

 private:
  void unpair(float* out, const float* in, float scale) const {
    const kernels::FourierKernels& kernels = fourier_kernels();
    parallel_ranges(std::ssize(coarse_), 6 * kernels.lanes, [&](Index begin, Index end) {
      kernels.unpair_row(as_complex(out), as_complex(in), coarse_.data(), fine_.data(), half_,
                         begin * kernels.lanes, std::min(half_, end * kernels.lanes), scale);
    });
  }

  bool inverse_;
  Index half_;
  std::unique_ptr<const RowPlan> complex_;
  std::vector<Complex64> coarse_;
  std::vector<Complex64> fine_;
};

// A real transform of odd length, as a complex one of the same length.
class Unpaired final : public RowPlan {
 public:
  Unpaired(FourierKind kind, Index length)
      : inverse_(is_inverse(kind)),
        length_(length),
        complex_(plan_row(complex_kind(kind), length)) {}

  void run(float* out, const float* in, float scale) const override {
    Scratch scratch;
    auto* before = scratch.take<float>(2 * length_);
    auto* after = scratch.take<float>(2 * length_);
    if (inverse_) {
      // Each element but the first also stands for its missing mirror image.
      std::fill(std::copy_n(in, length_ + 1, before), before + 2 * length_, 0);
      as_complex(before)[0] = {in[0] / 2, 0};
      complex_->run(after, before, 2 * scale);
      kernels::active().copy->strided(out, 1, after, 2, length_, sizeof *out);
    } else {
      kernels::active().elementwise->cast(Dtype::complex64, Dtype::float32)(before, in, nullptr,
                                                                            nullptr, length_);
      complex_->run(after, before, scale);
      std::copy_n(after, length_ + 1, out);
      out[1] = 0;
    }
  }

 private:
  bool inverse_;
  Index length_;
  std::unique_ptr<const RowPlan> complex_;
};

}  // namespace

std::unique_ptr<const RowPlan> plan_row(FourierKind kind, Index length) {
  if (is_paired(kind, length)) return std::make_unique<Paired>(kind, length);
  if (is_real(kind)) return std::make_unique<Unpaired>(kind, length);
  // A short side leaves lanes idle, and a long one makes bundles that no cache holds.
  const Index side = lesser_side(length);
  if (side >= 8 && length / side <= 128 * side) return std::make_unique<Matrix>(kind, length);
  return std::make_unique<Convolution>(kind, length);
}

}  // namespace treadle::cpu
