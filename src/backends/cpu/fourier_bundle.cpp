#include "backends/cpu/fourier_bundle.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace treadle::cpu {
namespace {

// The radices of the passes, in order. Their product lacks any prime factor that is too large.
Axes radices_of(Index length) {
  Axes radices;
  const auto take = [&](int radix) {
    radices.push_back(radix);
    length /= radix;
  };
  // Two fours are faster than an eight and a two.
  while (length % 8 == 0 && length % 32 != 16) take(8);
  while (length % 4 == 0) take(4);
  if (length % 2 == 0) take(2);
  for (int radix = 3; radix <= kernels::largest_radix && radix <= length; radix += 2) {
    while (length % radix == 0) take(radix);
  }
  return radices;
}

// The least multiple of 16 from `least` on with no prime factor above five.
Index next_smooth(Index least) {
  Index best = INT64_MAX;
  for (Index fives = 16; fives < best; fives *= 5) {
    for (Index threes = fives; threes < best; threes *= 3) {
      Index length = threes;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

// Reading the elements backwards, around the first, turns a transform into its inverse.
std::vector<Index> mirrored(std::vector<Index> places) {
  std::reverse(places.begin() + 1, places.end());
  return places;
}

std::vector<Index> counting(Index count) {
  std::vector<Index> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

Complex64 unit_root(Index turn, Index period) {
  const Index quarters = 4 * (turn % period);
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(quarters % period) / static_cast<double>(period);
  const auto cos = static_cast<float>(std::cos(angle));
  const auto sin = static_cast<float>(std::sin(angle));
  const Complex64 by_quadrant[] = {{cos, -sin}, {-sin, -cos}, {-cos, sin}, {sin, cos}};
  return by_quadrant[quarters / period];
}

Complex64 unpairing_turn(FourierKind kind, Index k, Index length) {
  const Complex64 root = unit_root(k, length);
  return {root.im, is_inverse(kind) ? root.re : -root.re};
}

Index working_length(Index length) {
  Index covered = 1;
  for (const int radix : radices_of(length)) covered *= radix;
  return covered == length ? length : next_smooth(2 * length - 1);
}

Chirp::Chirp(Index length, bool inverse) : factors(length), response(next_smooth(2 * length - 1)) {
  for (Index j = 0, square = 0; j < length; square = (square + 2 * j + 1) % (2 * length), ++j) {
    factors[j] = unit_root(inverse ? 2 * length - square : square, 2 * length);
    response[j] = {factors[j].re, -factors[j].im};
    if (j > 0) response[response.size() - j] = response[j];
  }
}

BundlePlan::BundlePlan(FourierKind kind, Index length)
    : kind_(kind),
      length_(length),
      complex_length_(complex_length(kind, length)),
      working_length_(working_length(complex_length_)),
      bundle_floats_(2 * (working_length_ + 1) * kernels_.lanes),
      in_order_(counting(complex_length_ + 1)),
      places_(plan_passes()) {
  if (working_length_ != complex_length_) {
    forward_places_ = std::exchange(places_, counting(complex_length_));
    inverse_places_ = mirrored(forward_places_);
    float* response = &chirp_.emplace(complex_length_, false).response[0].re;
    const BundlePlan plan(FourierKind::forward, working_length_);
    Scratch scratch;
    auto* space = scratch.take<float>(plan.space_floats());
    plan.transform(space, response, {}, 1);
    plan.store(response, {}, 1, space, 1 / static_cast<float>(working_length_));
  }
  if (is_inverse(kind)) places_ = mirrored(std::move(places_));
  places_.push_back(working_length_);  // A spare element, for what nothing reads.
  for (Index k = 0; is_paired(kind, length) && 4 * k <= length; ++k) {
    unpairing_turns_.push_back(unpairing_turn(kind, k, length));
  }
  plan_slots();
}

// Returns where the passes want each element: at its number with the digits reversed.
std::vector<Index> BundlePlan::plan_passes() {
  const Axes radices = radices_of(working_length_);
  // The passes point into it, so it must not grow.
  twiddles_.reserve(working_length_ + std::accumulate(radices.begin(), radices.end(), 0));
  std::vector<Index> places{0};
  for (const int radix : radices) {
    const Index span = std::ssize(places);
    const Complex64* roots = twiddles_.data() + twiddles_.size();
    passes_.push_back({radix, span, roots + radix, roots});
    for (int q = 0; q < radix; ++q) twiddles_.push_back(unit_root(q, radix));
    std::vector<Index> longer(radix * span);
    for (Index k = 0; k < span; ++k) {
      for (int q = 1; q < radix; ++q) twiddles_.push_back(unit_root(q * k, radix * span));
      for (int q = 0; q < radix; ++q) longer[k * radix + q] = q * span + places[k];
    }
    places = std::move(longer);
  }
  return places;
}

void BundlePlan::plan_slots() {
  const bool paired = is_paired(kind_, length_);
  load_slots_ = counting(input_floats(kind_, length_));
  store_slots_ = counting(output_floats(kind_, length_));
  if (kind_ == FourierKind::real_inverse && paired) return;
  const bool real_input = kind_ == FourierKind::real_forward && !paired;
  for (Index& f : load_slots_) f = real_input ? 2 * places_[f] : 2 * places_[f / 2] + f % 2;
  if (kind_ != FourierKind::real_inverse) return;
  for (Index& f : store_slots_) f *= 2;
}

void BundlePlan::run_passes(float* bundle) const {
  for (const kernels::FourierPass& pass : passes_) kernels_.pass(bundle, working_length_, pass);
}

void BundlePlan::transform_complex(float* bundle, float* spare) const {
  if (!chirp_) return run_passes(bundle);
  const Complex64* factors = chirp_->factors.data();
  std::fill_n(spare, bundle_floats_, 0);
  kernels_.modulate(spare, forward_places_.data(), bundle, factors, complex_length_);
  run_passes(spare);
  kernels_.modulate(bundle, inverse_places_.data(), spare, chirp_->response.data(),
                    working_length_);
  run_passes(bundle);
  kernels_.modulate(bundle, in_order_.data(), bundle, factors, complex_length_);
}

void BundlePlan::transform(float* space, const float* in, Spacing spacing, Index count) const {
  const Index lanes = kernels_.lanes;
  const Index half = complex_length_;
  const bool paired = is_paired(kind_, length_);
  const bool from_real = kind_ == FourierKind::real_forward;
  const bool to_real = kind_ == FourierKind::real_inverse;
  const auto clear_imaginary = [&](float* bundle, Index j) {
    std::fill_n(bundle + (2 * j + 1) * lanes, lanes, 0);
  };
  float* spare = space + bundle_floats_;

  if (is_real(kind_) && !paired) std::fill_n(space, 2 * length_ * lanes, 0);
  kernels_.load(to_real && paired ? spare : space, in,
                {count, std::ssize(load_slots_), load_slots_.data(), spacing.stride,
                 spacing.columns ? input_width(kind_) : 0});
  if (to_real && paired) {
    clear_imaginary(spare, 0);
    clear_imaginary(spare, half);
    kernels_.unpair(space, places_.data(), spare, unpairing_turns_.data(), half);
  } else if (to_real) {
    // Each element but the first also stands for its missing mirror image.
    clear_imaginary(space, 0);
    for (Index i = 0; i < lanes; ++i) space[i] /= 2;
  }
  transform_complex(space, spare);
  if (from_real && paired) {
    std::copy_n(space, 2 * lanes, space + 2 * half * lanes);
    kernels_.unpair(space, in_order_.data(), space, unpairing_turns_.data(), half);
  } else if (from_real) {
    clear_imaginary(space, 0);
  }
}

void BundlePlan::store(float* out, Spacing spacing, Index count, const float* space,
                       float scale) const {
  const bool paired = is_paired(kind_, length_);
  if (kind_ == FourierKind::real_forward && paired) scale /= 2;
  if (kind_ == FourierKind::real_inverse && !paired) scale *= 2;
  kernels_.store(out, space,
                 {count, std::ssize(store_slots_), store_slots_.data(), spacing.stride,
                  spacing.columns ? output_width(kind_) : 0},
                 scale);
}

}  // namespace treadle::cpu
