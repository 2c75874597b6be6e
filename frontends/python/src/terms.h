#pragma once

// Operands that may come from another library. Like a Python number, such an operand takes the
// dtype of the array beside it, unless that would lose one of its values.

#include "casters.h"

namespace treadle::python {

class Term {
 public:
  Term(const Array& array) : operand_(array) {}
  /// `foreign` is the other library's object that `operand` is a copy of, if there is one.
  Term(Operand operand, nb::handle foreign) : operand_(operand), foreign_(foreign) {}

  /// The operand, which is valid while this is.
  Operand beside(const Term& other);

 private:
  Operand operand_;
  nb::handle foreign_;
  OptionalArray converted_;
};

/// `function(a, b, stream)` for two terms.
template <class F>
auto of_terms(F function) {
  return [function](Term a, Term b, Stream s) { return function(a.beside(b), b.beside(a), s); };
}

}  // namespace treadle::python

template <>
struct nanobind::detail::type_caster<treadle::python::Term>
    : treadle::python::CasterOf<treadle::python::Term> {
  static constexpr auto Name = type_caster<treadle::Operand>::Name;
  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept;
};
