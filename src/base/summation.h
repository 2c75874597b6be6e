#pragma once

#include "base/element.h"

namespace treadle {

/// A sum of lanes that is kept in about twice their precision, so that it does not drift however
/// many terms it takes. Everything is inlined, for the sake of the kernels.
template <class T>
struct WideSum;

template <>
struct WideSum<float> {
  double total;

  __attribute__((always_inline)) void start(float x) { total = x; }
  __attribute__((always_inline)) void add(float x) { total += x; }
  __attribute__((always_inline)) void merge(WideSum other) { total += other.total; }
  __attribute__((always_inline)) float value() const { return static_cast<float>(total); }
};

/// Knuth's two-sum gives the rounding error of each addition exactly.
template <>
struct WideSum<double> {
  double total;
  double error;

  __attribute__((always_inline)) void start(double x) {
    total = x;
    error = -0.0;
  }
  __attribute__((always_inline)) void add(double x) {
    const double next = total + x;
    const double taken = next - total;
    error += (total - (next - taken)) + (x - taken);
    total = next;
  }
  __attribute__((always_inline)) void merge(WideSum other) {
    add(other.total);
    error += other.error;
  }
  /// The error of an infinite sum is NaN.
  __attribute__((always_inline)) double value() const {
    return __builtin_fabs(error) > 0 ? total + error : total;
  }
};

template <>
struct WideSum<Complex64> {
  WideSum<float> re;
  WideSum<float> im;

  __attribute__((always_inline)) void start(Complex64 z) {
    re.start(z.re);
    im.start(z.im);
  }
  __attribute__((always_inline)) void add(Complex64 z) {
    re.add(z.re);
    im.add(z.im);
  }
  __attribute__((always_inline)) void merge(WideSum other) {
    re.merge(other.re);
    im.merge(other.im);
  }
  __attribute__((always_inline)) Complex64 value() const { return {re.value(), im.value()}; }
};

}  // namespace treadle
