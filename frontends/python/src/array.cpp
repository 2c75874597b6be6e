// The `array` class. Ops add their own methods to it.

#include "bindings.h"
#include "convert.h"
#include "foreign.h"
#include "interruption.h"
#include "treadle/extension/sharing.h"
#include "treadle/ops.h"
#include "treadle/transforms.h"

namespace treadle::python {
namespace {

struct ArrayIterator {
  Array array;
  Index next = 0;
};

// `mx.ArrayLike`.
struct ArrayProvider {
  Array array;
};

// `a`, whose lengths are about to become Python numbers.
const Array& measured(const Array& a) {
  note_lengths_read(a);
  return a;
}

Index length_of(const Array& a) {
  if (a.ndim() == 0) throw nb::type_error("a 0-d array has no length");
  return measured(a).shape(0);
}

nb::object item(const Array& a) {
  return to_python(a.size() == 1 ? evaluated(a).scalar() : a.scalar());
}

nb::bytes row_major_bytes(const Array& a) {
  const Array ready = evaluated(a);
  PyObject* bytes = PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(ready.nbytes()));
  if (bytes == nullptr) throw nb::python_error();
  auto result = nb::steal<nb::bytes>(bytes);
  ready.copy_to(PyBytes_AS_STRING(bytes), ready.dtype());
  return result;
}

// A pickle holds the dtype's name, the shape and the row-major bytes.
nb::tuple get_state(const Array& a) {
  return nb::make_tuple(name_of(a.dtype()), a.shape(), row_major_bytes(a));
}

// Pickle's protocols 0 and 1 cannot make an extension's object by themselves.
nb::tuple reduce_for_pickle(nb::handle self) {
  return nb::make_tuple(nb::module_::import_("copyreg").attr("__newobj__"),
                        nb::make_tuple(self.type()), self.attr("__getstate__")());
}

Array from_state(const nb::tuple& state) {
  // MLX's pickles hold a NumPy array, of uint16 for bfloat16, and the dtype's number.
  int number = 0;
  if (state.size() == 2 && nb::try_cast(state[1], number) && number >= 0 && number < dtype_count) {
    const Loan memory = borrow_buffer("array", state[0]);
    return view(copy_of(*memory, memory->dtype), static_cast<Dtype>(number));
  }
  std::tuple<std::string, Shape, nb::bytes> fields;
  const auto& [name, shape, bytes] = fields;
  const bool is_ours = nb::try_cast(state, fields);
  for (int i = 0; is_ours && i < dtype_count; ++i) {
    const auto dtype = static_cast<Dtype>(i);
    if (name != name_of(dtype)) continue;
    const Array raw =
        Array::copy_of(bytes.data(), {static_cast<Index>(bytes.size())}, Dtype::uint8);
    return reshape(view(raw, dtype), shape);
  }
  throw std::invalid_argument("[array] the pickle holds no array of a known dtype");
}

void set_state(Array* self, const nb::tuple& state) {
  new (self) Array(evaluated(from_state(state)));
}

// Numbers and other libraries' arrays have just been copied.
Array copy_from(nb::handle value, std::optional<Dtype> dtype) {
  const Array made = to_array(value, dtype);
  const bool is_fresh = as_array(value) == nullptr && made.is_evaluated() &&
                        (made.ndim() == 0 || !nb::hasattr(value, "__mlx_array__"));
  return is_fresh ? made : snapshot(made);
}

// Arrays are lazy, so memory that its owner goes on writing is shared only by `from_dlpack`.
Array asarray(nb::handle value, std::optional<Dtype> dtype, std::optional<bool> copy) {
  if (copy == false) {
    throw std::invalid_argument(
        "[asarray] copy=False is not supported; from_dlpack shares the memory of a tensor or a "
        "buffer");
  }
  return copy ? copy_from(value, dtype) : to_array(value, dtype);
}

// NumPy calls this when the buffer protocol fails, and then shows the real error.
nb::object to_numpy(nb::handle self, nb::handle dtype, nb::handle copy) {
  if (take_interrupted_export(self.ptr())) raise_keyboard_interrupt();
  evaluated(nb::cast<Array>(self));
  const nb::object memory = nb::steal(PyMemoryView_FromObject(self.ptr()));
  if (!memory.is_valid()) throw nb::python_error();
  const nb::module_ numpy = nb::module_::import_("numpy");
  if (copy.is_none()) return numpy.attr("asarray")(memory, dtype);
  return numpy.attr("array")(memory, dtype, "copy"_a = copy);
}

void bind_attributes(nb::class_<Array>& array) {
  array
      .def_prop_ro(
          "shape", [](const Array& a) -> const Shape& { return measured(a).shape(); },
          "The length of each axis.")
      .def_prop_ro("ndim", &Array::ndim, "The number of axes.")
      .def_prop_ro(
          "size", [](const Array& a) { return measured(a).size(); }, "The number of elements.")
      .def_prop_ro("dtype", &Array::dtype, "The type of the elements.")
      .def_prop_ro("itemsize", &Array::itemsize, "Bytes in one element.")
      .def_prop_ro(
          "nbytes", [](const Array& a) { return measured(a).nbytes(); }, "Bytes in all elements.")
      .def_prop_ro(
          "T", [](const Array& a) { return transpose(a); }, "The array with its axes reversed.")
      .def_prop_ro(
          "mT", [](const Array& a) { return swapaxes(a, -1, -2); },
          "The array with its last two axes swapped.")
      .def_prop_ro(
          "real", [](const Array& a) { return real(a); }, "The real parts.")
      .def_prop_ro("imag", [](const Array& a) { return imag(a); }, "The imaginary parts.");
}

void bind_conversions(nb::class_<Array>& array) {
  array
      .def("item", item, nb::sig("def item(self) -> typing.Any"),
           "Returns the only element, as a Python number. It evaluates the array.")
      .def("tolist", to_list, nb::sig("def tolist(self) -> typing.Any"),
           "Returns the elements as nested lists. It evaluates the array.")
      .def("__bool__", [](const Array& a) { return PyObject_IsTrue(item(a).ptr()) == 1; })
      .def("__int__", [](const Array& a) { return nb::int_(item(a)); })
      .def("__float__", [](const Array& a) { return nb::float_(item(a)); })
      .def(
          "__complex__",
          [](const Array& a) {
            return nb::handle(reinterpret_cast<PyObject*>(&PyComplex_Type))(item(a));
          },
          nb::sig("def __complex__(self) -> complex"))
      .def("__index__",
           [](const Array& a) {
             if (!is_integer(a.dtype()) || a.ndim() != 0)
               throw nb::type_error("only a 0-d integer array can be an index");
             return nb::int_(item(a));
           })
      .def("__bytes__", row_major_bytes)
      .def("__array__", to_numpy, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__repr__", [](const Array& a) { return to_string(evaluated(a)); })
      .def(
          "__format__",
          [](const Array& a, const nb::str& format) {
            if (a.ndim() == 0) return item(a).attr("__format__")(format);
            if (nb::len(format) > 0) throw nb::type_error("only a 0-d array takes a format");
            return nb::cast(to_string(evaluated(a)));
          },
          nb::sig("def __format__(self, format: str, /) -> str"))
      .def("__reduce__", reduce_for_pickle)
      .def("__getstate__", get_state)
      .def("__setstate__", set_state)
      .def("__copy__", snapshot)
      .def(
          "__deepcopy__", [](const Array& a, nb::handle /*memo*/) { return snapshot(a); },
          "memo"_a.none());
}

}  // namespace

void bind_array(nb::module_& core) {
  const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                               {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
                               {0, nullptr}};
  nb::class_<Array> array(
      core, "array",
      Docstring("An n-dimensional array, computed when it is first needed.")
          .arg("val",
               "A number, nested lists, or an array of this or another library, which is copied.")
          .arg("dtype",
               "That of the result. By default Python's floats give float32, and its integers "
               "int32 if they fit.")
          .example("mx.array([[1, 2], [3, 4]], mx.float16).shape", "(2, 2)")
          .c_str(),
      nb::type_slots(slots), nb::is_weak_referenceable());
  array.def(
      "__init__",
      [](Array* self, nb::handle value, std::optional<Dtype> dtype) {
        new (self) Array(copy_from(value, dtype));
      },
      "val"_a.none(), "dtype"_a = nb::none());
  nb::implicitly_convertible<ArrayLike, Array>();
  bind_attributes(array);
  bind_conversions(array);

  nb::class_<ArrayIterator>(core, "ArrayIterator", "Walks along an array's first axis.")
      .def(
          "__iter__", [](const ArrayIterator& self) -> const ArrayIterator& { return self; },
          nb::rv_policy::reference)
      .def("__next__", [](ArrayIterator& self) {
        if (self.next >= self.array.shape(0)) throw nb::stop_iteration();
        return subscript(self.array, {self.next++});
      });
  array.def("__len__", length_of).def("__iter__", [](const Array& a) {
    length_of(a);
    return ArrayIterator{a};
  });
  nb::class_<ArrayProvider>(
      core, "ArrayLike",
      Docstring("Stands for an array, as any object with `__mlx_array__` does.")
          .arg("value", "What `array` would take.")
          .c_str())
      .def(
          "__init__",
          [](ArrayProvider* self, nb::handle value) { new (self) ArrayProvider{to_array(value)}; },
          "value"_a)
      .def("__mlx_array__", [](const ArrayProvider& self) { return self.array; });
  core.def("asarray", asarray, "a"_a, "dtype"_a = nb::none(), nb::kw_only(), "copy"_a = nb::none(),
           Docstring("Converts to an array, unless it is one.")
               .arg("a", "What `array` would take.")
               .arg("dtype", "That of the result; by default as for `array`.")
               .arg("copy",
                    "True always copies. False is refused, since another library's memory is "
                    "always copied; `from_dlpack` shares it.")
               .returns("The array.")
               .c_str());
  bind_array_api(core);
  bind_dlpack(core);
  bind_printing(core);
  // Libraries such as transformers recognise an array by this name.
  array.attr("__module__") = "mlx.core";
}

}  // namespace treadle::python
