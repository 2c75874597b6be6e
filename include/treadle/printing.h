#pragma once

#include "treadle/export.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// How `to_string` shows an array.
struct PrintOptions {
  /// Digits after the point, up to 1074; if negative, six significant digits with no zeros after.
  int precision = -1;
};

/// The options are the same for all threads.
PrintOptions get_printoptions();
void set_printoptions(PrintOptions options);

}  // namespace treadle
TREADLE_PUBLIC_END
