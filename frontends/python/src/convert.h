#pragma once

// Between arrays and Python's own containers.

#include "casters.h"

namespace treadle::python {

/// A number, nested lists and tuples, or anything that shows its memory, as an array.
Array to_array(nb::handle object, std::optional<Dtype> dtype = {});
/// Nested lists, or a number for a 0-d array.
nb::object to_list(const Array& array);

/// The parts of the `array` class, and of the module, that `bind_array` adds.
void bind_array_api(nb::module_& core);
void bind_dlpack(nb::module_& core);
void bind_printing(nb::module_& core);

}  // namespace treadle::python
