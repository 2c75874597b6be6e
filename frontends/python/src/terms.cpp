#include "terms.h"

#include "bindings.h"
#include "convert.h"
#include "treadle/ops.h"

namespace treadle::python {
namespace {

// Floats may be rounded, but not to zero or to infinity.
bool keeps_values(const Array& original, const Array& converted) {
  const Array kept =
      is_floating(original.dtype())
          ? (isinf(original) == isinf(converted)) & ((original == 0) == (converted == 0))
          : (original == astype(converted, original.dtype())) & ((original < 0) == (converted < 0));
  return evaluated(all(kept)).item<bool>();
}

}  // namespace

Operand Term::beside(const Term& other) {
  if (!foreign_.is_valid() || other.foreign_.is_valid() || other.operand_.array() == nullptr)
    return operand_;
  const Array& own = *operand_.array();
  const Dtype wanted = other.operand_.array()->dtype();
  const bool is_same_kind = (is_floating(own.dtype()) && is_floating(wanted)) ||
                            (is_integer(own.dtype()) && is_integer(wanted));
  if (!is_same_kind || own.dtype() == wanted) return operand_;
  // From the object, since a float64 has already been rounded in `own`.
  converted_ = to_array(foreign_, wanted);
  const bool only_widens = promote_types(own.dtype(), wanted) == wanted;
  return only_widens || keeps_values(own, *converted_) ? Operand(*converted_) : operand_;
}

}  // namespace treadle::python

bool nb::detail::type_caster<treadle::python::Term>::from_python(handle source, uint32_t /*flags*/,
                                                                 cleanup_list* cleanup) noexcept {
  using namespace treadle::python;
  const std::optional<treadle::Operand> operand = as_operand(source, cleanup);
  if (!operand) return false;
  const bool is_foreign = operand->array() != nullptr && as_array(source) == nullptr &&
                          !hasattr(source, "__mlx_array__");
  return accept(Term(*operand, is_foreign ? source : handle()));
}
