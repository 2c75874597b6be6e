#include <map>

#include "base/error.h"
#include "treadle/distributed.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/layout.h"

namespace treadle::distributed {
namespace {

using Map = std::function<Array(const Array&)>;

struct Bucket {
  std::vector<std::size_t> members;
  Index bytes = 0;
};

Array map_checked(const Map& function, const Array& x) {
  Array result = function(x);
  require(result.shape() == x.shape(), "map_in_buckets",
          "the function must keep the shape {}, got {}", x.shape(), result.shape());
  return result;
}

void map_members(const Map& function, const std::vector<std::size_t>& members, Arrays& arrays) {
  if (members.empty()) return;
  if (members.size() == 1) {
    arrays[members[0]] = map_checked(function, arrays[members[0]]);
    return;
  }
  Arrays flat;
  for (const std::size_t i : members) flat.push_back(flatten(arrays[i]));
  const Array mapped = map_checked(function, concatenate(flat));
  Index start = 0;
  for (const std::size_t i : members) {
    const Index stop = start + arrays[i].size();
    arrays[i] = reshape(slice(mapped, {start}, {stop}), arrays[i].shape());
    start = stop;
  }
}

}  // namespace

Arrays map_in_buckets(const Map& function, const Arrays& arrays, Index bucket_bytes) {
  Arrays results = arrays;
  std::map<Dtype, Bucket> open;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const auto bytes = static_cast<Index>(arrays[i].nbytes());
    if (bytes >= bucket_bytes) {  // It is not worth a copy.
      map_members(function, {i}, results);
      continue;
    }
    Bucket& bucket = open[arrays[i].dtype()];
    bucket.members.push_back(i);
    bucket.bytes += bytes;
    if (bucket.bytes >= bucket_bytes)
      map_members(function, std::exchange(bucket, {}).members, results);
  }
  for (const auto& [dtype, bucket] : open) map_members(function, bucket.members, results);
  return results;
}

Arrays average_gradients(const Arrays& gradients, const std::optional<Group>& group,
                         Index bucket_bytes, Stream s) {
  const Group ranks = group ? *group : init();
  if (ranks.size() == 1) return gradients;
  Arrays means =
      map_in_buckets([&](const Array& x) { return all_sum(x, ranks, s); }, gradients, bucket_bytes);
  // Each is divided on its own, which fuses with the optimizer's update.
  for (Array& mean : means) mean = mean / ranks.size();
  return means;
}

}  // namespace treadle::distributed
