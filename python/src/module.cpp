#include "bindings.h"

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
  tensor.def(
      "__neg__", [](TensorView* self) { return neg(self); }, kOwned);
  using enum ElementwiseKind;
  for (const ElementwiseKind kind : {add, sub, mul, truediv, pow}) {
    const std::string name(infoOf(kind).name);
    const auto forward = [kind](TensorView* self, const Operand& other) { return elementwise(kind, {self, other}); };
    const auto reflected = [kind](TensorView* self, const Operand& other) { return elementwise(kind, {other, self}); };
    tensor.def(("__" + name + "__").c_str(), forward, nb::is_operator(), kOwned);
    tensor.def(("__r" + name + "__").c_str(), reflected, nb::is_operator(), kOwned);
  }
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
  module.def("manual_seed", &braze::manualSeed, nb::arg("seed"),
             "Seeds the random ops of fusions that run on NumPy or CuPy arrays.");
  module.def("count_kernels", &braze::countKernels, "How many distinct kernels this process has compiled or loaded.");
}
