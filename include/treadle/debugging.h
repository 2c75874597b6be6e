#pragma once

#include <stdexcept>
#include <string>

#include "treadle/export.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// Under `TREADLE_CHECK_NAN=1`, an op has made a NaN from inputs that hold none.
class NanError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Lets a `NanError` say where its op was built. Under `TREADLE_CHECK_NAN=1`, `locate` is called on
/// the thread that builds an op, and gives a place such as "train.py:12", or "" if it knows none.
void set_source_locator(std::string (*locate)());

}  // namespace treadle
TREADLE_PUBLIC_END
