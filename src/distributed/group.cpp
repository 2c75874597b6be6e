#include "base/error.h"
#include "treadle/distributed.h"

namespace treadle::distributed {

Group Group::split(int /*color*/, int /*key*/) const { return *this; }

bool is_available(std::string_view /*backend*/) { return false; }

Group init(bool strict, std::string_view backend) {
  require<std::runtime_error>(!strict, "distributed.init",
                              "no back end joins several processes, so '{}' cannot be started",
                              backend);
  return {};
}

Array all_sum(const Array& x, const std::optional<Group>& /*group*/, Stream /*s*/) { return x; }
Array all_max(const Array& x, const std::optional<Group>& /*group*/, Stream /*s*/) { return x; }
Array all_min(const Array& x, const std::optional<Group>& /*group*/, Stream /*s*/) { return x; }
Array all_gather(const Array& x, const std::optional<Group>& /*group*/, Stream /*s*/) { return x; }

}  // namespace treadle::distributed
