#pragma once

#include <stdexcept>

#include "treadle/extension/visibility.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// An op was given an axis that its array does not have. Python has its own class for that.
class AxisError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

}  // namespace treadle
TREADLE_PUBLIC_END
