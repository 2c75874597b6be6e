#pragma once

#include "treadle/io.h"

namespace treadle::optim {

inline void add_under(NamedArrays& all, const std::string& prefix, const NamedArrays& part) {
  for (const auto& [name, array] : part) all.emplace(prefix + '.' + name, array);
}

/// Undoes `add_under`.
inline NamedArrays take_under(NamedArrays& all, const std::string& prefix) {
  const std::string start = prefix + '.';
  NamedArrays part;
  auto entry = all.lower_bound(start);
  for (; entry != all.end() && entry->first.starts_with(start); entry = all.erase(entry)) {
    part.emplace(entry->first.substr(start.size()), entry->second);
  }
  return part;
}

}  // namespace treadle::optim
