#include "backends/cpu/fourier_row.h"

#include <cmath>

#include "backends/cpu/fourier_bundle.h"
#include "runtime/team.h"

namespace treadle::cpu {
namespace {

// The greatest divisor that is no more than the square root.
Index lesser_side(Index length) {
  auto side = static_cast<Index>(std::sqrt(static_cast<double>(length)));
  while (length % side != 0) --side;
  return side;
}

// Calls `f(space, first, count)` for each bundle among `lines`.
template <class T, class F>
void for_each_bundle(const BundlePlan<T>& plan, Index lines, const F& f) {
  const Index lanes = kernels::fourier_kernels().of<T>().lanes;
  parallel_ranges(ceil_div(lines, lanes), plan.cost(), [&](Index begin, Index end) {
    Scratch scratch;
    auto* space = scratch.take<T>(plan.space_reals());
    for (Index i = begin; i < end; ++i) f(space, i * lanes, std::min(lanes, lines - i * lanes));
  });
}

// Reads the row as a matrix. Its columns are transformed, twisted and written as rows, and then the
// columns of that are transformed in place.
template <class T>
class Matrix final : public RowPlan<T> {
 public:
  Matrix(Direction direction, Index length)
      : height_(lesser_side(length)),
        width_(length / height_),
        first_(direction, height_),
        second_(direction, width_) {
    const Index lanes = kernels::fourier_kernels().of<T>().lanes;
    const auto root = [&](Index turn) {
      return unit_root<T>(is_inverse(direction) ? length - turn % length : turn, length);
    };
    for (Index column = 0; column < width_; column += lanes) {
      for (Index k = 0; k < height_; ++k) coarse_.push_back(root(k * column));
    }
    fine_.resize(2 * height_ * lanes);
    for (Index k = 0; k < height_; ++k) {
      for (Index lane = 0; lane < lanes; ++lane) {
        const ComplexOf<T> turn = root(k * lane);
        fine_[2 * k * lanes + lane] = turn.re;
        fine_[(2 * k + 1) * lanes + lane] = turn.im;
      }
    }
  }

  void run(T* out, const T* in, T scale) const override {
    const kernels::FourierKernels<T>& table = kernels::fourier_kernels().of<T>();
    for_each_bundle(first_, width_, [&](T* space, Index column, Index count) {
      first_.transform(space, in + 2 * column, {2 * width_, true}, count);
      table.twist(space, &coarse_[column / table.lanes * height_], fine_.data(), height_);
      first_.store(out + 2 * column * height_, {2 * height_, false}, count, space, 1);
    });
    for_each_bundle(second_, height_, [&](T* space, Index column, Index count) {
      second_.transform(space, out + 2 * column, {2 * height_, true}, count);
      second_.store(out + 2 * column, {2 * height_, true}, count, space, scale);
    });
  }

 private:
  Index height_;
  Index width_;
  BundlePlan<T> first_;
  BundlePlan<T> second_;
  std::vector<ComplexOf<T>> coarse_;
  std::vector<T> fine_;
};

// For a length that makes no matrix of fair proportions.
template <class T>
class Convolution final : public RowPlan<T> {
 public:
  Convolution(Direction direction, Index length)
      : chirp_(length, is_inverse(direction)),
        padded_(std::ssize(chirp_.response)),
        forward_(Direction::forward, padded_),
        inverse_(Direction::inverse, padded_) {
    std::vector<ComplexOf<T>> spectrum(padded_);
    forward_.run(&spectrum[0].re, &chirp_.response[0].re, 1 / static_cast<T>(padded_));
    chirp_.response = std::move(spectrum);
  }

  void run(T* out, const T* in, T scale) const override {
    const Index length = std::ssize(chirp_.factors);
    Scratch scratch;
    auto* signal = scratch.take<T>(2 * padded_);
    auto* spectrum = scratch.take<T>(2 * padded_);
    modulate(signal, in, chirp_.factors);
    std::fill(signal + 2 * length, signal + 2 * padded_, 0);
    forward_.run(spectrum, signal, 1);
    modulate(spectrum, spectrum, chirp_.response);
    inverse_.run(signal, spectrum, scale);
    modulate(out, signal, chirp_.factors);
  }

 private:
  static void modulate(T* out, const T* in, const std::vector<ComplexOf<T>>& factors) {
    const kernels::FourierKernels<T>& table = kernels::fourier_kernels().of<T>();
    parallel_ranges(std::ssize(factors), 4, [&](Index begin, Index end) {
      table.modulate_row(out + 2 * begin, in + 2 * begin, &factors[begin], end - begin);
    });
  }

  Chirp<T> chirp_;
  Index padded_;
  Matrix<T> forward_;
  Matrix<T> inverse_;
};

// A real transform of even length, as a complex one of half that length.
template <class T>
class Paired final : public RowPlan<T> {
 public:
  Paired(Direction direction, Index length)
      : inverse_(is_inverse(direction)),
        half_(length / 2),
        complex_(plan_row<T>(complex_direction(direction), half_)) {
    const Index lanes = kernels::fourier_kernels().of<T>().lanes;
    for (Index k = 0; k < half_; k += lanes)
      coarse_.push_back(unpairing_turn<T>(direction, k, length));
    for (Index k = 0; k < lanes; ++k)
      fine_.push_back(unit_root<T>(inverse_ ? length - k : k, length));
  }

  void run(T* out, const T* in, T scale) const override {
    Scratch scratch;
    auto* pairs = scratch.take<T>(2 * half_ + 2);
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
  void unpair(T* out, const T* in, T scale) const {
    const kernels::FourierKernels<T>& table = kernels::fourier_kernels().of<T>();
    parallel_ranges(std::ssize(coarse_), 6 * table.lanes, [&](Index begin, Index end) {
      table.unpair_row(out, in, coarse_.data(), fine_.data(), half_, begin * table.lanes,
                       std::min(half_, end * table.lanes), scale);
    });
  }

  bool inverse_;
  Index half_;
  std::unique_ptr<const RowPlan<T>> complex_;
  std::vector<ComplexOf<T>> coarse_;
  std::vector<ComplexOf<T>> fine_;
};

void make_complex(float* out, const float* in, Index count) {
  kernels::active().elementwise->cast(Dtype::complex64, Dtype::float32)(out, in, nullptr, nullptr,
                                                                        count);
}
void make_complex(double* out, const double* in, Index count) {
  std::fill_n(out, 2 * count, 0);
  kernels::active().copy->strided(out, 2, in, 1, count, sizeof *out);
}

// A real transform of odd length, as a complex one of the same length.
template <class T>
class Unpaired final : public RowPlan<T> {
 public:
  Unpaired(Direction direction, Index length)
      : inverse_(is_inverse(direction)),
        length_(length),
        complex_(plan_row<T>(complex_direction(direction), length)) {}

  void run(T* out, const T* in, T scale) const override {
    Scratch scratch;
    auto* before = scratch.take<T>(2 * length_);
    auto* after = scratch.take<T>(2 * length_);
    if (inverse_) {
      // Each element but the first also stands for its missing mirror image.
      std::fill(std::copy_n(in, length_ + 1, before), before + 2 * length_, 0);
      before[0] /= 2;
      before[1] = 0;
      complex_->run(after, before, 2 * scale);
      kernels::active().copy->strided(out, 1, after, 2, length_, sizeof *out);
    } else {
      make_complex(before, in, length_);
      complex_->run(after, before, scale);
      std::copy_n(after, length_ + 1, out);
      out[1] = 0;
    }
  }

 private:
  bool inverse_;
  Index length_;
  std::unique_ptr<const RowPlan<T>> complex_;
};

}  // namespace

template <class T>
std::unique_ptr<const RowPlan<T>> plan_row(Direction direction, Index length) {
  if (is_paired(direction, length)) return std::make_unique<Paired<T>>(direction, length);
  if (is_real(direction)) return std::make_unique<Unpaired<T>>(direction, length);
  // A short side leaves lanes idle, and a long one makes bundles that no cache holds.
  const Index side = lesser_side(length);
  if (side >= 8 && length / side <= 128 * side)
    return std::make_unique<Matrix<T>>(direction, length);
  return std::make_unique<Convolution<T>>(direction, length);
}

template std::unique_ptr<const RowPlan<float>> plan_row(Direction, Index);
template std::unique_ptr<const RowPlan<double>> plan_row(Direction, Index);

}  // namespace treadle::cpu
