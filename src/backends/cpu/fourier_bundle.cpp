#include "backends/cpu/fourier_bundle.h"

#include <algorithm>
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

Index working_length(Index length) {
  Index covered = 1;
  for (const int radix : radices_of(length)) covered *= radix;
  return covered == length ? length : next_smooth(2 * length - 1);
}

template <class T>
Chirp<T>::Chirp(Index length, bool inverse)
    : factors(length), response(next_smooth(2 * length - 1)) {
  for (Index j = 0, square = 0; j < length; square = (square + 2 * j + 1) % (2 * length), ++j) {
    factors[j] = unit_root<T>(inverse ? 2 * length - square : square, 2 * length);
    response[j] = {factors[j].re, -factors[j].im};
    if (j > 0) response[response.size() - j] = response[j];
  }
}

template <class T>
BundlePlan<T>::BundlePlan(Direction direction, Index length)
    : direction_(direction),
      length_(length),
      complex_length_(complex_length(direction, length)),
      working_length_(working_length(complex_length_)),
      bundle_reals_(2 * (working_length_ + 1) * kernels_.lanes),
      in_order_(counting(complex_length_ + 1)),
      places_(plan_passes()) {
  if (working_length_ != complex_length_) {
    forward_places_ = std::exchange(places_, counting(complex_length_));
    inverse_places_ = mirrored(forward_places_);
    T* response = &chirp_.emplace(complex_length_, false).response[0].re;
    const BundlePlan plan(Direction::forward, working_length_);
    Scratch scratch;
    auto* space = scratch.take<T>(plan.space_reals());
    plan.transform(space, response, {}, 1);
    plan.store(response, {}, 1, space, 1 / static_cast<T>(working_length_));
  }
  if (is_inverse(direction)) places_ = mirrored(std::move(places_));
  places_.push_back(working_length_);  // A spare element, for what nothing reads.
  for (Index k = 0; is_paired(direction, length) && 4 * k <= length; ++k) {
    unpairing_turns_.push_back(unpairing_turn<T>(direction, k, length));
  }
  plan_slots();
}

// Returns where the passes want each element: at its number with the digits reversed.
template <class T>
std::vector<Index> BundlePlan<T>::plan_passes() {
  const Axes radices = radices_of(working_length_);
  // The passes point into it, so it must not grow.
  twiddles_.reserve(working_length_ + std::accumulate(radices.begin(), radices.end(), 0));
  std::vector<Index> places{0};
  for (const int radix : radices) {
    const Index span = std::ssize(places);
    const ComplexOf<T>* roots = twiddles_.data() + twiddles_.size();
    passes_.push_back({radix, span, roots + radix, roots});
    for (int q = 0; q < radix; ++q) twiddles_.push_back(unit_root<T>(q, radix));
    std::vector<Index> longer(radix * span);
    for (Index k = 0; k < span; ++k) {
      for (int q = 1; q < radix; ++q) twiddles_.push_back(unit_root<T>(q * k, radix * span));
      for (int q = 0; q < radix; ++q) longer[k * radix + q] = q * span + places[k];
    }
    places = std::move(longer);
  }
  return places;
}

template <class T>
void BundlePlan<T>::plan_slots() {
  const bool paired = is_paired(direction_, length_);
  load_slots_ = counting(input_reals(direction_, length_));
  store_slots_ = counting(output_reals(direction_, length_));
  if (direction_ == Direction::to_real && paired) return;
  const bool real_input = direction_ == Direction::from_real && !paired;
  for (Index& f : load_slots_) f = real_input ? 2 * places_[f] : 2 * places_[f / 2] + f % 2;
  if (direction_ != Direction::to_real) return;
  for (Index& f : store_slots_) f *= 2;
}

template <class T>
void BundlePlan<T>::run_passes(T* bundle) const {
  for (const kernels::FourierPass<T>& pass : passes_) kernels_.pass(bundle, working_length_, pass);
}

template <class T>
void BundlePlan<T>::transform_complex(T* bundle, T* spare) const {
  if (!chirp_) return run_passes(bundle);
  const ComplexOf<T>* factors = chirp_->factors.data();
  std::fill_n(spare, bundle_reals_, 0);
  kernels_.modulate(spare, forward_places_.data(), bundle, factors, complex_length_);
  run_passes(spare);
  kernels_.modulate(bundle, inverse_places_.data(), spare, chirp_->response.data(),
                    working_length_);
  run_passes(bundle);
  kernels_.modulate(bundle, in_order_.data(), bundle, factors, complex_length_);
}

template <class T>
void BundlePlan<T>::transform(T* space, const T* in, Spacing spacing, Index count) const {
  const Index lanes = kernels_.lanes;
  const Index half = complex_length_;
  const bool paired = is_paired(direction_, length_);
  const bool from_real = direction_ == Direction::from_real;
  const bool to_real = direction_ == Direction::to_real;
  const auto clear_imaginary = [&](T* bundle, Index j) {
    std::fill_n(bundle + (2 * j + 1) * lanes, lanes, 0);
  };
  T* spare = space + bundle_reals_;

  if (is_real(direction_) && !paired) std::fill_n(space, 2 * length_ * lanes, 0);
  kernels_.load(to_real && paired ? spare : space, in,
                {count, std::ssize(load_slots_), load_slots_.data(), spacing.stride,
                 spacing.columns ? input_width(direction_) : 0});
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

template <class T>
void BundlePlan<T>::store(T* out, Spacing spacing, Index count, const T* space, T scale) const {
  const bool paired = is_paired(direction_, length_);
  if (direction_ == Direction::from_real && paired) scale /= 2;
  if (direction_ == Direction::to_real && !paired) scale *= 2;
  kernels_.store(out, space,
                 {count, std::ssize(store_slots_), store_slots_.data(), spacing.stride,
                  spacing.columns ? output_width(direction_) : 0},
                 scale);
}

template struct Chirp<float>;
template struct Chirp<double>;
template class BundlePlan<float>;
template class BundlePlan<double>;

}  // namespace treadle::cpu
