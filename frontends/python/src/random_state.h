#pragma once

// `random.state[0]` is one Python array until the key moves on, and a write to it changes the key.

#include "casters.h"

namespace treadle::python {

/// The array object that stands for the calling thread's key.
nb::object shown_key();
/// Gives `target`, which lies in a Python object, a new value.
void assign(Array& target, Array value);

}  // namespace treadle::python
