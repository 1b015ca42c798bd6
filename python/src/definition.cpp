#include <nanobind/stl/pair.h>

#include <unordered_map>

#include "bindings.h"
#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "call.h"

namespace braze::python {
namespace {

using namespace nb::literals;
using Names = std::vector<std::string>;

// Never freed: PyTorch's caches hold definitions until after the interpreter ends.
std::unordered_map<const Fusion*, Definition*>& definitions() {
  static auto& all = *new std::unordered_map<const Fusion*, Definition*>;
  return all;
}

RunOptions optionsFrom(nb::handle device, const Names& enable, const Names& disable) {
  RunOptions options{.device = deviceFrom(device)};
  for (const std::string& name : enable) options.enable.add(OptionSet<EnableOption>::parse(name));
  for (const std::string& name : disable) {
    const auto [disabled, withheld] = parseTurnedOff(name);
    options.disable.add(disabled);
    options.withheld.add(withheld);
  }
  return options;
}

auto optionsInForce(const Names& enable, const Names& disable) {
  const RunOptions given = optionsFrom(nb::none(), enable, disable);
  const Options all = given.inForce();
  return std::pair(all.enable.names(), concatenated(all.disable.names(), given.withheld.names()));
}

// A copy, since another thread may change a list while the call runs.
nb::tuple listed(nb::handle inputs) {
  // A lone tensor is iterable too, and would pass for a list of its rows.
  if (!nb::isinstance<nb::list>(inputs) && !nb::isinstance<nb::tuple>(inputs)) {
    const nb::str type(inputs.type().attr("__name__"));
    throw nb::type_error(format("the inputs are a {}; expected a list or a tuple", type.c_str()).c_str());
  }
  return nb::tuple(inputs);
}

TensorView* defineTensor(Definition& definition, const Shape& shape, DataType dtype, Contiguity contiguity,
                         Axes stride_order, bool is_cpu) {
  return definition.defineTensor(shape, dtype, {std::move(contiguity), std::move(stride_order), is_cpu});
}

TensorView* defineTensorLike(Definition& definition, const Shape& sizes, const Strides& strides, DataType dtype,
                             bool static_sizes) {
  BRAZE_CHECK(
      sizes.size() == strides.size() && allOf(sizes, [](int64_t size) { return size >= 0; }),
      "define_tensor: the sizes are {} and the strides {}; expected a stride for each size, and no size below 0", sizes,
      strides);
  return definition.defineTensorLike({.dtype = dtype, .sizes = sizes, .strides = strides}, static_sizes);
}

void addOutput(Definition& definition, TensorView* output, TensorView* alias_input) {
  alias_input != nullptr ? definition.addOutput(output, alias_input) : definition.addOutput(output);
}

// A fusion of the torch.compile backend, with its options read once.
struct Region {
  Definition& definition;
  RunOptions options;

  Call call(const nb::tuple& inputs) const { return {definition, inputs, options, true}; }
};

// The seeds of one graph of the backend.
struct Seeds {
  RunOptions options;
  bool on_device;
};

void bindSeeds(nb::module_& module) {
  const auto create = [](Seeds* self, nb::handle device, const Names& enable, bool on_device) {
    new (self) Seeds{optionsFrom(device, enable, {}), on_device};
  };
  nb::class_<Seeds>(module, "Seeds", "Draws from a device's generator in PyTorch.")
      .def("__init__", create, "device"_a, "enable"_a, "on_device"_a)
      .def("draw", [](const Seeds& self) { return TorchCaller(true).newSeed(self.options, self.on_device); });
}

void bindRegion(nb::module_& module) {
  const auto create = [](Region* self, Definition& definition, nb::handle device, const Names& enable,
                         const Names& disable) {
    new (self) Region{definition, optionsFrom(device, enable, disable)};
  };
  nb::class_<Region>(module, "Region", "A fusion whose inputs torch.compile has checked.")
      .def("__init__", create, "definition"_a, "device"_a, "enable"_a, "disable"_a, nb::keep_alive<1, 2>())
      .def(
          "run", [](const Region& self, const nb::args& inputs) { return self.call(inputs).run(); },
          nb::sig("def run(self, *inputs: object) -> list"))
      .def(
          "consume",
          [](const Region& self, const nb::list& inputs) {
            Call call = self.call(nb::tuple(inputs));
            return call.consume(inputs);
          },
          "inputs"_a, "As run, but takes each large input out of the list after its last use.")
      .def(
          "explain", [](const Region& self, const nb::args& inputs) { return self.call(inputs).explain(); },
          nb::sig("def explain(self, *inputs: object) -> Report"));
}

}  // namespace

Definition::Definition() { definitions()[fusion()] = this; }
Definition::~Definition() { definitions().erase(fusion()); }

nb::typed<nb::object, TensorView> Definition::wrap(TensorView* value) {
  return nb::cast(value, nb::rv_policy::reference_internal, nb::find(definitions().at(value->fusion())));
}

void bindDefinition(nb::module_& module) {
  constexpr auto kOwned = nb::rv_policy::reference_internal;
  const auto ops = [](const Definition& self) { return Ops{self.fusion()}; };
  const auto execute = [](Definition& self, nb::handle inputs, nb::handle device, const Names& enable,
                          const Names& disable) {
    return Call(self, listed(inputs), optionsFrom(device, enable, disable)).run();
  };
  const auto repeat = [](Definition& self, const nb::tuple& inputs, const Names& enable, int64_t calls) {
    Call(self, inputs, optionsFrom(nb::none(), enable, {})).repeat(calls);
  };
  const auto explain = [](Definition& self, const nb::tuple& inputs, nb::handle device, const Names& enable,
                          const Names& disable) {
    return Call(self, inputs, optionsFrom(device, enable, disable)).explain();
  };
  const auto validate = [](Definition& self, const nb::tuple& inputs, const nb::tuple& originals, nb::handle device,
                           const Names& enable, const Names& disable) {
    const RunOptions options = optionsFrom(device, enable, disable);
    Call(self, inputs, options).validate(Call(self, originals, options, true));
  };
  nb::class_<Definition>(module, "Definition")
      .def(nb::init<>())
      .def("make_ops", ops, nb::keep_alive<0, 1>())
      .def("define_tensor", defineTensor, "shape"_a, "dtype"_a, "contiguity"_a = Contiguity(),
           "stride_order"_a = Axes(), "is_cpu"_a = false, kOwned)
      .def("define_tensor_like", defineTensorLike, "sizes"_a, "strides"_a, "dtype"_a, "static_sizes"_a, kOwned)
      .def("define_scalar", nb::overload_cast<DataType>(&FusionDefinition::defineScalar), "dtype"_a, kOwned)
      .def("define_constant", nb::overload_cast<Scalar, std::optional<DataType>>(&FusionDefinition::defineScalar),
           "value"_a, "dtype"_a = nb::none(), kOwned)
      .def("add_output", addOutput, "output"_a, "alias_input"_a = nb::none())
      .def("execute", execute, "inputs"_a.none(), "device"_a.none(), "enable"_a, "disable"_a)
      .def("repeat", repeat, "inputs"_a, "enable"_a, "calls"_a, "For benchmarks: calls from C++, which return nothing.")
      .def("explain", explain, "inputs"_a, "device"_a.none(), "enable"_a, "disable"_a)
      .def("validate", validate, "inputs"_a, "originals"_a, "device"_a.none(), "enable"_a, "disable"_a)
      .def("python_definition", [](const Definition& self) { return pythonDefinitionOf(*self.fusion()); });
  bindRegion(module);
  bindSeeds(module);
  module.def("listed", listed, "inputs"_a.none(), "A call's inputs as a tuple.");
  module.def("options_in_force", optionsInForce, "enable"_a, "disable"_a,
             "The names of these options and of the environment's. An unknown name is an Error.");
}

}  // namespace braze::python
