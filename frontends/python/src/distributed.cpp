#include "treadle/distributed.h"

#include "bindings.h"

namespace treadle::python {
namespace {

using distributed::Group;
using OptionalGroup = std::optional<Group>;

// Joining and splitting wait for the other ranks.
template <class F>
Group group_without_gil(const F& make) {
  Group made;
  without_gil([&] { made = make(); });
  return made;
}

void bind_groups(nb::module_& m) {
  nb::class_<Group>(m, "Group", "The processes, or ranks, that take part in a collective.")
      .def("rank", &Group::rank, "This process's number in the group.")
      .def("size", &Group::size, "The number of processes.")
      .def(
          "split",
          [](const Group& group, int color, int key) {
            return group_without_gil([&] { return group.split(color, key); });
          },
          "color"_a, "key"_a = -1,
          "The ranks that give the same `color`, ordered by `key`, or by rank if it is negative.")
      .def("__copy__", [](const Group& group) { return group; })
      .def("__deepcopy__", [](const Group& group, nb::handle /*memo*/) { return group; });
  m.def("is_available", distributed::is_available, "backend"_a = "any",
        "Whether `backend` is \"any\" or \"mpi\", and MPI is installed.");
  m.def(
      "init",
      [](bool strict, const std::string& backend, const std::optional<nb::callable>& factory) {
        if (factory && (backend == "any" || backend == "mpi"))
          throw nb::value_error("[distributed.init] MPI takes no all_gather_factory");
        return group_without_gil([&] { return distributed::init(strict, backend); });
      },
      "strict"_a = false, "backend"_a = "any", nb::kw_only(), "all_gather_factory"_a = nb::none(),
      "The group of all ranks that `mpirun` or `treadle launch` started, or this process alone.\n\n"
      "With `strict`, it is an error if MPI is not installed. MPI is the only back end, and takes "
      "no `all_gather_factory`.");
}

template <class F, class... Parameters>
void def_exchange(nb::module_& m, const char* name, F function, const char* doc,
                  const Parameters&... parameters) {
  m.def(name, function, parameters..., nb::kw_only(), "group"_a = nb::none(),
        "stream"_a = nb::none(), doc);
}

void def_collective(nb::module_& m, const char* name, decltype(&distributed::all_sum) function,
                    const char* doc) {
  const auto on_operand = [function](Operand x, const OptionalGroup& group, Stream s) {
    return function(x.to_array(), group, s);
  };
  def_exchange(m, name, on_operand, doc, "x"_a);
}

void bind_ops(nb::module_& m) {
  def_collective(m, "all_sum", distributed::all_sum, "The sum of `x` over the group.");
  def_collective(m, "all_max", distributed::all_max, "The maximum of `x` over the group.");
  def_collective(m, "all_min", distributed::all_min, "The minimum of `x` over the group.");
  def_collective(m, "all_gather", distributed::all_gather,
                 "The `x` of each rank, joined along the first axis.");
  def_collective(m, "sum_scatter", distributed::sum_scatter,
                 "This rank's equal part, along the first axis, of the sum of `x` over the group.");
  def_exchange(
      m, "send",
      [](Operand x, int destination, const OptionalGroup& group, Stream s) {
        return distributed::send(x.to_array(), destination, group, s);
      },
      "`x`, which goes to the rank `dst` when the result is evaluated.", "x"_a, "dst"_a);
  def_exchange(m, "recv", distributed::recv,
               "The next array that the rank `src` sends here. No gradient goes back.", "shape"_a,
               "dtype"_a, "src"_a);
  def_exchange(
      m, "recv_like",
      [](Operand x, int source, const OptionalGroup& group, Stream s) {
        return distributed::recv_like(x.to_array(), source, group, s);
      },
      "`recv` in the shape and dtype of `x`.", "x"_a, "src"_a);
}

void bind_training(nb::module_& m) {
  def_collective(m, "sum_gradients", distributed::sum_gradients,
                 "`x`, with its gradient summed over the group.");
  def_collective(m, "gather_parameter", distributed::gather_parameter,
                 "`all_gather`, with the gradient averaged over the group.");
  m.def("map_in_buckets", [](const nb::callable& function, const Arrays& arrays, Index bytes) {
    const auto call = [&](const Array& x) {
      const nb::object result = function(Array(x));
      return nb::cast<Array>(result);
    };
    return distributed::map_in_buckets(call, arrays, bytes);
  });
}

}  // namespace

void bind_distributed(nb::module_& core) {
  nb::module_ m = core.def_submodule("distributed", "Lazy ops over the processes of an MPI job.");
  bind_groups(m);
  bind_ops(m);
  nb::module_ training = core.def_submodule("_distributed", "The ops behind the sharded layers.");
  bind_training(training);
}

}  // namespace treadle::python
