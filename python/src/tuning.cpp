#include "bindings.h"

namespace braze::python {
namespace {

// The library copies and calls a timer without the GIL.
Timer timerFrom(nb::handle function) {
  if (function.is_none()) return nullptr;
  if (PyCallable_Check(function.ptr()) == 0) throw nb::type_error("set_timer: expected a function or None");
  const std::shared_ptr<PyObject> held(function.inc_ref().ptr(), [](nb::handle each) {
    const nb::gil_scoped_acquire gil;
    each.dec_ref();
  });
  return [held](const Trial& trial) {
    const nb::gil_scoped_acquire gil;
    return static_cast<double>(nb::float_(nb::handle(held.get())(Trial(trial))));
  };
}

}  // namespace

void bindTuning(nb::module_& module) {
  nb::class_<Trial>(module, "Trial", "One candidate of one decision, about to be timed.")
      .def_ro("kind", &Trial::kind)
      .def_ro("key", &Trial::key)
      .def_ro("candidate", &Trial::candidate)
      .def_prop_ro(
          "segments", [](const Trial& trial) { return trial.report.segments; }, nb::rv_policy::move);
  module.def(
      "set_timer", [](nb::handle timer) { setTimer(timerFrom(timer)); }, nb::arg("timer").none(),
      nb::sig("def set_timer(timer: collections.abc.Callable[[Trial], float] | None) -> None"),
      "Stands in for compiling and timing autotune's trials. None brings the real timer back.");
  module.def("save_decisions", &saveDecisions, nb::call_guard<nb::gil_scoped_release>(),
             "Merges new decisions into the BRAZE_DECISIONS file now, rather than at exit.");
}

}  // namespace braze::python
