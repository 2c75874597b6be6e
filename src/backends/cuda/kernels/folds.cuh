#pragma once

// Ways to combine lanes. A fold lifts each into a `Total`, and totals combine in any grouping.

#include "lanes.cuh"

namespace treadle::cuda::fold {

template <class L>
struct Plain {
  using Total = L;
  static L lift(L x, Index /*position*/) { return x; }
  static L result(L total) { return total; }
};

template <class L>
struct add : Plain<L> {
  static L identity() { return lane::negative(L(0)); }
  static L combine(L a, L b) { return lane::add(a, b); }
};
template <class L>
struct multiply : Plain<L> {
  static L identity() { return 1; }
  static L combine(L a, L b) { return lane::multiply(a, b); }
};
template <class L>
struct maximum : Plain<L> {
  static L identity() { return lowest<L>(); }
  static L combine(L a, L b) { return lane::maximum(a, b); }
};
template <class L>
struct minimum : Plain<L> {
  static L identity() { return highest<L>(); }
  static L combine(L a, L b) { return lane::minimum(a, b); }
};

template <class L>
struct logaddexp : Plain<L> {
  static L identity() { return lowest<L>(); }
  static L combine(L a, L b) { return lane::logaddexp(a, b); }
};

/// The first position of the extreme, or of NaN.
template <class L, bool IsMaximum>
struct Extreme {
  struct Total {
    L value;
    unsigned position;
  };
  static Total identity() { return {IsMaximum ? lowest<L>() : highest<L>(), ~0U}; }
  static Total lift(L x, Index position) { return {x, static_cast<unsigned>(position)}; }
  static bool beats(L a, L b) { return (a != a && b == b) || (IsMaximum ? a > b : a < b); }
  static Total combine(Total a, Total b) {
    const bool keeps =
        beats(a.value, b.value) || (!beats(b.value, a.value) && a.position < b.position);
    return keeps ? a : b;
  }
  static unsigned result(Total total) { return total.position; }
};
template <class L>
using argmaximum = Extreme<L, true>;
template <class L>
using argminimum = Extreme<L, false>;

template <class L>
struct logsumexp {
  struct Total {
    L top;
    L sum;
  };
  static Total identity() { return {lowest<L>(), 0}; }
  static Total lift(L x, Index /*position*/) { return {x, 1}; }
  static Total combine(Total a, Total b) {
    const L ratio = a.top == b.top ? L(1) : ::exp(-::fabs(a.top - b.top));
    return a.top < b.top ? Total{b.top, a.sum * ratio + b.sum}
                         : Total{a.top, b.sum * ratio + a.sum};
  }
  static L result(Total total) { return total.top + ::log(total.sum); }
};

}  // namespace treadle::cuda::fold
