#pragma once

// Every message starts with the op's name in brackets. A bad shape, dtype, axis or argument throws
// std::invalid_argument when the op is built. An index out of bounds throws std::out_of_range, when
// the op is built if the index is known by then, and otherwise when it is evaluated.

#include <stdexcept>

#include "treadle/extension/visibility.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// An op was given an axis that its array does not have.
class AxisError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// A file is missing, unreadable, unwritable or damaged.
class FileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An array does not fit in the machine's memory. What was not computed is lazy again.
class OutOfMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Under `TREADLE_CHECK_NAN=1`, an op has made a NaN from inputs that hold none.
class NanError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace treadle
TREADLE_PUBLIC_END
