#pragma once

// The mode that `TREADLE_CHECK_NAN=1` turns on.

#include <string>

#include "graph/primitive.h"

namespace treadle {

/// Nothing else in this file may be used unless it is true, but for `DerivativeOrigin`.
extern const bool checks_nans;

/// Remembers where `made` is being built, until `forget_origin`.
void note_origin(const Node& made);
void forget_origin(const void* node) noexcept;

/// While it lives, the thread's new nodes are known as parts of the derivative of `site`.
class DerivativeOrigin {
 public:
  explicit DerivativeOrigin(const Site& site) {
    if (checks_nans) enter(site);
  }
  ~DerivativeOrigin() {
    if (is_outermost_) leave();
  }
  DerivativeOrigin(const DerivativeOrigin&) = delete;
  DerivativeOrigin& operator=(const DerivativeOrigin&) = delete;

 private:
  void enter(const Site& site);
  static void leave();

  bool is_outermost_ = false;
};

/// Throws `NanError` if a call that has been computed for the node `made` has a NaN in its outputs
/// and none in its inputs, which it must not have overwritten.
void check_nans(const Call& call, const Node& made);

}  // namespace treadle
