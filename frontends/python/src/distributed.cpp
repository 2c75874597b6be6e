#include "treadle/distributed.h"

#include "bindings.h"

namespace treadle::python {

void bind_distributed(nb::module_& core) {
  nb::module_ m = core.def_submodule("distributed", "Collectives over several processes.");
  using distributed::Group;
  nb::class_<Group>(m, "Group", "The processes that take part in a collective.")
      .def("rank", &Group::rank, "This process's number in the group.")
      .def("size", &Group::size, "The number of processes.")
      .def("split", &Group::split, "color"_a, "key"_a = -1,
           "The processes that give the same `color`, ordered by `key`.");
  m.def("is_available", distributed::is_available, "backend"_a = "any",
        "Whether several processes can be joined.");
  m.def("init", distributed::init, "strict"_a = false, "backend"_a = "any",
        "The group of all processes. With no back end it is this one alone, or with `strict` an "
        "error.");
  const auto def_collective = [&](const char* name, decltype(&distributed::all_sum) function,
                                  const char* doc) {
    m.def(name, function, "x"_a, nb::kw_only(), "group"_a = nb::none(), "stream"_a = nb::none(),
          doc);
  };
  def_collective("all_sum", distributed::all_sum, "The sum of `x` over the group.");
  def_collective("all_max", distributed::all_max, "The maximum of `x` over the group.");
  def_collective("all_min", distributed::all_min, "The minimum of `x` over the group.");
  def_collective("all_gather", distributed::all_gather,
                 "The `x` of each process, joined along the first axis.");
}

}  // namespace treadle::python
