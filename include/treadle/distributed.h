#pragma once

// Ops over the processes, or ranks, of an MPI job. MPI is loaded at run time.
//
// The ops are lazy. Those of one `eval` run in the order in which they were built, and every rank
// of a group must evaluate the same ones. If the ranks disagree on an op, its dtype or its size, or
// if one's input has failed, the evaluation throws on each rank that would get a result. A rank
// that exits with a status other than zero ends the job.
//
// A gradient is that of one loss for the whole group: a result that all ranks share counts once.
// With no `group`, an op uses `init()`. In a group of one, a collective gives back its input.

#include <functional>
#include <memory>
#include <string_view>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::distributed {

namespace detail {
class Communicator;
struct GroupAccess;
}  // namespace detail

/// The processes that take part in a collective. Copies are cheap.
class Group {
 public:
  /// The calling process alone.
  Group() = default;

  int rank() const;
  int size() const;
  /// The processes of this group that give the same `color`, which must not be negative. They are
  /// ordered by `key`, or if that is negative by their rank here. All of this group must call it.
  Group split(int color, int key = -1) const;

 private:
  friend struct detail::GroupAccess;
  std::shared_ptr<const detail::Communicator> communicator_;
};

/// Whether `backend` is "any" or "mpi", and an MPI library can be loaded.
bool is_available(std::string_view backend = "any");
/// The group of all processes; this one alone unless a launcher such as `mpirun` started several.
/// Throws if it did and MPI is not available, and with `strict` whenever MPI is not. The first call
/// divides a host's processors among its ranks, unless a thread count has been chosen.
Group init(bool strict = false, std::string_view backend = "any");

/// Half precision is summed in float32, and truth values by "or".
Array all_sum(const Array& x, const std::optional<Group>& group = {}, Stream s = {});
/// NaN wins. Ranks that tie share the gradient.
Array all_max(const Array& x, const std::optional<Group>& group = {}, Stream s = {});
Array all_min(const Array& x, const std::optional<Group>& group = {}, Stream s = {});
/// The arrays of all ranks, joined along the first axis.
Array all_gather(const Array& x, const std::optional<Group>& group = {}, Stream s = {});
/// This rank's equal part, along the first axis, of `all_sum(x)`.
Array sum_scatter(const Array& x, const std::optional<Group>& group = {}, Stream s = {});

/// `x`, which goes to the rank `destination` when this is evaluated. The rest of the evaluation
/// does not wait for the receiver, but its end may. No gradient comes back from there.
Array send(const Array& x, int destination, const std::optional<Group>& group = {}, Stream s = {});
/// The next array that the rank `source` sends here. It is constant to every derivative.
Array recv(const Shape& shape, Dtype dtype, int source, const std::optional<Group>& group = {},
           Stream s = {});
/// `recv` in the shape and dtype of `x`, which is not evaluated.
Array recv_like(const Array& x, int source, const std::optional<Group>& group = {}, Stream s = {});

// Parts of parallel training.

/// `x`, which all ranks share and each uses for its own part of a model. Its gradient is summed.
Array sum_gradients(const Array& x, const std::optional<Group>& group = {}, Stream s = {});
/// `all_gather` of a parameter that each rank uses on its own data. The shard's gradient is its
/// part of the mean over the ranks.
Array gather_parameter(const Array& shard, const std::optional<Group>& group = {}, Stream s = {});

/// `function`, which treats each element alike, of each of `arrays`. Small arrays of one dtype are
/// joined for one call, until they fill `bucket_bytes`.
Arrays map_in_buckets(const std::function<Array(const Array&)>& function, const Arrays& arrays,
                      Index bucket_bytes);
/// The mean of each gradient over the ranks, with one `all_sum` for each bucket.
Arrays average_gradients(const Arrays& gradients, const std::optional<Group>& group = {},
                         Index bucket_bytes = Index{32} << 20, Stream s = {});

}  // namespace treadle::distributed
TREADLE_PUBLIC_END
