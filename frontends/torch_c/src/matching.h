#pragma once

#include "dispatch.h"

namespace treadle::torch {

/// Whether `bind` takes `value` for `parameter`.
bool fits(const Parameter& parameter, const Value& value);

}  // namespace treadle::torch
