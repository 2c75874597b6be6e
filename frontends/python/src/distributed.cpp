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
      .def("rank", &Group::rank, "Returns this process's number in the group.")
      .def("size", &Group::size, "Returns the number of processes.")
      .def(
          "split",
          [](const Group& group, int color, int key) {
            return group_without_gil([&] { return group.split(color, key); });
          },
          "color"_a, "key"_a = -1,
          Docstring("Parts the group into smaller ones. All its ranks must call this.")
              .arg("color", "Ranks that give the same one stay together.")
              .arg("key",
                   "It orders the ranks of a new group. If it is negative, the old rank does.")
              .returns("This rank's new group.")
              .c_str())
      .def("__copy__", [](const Group& group) { return group; })
      .def("__deepcopy__", [](const Group& group, nb::handle /*memo*/) { return group; });
  m.def("is_available", distributed::is_available, "backend"_a = "any",
        Docstring("Looks for a means of communication.")
            .arg("backend", "Its name.")
            .returns("Whether that is 'any' or 'mpi', and MPI is installed.")
            .c_str());
  m.def(
      "init",
      [](bool strict, const std::string& backend, const std::optional<nb::callable>& factory) {
        if (factory && (backend == "any" || backend == "mpi"))
          throw nb::value_error("[distributed.init] MPI takes no all_gather_factory");
        return group_without_gil([&] { return distributed::init(strict, backend); });
      },
      "strict"_a = false, "backend"_a = "any", nb::kw_only(), "all_gather_factory"_a = nb::none(),
      Docstring("Joins the job that `mpirun` or `treadle launch` started.")
          .arg("strict", "Whether it is an error if MPI is not installed.")
          .arg("backend", "'any' or 'mpi', which is the only one.")
          .arg("all_gather_factory", "It must be None, since MPI takes none.")
          .returns("The group of all ranks, or of this process alone.")
          .c_str());
}

template <class F, class... Parameters>
void def_exchange(nb::module_& m, const char* name, F function, Docstring doc,
                  const Parameters&... parameters) {
  doc.arg("group", "The ranks; by default all.").stream();
  m.def(name, function, parameters..., nb::kw_only(), "group"_a = nb::none(),
        "stream"_a = nb::none(), doc.c_str());
}

void def_collective(nb::module_& m, const char* name, decltype(&distributed::all_sum) function,
                    Docstring doc) {
  const auto on_operand = [function](Operand x, const OptionalGroup& group, Stream s) {
    return function(x.to_array(), group, s);
  };
  def_exchange(m, name, on_operand,
               doc.arg("x", "This rank's array, of one shape and dtype on all."), "x"_a);
}

void bind_ops(nb::module_& m) {
  def_collective(m, "all_sum", distributed::all_sum,
                 Docstring("Adds up an array over the ranks.")
                     .returns("The sum, on each rank.")
                     .example("world = mx.distributed.init()")
                     .example("mean = mx.distributed.all_sum(mx.ones(3)) / world.size()"));
  def_collective(m, "all_max", distributed::all_max,
                 Docstring("Takes the elementwise maximum over the ranks.")
                     .returns("The maximum, on each rank."));
  def_collective(m, "all_min", distributed::all_min,
                 Docstring("Takes the elementwise minimum over the ranks.")
                     .returns("The minimum, on each rank."));
  def_collective(m, "all_gather", distributed::all_gather,
                 Docstring("Joins the ranks' arrays along the first axis, in their order.")
                     .returns("The whole, on each rank."));
  def_collective(m, "sum_scatter", distributed::sum_scatter,
                 Docstring("Adds up an array over the ranks, and shares the sum out.")
                     .returns("This rank's equal part of it, along the first axis."));
  def_exchange(
      m, "send",
      [](Operand x, int destination, const OptionalGroup& group, Stream s) {
        return distributed::send(x.to_array(), destination, group, s);
      },
      Docstring("Sends an array to another rank, once the result is evaluated.")
          .arg("x", "The array.")
          .arg("dst", "The rank that receives it.")
          .returns("The values of `x`."),
      "x"_a, "dst"_a);
  def_exchange(m, "recv", distributed::recv,
               Docstring("Receives the next array that a rank sends here. No gradient goes back.")
                   .arg("shape", "Its shape.")
                   .arg("dtype", "Its dtype.")
                   .arg("src", "The rank that sends it.")
                   .returns("The array."),
               "shape"_a, "dtype"_a, "src"_a);
  def_exchange(
      m, "recv_like",
      [](Operand x, int source, const OptionalGroup& group, Stream s) {
        return distributed::recv_like(x.to_array(), source, group, s);
      },
      Docstring("`recv`, in the shape and dtype of another array.")
          .arg("x", "The model.")
          .arg("src", "The rank that sends.")
          .returns("The array that it sent."),
      "x"_a, "src"_a);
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
