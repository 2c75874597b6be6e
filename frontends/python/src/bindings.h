#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "casters.h"
#include "docstring.h"

namespace treadle::python {

using namespace nb::literals;

void bind_aliases(nb::module_& core);
void bind_array(nb::module_& core);
void bind_config(nb::module_& core);
void bind_contractions(nb::module_& core);
void bind_convolution(nb::module_& core);
void bind_creation(nb::module_& core);
void bind_custom_kernel(nb::module_& core);
void bind_distances(nb::module_& core);
void bind_distributed(nb::module_& core);
void bind_dtypes(nb::module_& core);
void bind_elementwise(nb::module_& core);
void bind_fast(nb::module_& core);
void bind_fft(nb::module_& core);
void bind_files(nb::module_& core);
void bind_indexing(nb::module_& core);
void bind_layout(nb::module_& core);
void bind_linalg(nb::module_& core);
void bind_nn(nb::module_& core);
void bind_nn_functional(nb::module_& core);
void bind_optim(nb::module_& core);
void bind_matmul(nb::module_& core);
void bind_profile(nb::module_& core);
void bind_quantized(nb::module_& core);
void bind_random(nb::module_& core);
void bind_reductions(nb::module_& core);
void bind_runtime(nb::module_& core);
void bind_scattering(nb::module_& core);
void bind_selecting(nb::module_& core);
void bind_signatures(nb::module_& core);
void bind_sparse(nb::module_& core);
void bind_special(nb::module_& core);
void bind_statistics(nb::module_& core);
void bind_transforms(nb::module_& core);
void bind_tree_walks(nb::module_& core);

/// Defines an op, whose last parameter is the keyword `stream`.
template <class Scope, class F, class... Parameters>
void def_op(Scope& scope, const char* name, F function, Docstring doc,
            const Parameters&... parameters) {
  scope.def(name, function, parameters..., nb::kw_only(), "stream"_a = nb::none(),
            doc.stream().c_str());
}

/// The `array` class, for adding to it.
inline nb::class_<Array> array_class() { return nb::borrow<nb::class_<Array>>(nb::type<Array>()); }

/// Defines an op whose first parameter is the array `a`, both as a function and as a method.
template <class F, class... Parameters>
void def_op_and_method(nb::module_& core, const char* name, F function, Docstring doc,
                       const Parameters&... parameters) {
  def_op(core, name, function, doc, "a"_a, parameters...);
  nb::class_<Array> methods = array_class();
  def_op(methods, name, function, doc.without("a"), parameters...);
}

/// Runs `work(context)` while other Python threads may run. It must not touch a Python object.
void without_gil(void (*work)(const void* context), const void* context);
template <class F>
void without_gil(const F& work) {
  without_gil([](const void* context) { (*static_cast<const F*>(context))(); }, &work);
}

/// `array`, evaluated. It is a copy, since another thread may assign to the original meanwhile.
Array evaluated(Array array);

}  // namespace treadle::python
