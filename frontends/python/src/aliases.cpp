// The array API standard's names for ops that MLX first had under others.

#include "bindings.h"

namespace treadle::python {

void bind_aliases(nb::module_& core) {
  constexpr std::pair<const char*, const char*> aliases[] = {
      {"acos", "arccos"},
      {"acosh", "arccosh"},
      {"asin", "arcsin"},
      {"asinh", "arcsinh"},
      {"atan", "arctan"},
      {"atan2", "arctan2"},
      {"atanh", "arctanh"},
      {"bitwise_left_shift", "left_shift"},
      {"bitwise_right_shift", "right_shift"},
      {"cumulative_prod", "cumprod"},
      {"cumulative_sum", "cumsum"},
      {"empty", "zeros"},
      {"empty_like", "zeros_like"},
      {"permute_dims", "transpose"},
      {"pow", "power"},
  };
  for (const auto& [alias, name] : aliases) core.attr(alias) = core.attr(name);
  core.attr("matrix_norm") = core.attr("linalg").attr("norm");
}

}  // namespace treadle::python
