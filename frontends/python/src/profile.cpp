#include "treadle/profile.h"

#include "bindings.h"
#include "treadle/extension/diagnostics.h"

namespace treadle::python {

void bind_profile(nb::module_& core) {
  nb::module_ m = core.def_submodule("_profile");
  nb::class_<OpProfile>(m, "OpProfile",
                        "The totals for one kind of op. Ops that ran fused are named together.")
      .def_ro("name", &OpProfile::name)
      .def_ro("calls", &OpProfile::calls)
      .def_ro("seconds", &OpProfile::seconds)
      .def_ro(
          "operations", &OpProfile::operations,
          "Arithmetic, with a multiply-add as two. Zero for ops whose arithmetic is not counted.")
      .def_ro("bytes", &OpProfile::bytes, "Of the operands, each read or written once.")
      .def_ro("peak_memory", &OpProfile::peak_memory,
              "The most active bytes that a call ended with.");

  const auto stop = [](Profile& profile) { without_gil([&] { profile.stop(); }); };
  nb::class_<Profile>(
      m, "profile",
      "Records the ops that any thread evaluates, until `stop` or the end of a `with` block.\n\n"
      "Arrays are lazy, so evaluate the results inside the block.")
      .def(nb::init<>())
      .def(
          "__enter__", [](Profile& profile) -> Profile& { return profile; }, nb::rv_policy::none)
      .def("__exit__", [stop](Profile& profile, const nb::args& /*error*/) { stop(profile); })
      .def("stop", stop, "Waits for what `async_eval` has queued, and records no more.")
      .def("ops", &Profile::ops, "Returns the totals for each kind of op, the slowest first.")
      .def("table", &Profile::table,
           "Returns a text of the calls, time, GFLOP/s, GB/s and peak memory, by op.")
      .def("__str__", &Profile::table)
      .def(
          "save_trace",
          [](const Profile& profile, nb::handle path) {
            const auto bytes =
                nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(path));
            profile.save_trace({bytes.c_str(), bytes.size()});
          },
          "path"_a,
          Docstring(
              "Writes the first million calls in Chrome's trace format, which Perfetto opens.")
              .arg("path", "The file to write.")
              .c_str());

  nb::class_<Stage>(m, "Stage")
      .def_ro("seconds_before", &Stage::seconds_before)
      .def_ro("tile_seconds", &Stage::tile_seconds);
  m.def("start_recording_stages", start_recording_stages, "threads"_a);
  m.def("stop_recording_stages", stop_recording_stages);
  m.def("measure_stage_seconds", measure_stage_seconds);
  m.def("set_rewrites_enabled", set_rewrites_enabled, "enabled"_a);
  m.def("plans_made", plans_made);
}

}  // namespace treadle::python
