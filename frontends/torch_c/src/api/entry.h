#pragma once

// What the generated C wrappers call.

#include "dispatch.h"
#include "treadle_torch.h"

namespace treadle::torch {

/// One argument from C. A list has its length in `integer`.
struct Word {
  const void* pointer = nullptr;
  Index integer = 0;
  double real = 0;
};

/// Runs `op` on the arguments that C passes, which come in the schema's order. A fixed number of
/// results goes to `results`, and a list is returned.
tensor* enter(const char* symbol, const Operator& op, const Word* words, tensor* results);

}  // namespace treadle::torch
