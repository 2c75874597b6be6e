#include "random_state.h"

#include "treadle/random.h"

namespace treadle::python {
namespace {

// In the thread's own dict, which Python frees as the thread ends.
constexpr const char* entry = "treadle.random.state";

// Invalid if the key has changed since an object was last made for it.
nb::handle current_object() {
  const nb::handle object = PyDict_GetItemString(PyThreadState_GetDict(), entry);
  return object.is_valid() && as_array(object)->id() == random::state().id() ? object
                                                                             : nb::handle();
}

bool is_shown_key(const Array& array) {
  if (array.dtype() != Dtype::uint32 || array.size() != 2) return false;
  const nb::handle object = current_object();
  return object.is_valid() && as_array(object) == &array;
}

}  // namespace

nb::object shown_key() {
  if (const nb::handle object = current_object()) return nb::borrow(object);
  nb::object object = nb::cast(random::state());
  nb::borrow<nb::dict>(PyThreadState_GetDict())[entry] = object;
  return object;
}

void assign(Array& target, Array value) {
  if (is_shown_key(target)) random::set_state(value);
  target = std::move(value);
}

}  // namespace treadle::python
