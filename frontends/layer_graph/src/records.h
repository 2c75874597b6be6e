#pragma once

// Options as named values, for saved graphs and for the Python module. Not part of the API.

#include <map>

#include "treadle/graph/layers.h"
#include "treadle/graph/optimizer.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::graph::detail {

/// Nothing, one number, tensor or text, or a list of numbers or of tensors.
struct Field {
  bool is_list = false;
  std::vector<Scalar> numbers = {};
  Tensors tensors = {};
  std::optional<std::string> text = {};
};
using Record = std::map<std::string, Field>;

// A field that a record lacks has its default.

Layer layer_from(std::string_view kind, const Record& record);
const Record& record_of(const Layer& layer);
/// Checks all but the tensors, and fills in the defaults.
Record layer_settings(std::string_view kind, const Record& record);

/// The kinds are "SGD", "Adam", "AdamW" and "RMSProp".
Optimizer optimizer_from(std::string_view kind, const Record& record);
std::string_view kind_of(const Optimizer& optimizer);
/// It does not wait for queued runs, which may still advance the time step.
Record record_of(const Optimizer& optimizer);

/// Throws for a name that `name_of` never gives.
Dtype dtype_named(std::string_view name);

}  // namespace treadle::graph::detail
TREADLE_PUBLIC_END
