#pragma once

// Any number of arrays, as Python's `*args` and as its tuples.

#include "casters.h"

namespace treadle::python {

using ArrayTuple = nb::typed<nb::tuple, Array, nb::ellipsis>;

inline ArrayTuple to_tuple(const Arrays& arrays) {
  nb::list items;
  for (const Array& array : arrays) items.append(nb::cast(array, nb::rv_policy::copy));
  return nb::steal<ArrayTuple>(PyList_AsTuple(items.ptr()));
}

/// Converts numbers and the like too. Raises `TypeError` for anything else.
inline Arrays to_arrays(const char* op, const nb::args& values) {
  Arrays arrays;
  for (const nb::handle value : values) {
    if (as_array(value) == nullptr && !is_array_like(value)) {
      throw nb::type_error(
          nb::str("[{}] expected arrays, got {}").format(op, nb::inst_name(value)).c_str());
    }
    arrays.push_back(nb::cast<Array>(value));
  }
  return arrays;
}

}  // namespace treadle::python
