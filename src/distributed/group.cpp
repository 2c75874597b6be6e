#include "base/error.h"
#include "distributed/communicator.h"
#include "graph/evaluator.h"

namespace treadle::distributed {
namespace {

bool means_mpi(std::string_view backend) { return backend == "any" || backend == "mpi"; }

Group join_world() {
  Job* job = Job::current();
  if (job == nullptr) return {};
  const auto lock = job->lock();
  auto world = std::make_shared<const detail::Communicator>(*job, job->world());
  return world->size() > 1 ? detail::GroupAccess::group(std::move(world)) : Group();
}

}  // namespace

int Group::rank() const { return communicator_ ? communicator_->rank() : 0; }
int Group::size() const { return communicator_ ? communicator_->size() : 1; }

Group Group::split(int color, int key) const {
  require(color >= 0, "split", "the color must not be negative, got {}", color);
  if (!communicator_) return {};
  wait_for_background();  // Its collectives come first on every rank.
  return detail::GroupAccess::group(communicator_->split(color, key < 0 ? rank() : key));
}

bool is_available(std::string_view backend) { return means_mpi(backend) && find_mpi() != nullptr; }

Group init(bool strict, std::string_view backend) {
  require(means_mpi(backend), "distributed.init",
          "there is no back end '{}'. Treadle joins processes with MPI: use the back end 'mpi' or "
          "'any', and start the program with `mpirun` or `treadle launch`",
          backend);
  if (strict) require_mpi();
  static const Group* const world = new Group(join_world());
  return *world;
}

}  // namespace treadle::distributed
