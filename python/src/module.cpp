#include "bindings.h"
#include "braze/base/format.h"

namespace braze::python {
namespace {

void bindErrors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<IndexError> index(module, "IndexError", nb::make_tuple(error, nb::handle(PyExc_IndexError)));
  const nb::exception<InternalError> internal(module, "InternalError", PyExc_RuntimeError);
}

void bindDataType(nb::module_& module) {
  nb::enum_<DataType> types(module, "DataType");
  for (const DataType type : kDataTypes) types.value(std::string(toString(type)).c_str(), type);
}

void bindTensorView(nb::module_& module) {
  using namespace nb::literals;
  constexpr auto kOwned = nb::rv_policy::reference_internal;
  nb::class_<TensorView> tensor(module, "TensorView", "A tensor or a scalar of a fusion.");
  tensor.def("__repr__", [](const TensorView* self) { return toString(self); })
      .def("dtype", &TensorView::dtype)
      .def_prop_ro("ndim", &TensorView::rank)
      .def_prop_ro("is_scalar", &TensorView::isScalar)
      .def_prop_ro("known_shape", &TensorView::shape, "The sizes, with -1 for one that only a run will tell.")
      .def("size", &size, "dim"_a, kOwned)
      .def("shape", &sizesOf, kOwned);
  tensor.def("__neg__", [](TensorView* self) { return Definition::wrap(neg(self)); });
  const auto bindOperator = [&](const std::string& name, ElementwiseKind kind, bool reflected) {
    const auto apply = [=](TensorView* self, const Operand& other) {
      return Definition::wrap(reflected ? elementwise(kind, {other, self}) : elementwise(kind, {self, other}));
    };
    tensor.def(("__" + name + "__").c_str(), apply, nb::is_operator());
  };
  using enum ElementwiseKind;
  for (const ElementwiseKind kind : {add, sub, mul, truediv, pow, eq, ne, lt, le, gt, ge})
    bindOperator(std::string(infoOf(kind).name), kind, false);
  for (const ElementwiseKind kind : {add, sub, mul, truediv, pow})
    bindOperator("r" + std::string(infoOf(kind).name), kind, true);
  // Python would take any value for true, and so silently pick one branch.
  tensor.def("__bool__", [](const TensorView* self) -> bool {
    fail("{} is neither true nor false until the fusion runs; choose with ops.where, and join with ops.logical_and",
         self);
  });
}

void seed(std::variant<int64_t, uint64_t> value) {
  std::visit([](auto number) { manualSeed(static_cast<uint64_t>(number)); }, value);
}

}  // namespace
}  // namespace braze::python

NB_MODULE(_core, module) {
  using namespace braze::python;
  // PyTorch's caches hold compiled graphs until after the interpreter ends.
  nb::set_leak_warnings(false);
  bindErrors(module);
  bindDataType(module);
  bindTensorView(module);
  bindOps(module);
  bindReport(module);
  bindDefinition(module);
  bindTuning(module);
  module.def("manual_seed", seed, nb::arg("seed"), "Seeds the random ops of fusions that run on NumPy or CuPy arrays.");
  module.attr("LARGE_INPUT_BYTES") = braze::Host::kLargeInputBytes;
  module.def("count_kernels", &braze::countKernels, "How many distinct kernels this process has compiled or loaded.");
}
