#pragma once

// Between arrays and Python's own containers.

#include "casters.h"

namespace treadle::python {

/// A number, nested lists and tuples, or anything that shows its memory, as an array.
Array to_array(nb::handle object, std::optional<Dtype> dtype = {});
/// Nested lists, or a number for a 0-d array.
nb::object to_list(const Array& array);

/// The buffer protocol of `array`.
int get_buffer(PyObject* self, Py_buffer* view, int flags) noexcept;
void release_buffer(PyObject* self, Py_buffer* view) noexcept;

/// A copy of the memory that `object` shows through the buffer protocol, in its own dtype.
Array from_buffer(nb::handle object);

}  // namespace treadle::python
