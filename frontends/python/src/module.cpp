#include <unistd.h>

#include <cmath>
#include <numbers>

#include "bindings.h"
#include "interruption.h"
#include "source_lines.h"
#include "treadle/error.h"
#include "treadle/extension/diagnostics.h"
#include "treadle/interruption.h"
#include "treadle/runtime.h"

namespace treadle::python {
namespace {

void translate_error(const std::exception_ptr& error, void* file_error) {
  try {
    std::rethrow_exception(error);
  } catch (const FileError& e) {
    // A path need not be UTF-8.
    const nb::object text = nb::steal(PyUnicode_DecodeFSDefault(e.what()));
    PyErr_SetObject(static_cast<PyObject*>(file_error), text.ptr());
  } catch (const OutOfMemory& e) {
    PyErr_SetString(PyExc_MemoryError, e.what());
  } catch (const NanError& e) {
    PyErr_SetString(PyExc_FloatingPointError, e.what());
  } catch (const nb::cast_error&) {
    PyErr_SetString(PyExc_TypeError,
                    "an argument, an item in it, or the result of a callback has the wrong type");
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::length_error&) {  // A container was asked for more than can be addressed.
    PyErr_NoMemory();
  }
}

void bind_errors(nb::module_& core) {
  const nb::tuple bases = nb::make_tuple(nb::handle(PyExc_OSError), nb::handle(PyExc_RuntimeError));
  const nb::handle file_error = PyErr_NewExceptionWithDoc(
      "treadle.core.FileError", "A file is missing, unreadable, unwritable or damaged.",
      bases.ptr(), nullptr);
  core.attr("FileError") = file_error;
  nb::register_exception_translator(translate_error, file_error.ptr());
  // MLX raised the first of these up to 0.32.2, and raises the second now. NumPy's is both too.
  const nb::tuple axis_bases =
      nb::make_tuple(nb::handle(PyExc_ValueError), nb::handle(PyExc_IndexError));
  nb::exception<AxisError>(core, "AxisError", axis_bases).doc() = "An array has no such axis.";
  set_source_locator(current_line);
}

void bind_constants(nb::module_& core) {
  core.attr("__version__") = mlx_version();
  core.attr("e") = std::numbers::e;
  core.attr("euler_gamma") = std::numbers::egamma;
  core.attr("inf") = HUGE_VAL;
  core.attr("nan") = std::nan("");
  core.attr("newaxis") = nb::none();
  core.attr("pi") = std::numbers::pi;
}

}  // namespace

void without_gil(void (*work)(const void*), const void* context) {
  const std::atomic<bool>* const ctrl_c = ctrl_c_flag();
  PyThreadState* state = PyEval_SaveThread();
  std::exception_ptr error;
  bool was_interrupted = false;
  try {
    std::optional<InterruptScope> scope;
    if (ctrl_c != nullptr) scope.emplace(*ctrl_c);
    work(context);
  } catch (const Interrupted&) {
    was_interrupted = true;
  } catch (...) {
    error = std::current_exception();
  }
  // At exit, Python ends a daemon thread here by unwinding its stack, which C++ frames do not
  // survive. Such a thread sleeps until the process ends instead.
  struct SleepIfUnwound {
    bool unwound = true;
    ~SleepIfUnwound() {
      if (!unwound) return;
      while (true) pause();
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.unwound = false;
  if (was_interrupted) raise_keyboard_interrupt();
  if (error) std::rethrow_exception(error);
}

Array evaluated(Array array) {
  if (!array.is_evaluated()) without_gil([&] { eval({array}); });
  return array;
}

}  // namespace treadle::python

NB_MODULE(core, core) {
  using namespace treadle::python;
  core.doc() = "Lazy arrays, their ops and their transforms, with MLX's interface.";
  nb::set_leak_warnings(false);  // Arrays in globals and daemon threads outlive the module.
  for (const auto bind :
       {bind_errors,        bind_constants, bind_dtypes,      bind_runtime,  bind_array,
        bind_elementwise,   bind_layout,    bind_reductions,  bind_matmul,   bind_contractions,
        bind_fft,           bind_quantized, bind_profile,     bind_linalg,   bind_fast,
        bind_custom_kernel, bind_random,    bind_transforms,  bind_indexing, bind_files,
        bind_distributed,   bind_nn,        bind_convolution, bind_optim,    bind_tree_walks}) {
    bind(core);
  }
  for (const auto bind :
       {bind_creation, bind_special, bind_statistics, bind_scattering, bind_nn_functional})
    bind(core);
  for (const auto bind : {bind_distances, bind_sparse, bind_selecting, bind_config, bind_aliases})
    bind(core);
  bind_signatures(core);
}
