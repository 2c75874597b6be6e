#pragma once

// Source for the ops that are compositions of others: those that C cannot call, and those of later
// versions of PyTorch. In it, the dtypes are the ABI's numbers, and `aten.x` is the op x without
// these definitions.

#include <string>
#include <vector>

namespace treadle::torch::script {

struct Prelude {
  std::string module;
  std::string source;
};
/// The first module whose function takes the arguments wins.
std::vector<Prelude> preludes_for(int version, bool is_from_pytorch_2);

std::string later_ops();

/// A copy of `pattern` for each name, which takes the place of "NAME".
std::string for_each(std::initializer_list<const char*> names, const std::string& pattern);

}  // namespace treadle::torch::script
