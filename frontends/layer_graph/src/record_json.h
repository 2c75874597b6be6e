#pragma once

// The description of a saved graph: a JSON list of entries. docs/layer-graphs.md gives the format.

#include <functional>

#include "records.h"

namespace treadle::graph {

struct Entry {
  std::string type;
  detail::Record record;
};

/// One element of the list. `number_of` gives the number under which a tensor is saved.
std::string json_of(const Entry& entry, const std::function<std::size_t(const Tensor&)>& number_of);

/// Hands each entry to `take`, which may add to the `tensors` that later entries refer to.
void read_entries(const std::string& json, const Tensors& tensors,
                  const std::function<void(const Entry&)>& take);

}  // namespace treadle::graph
